"""How the guesses have fared on the labels, and what keeping them would come to."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Array, Indices
from nucal.features.encoded import Encoded
from nucal.features.priors import Priors
from nucal.labels.labels import Labels
from nucal.messages import listing, log, plural
from nucal.models.answers import Answers, Opinions
from nucal.models.scores import shown
from nucal.models.targets import Targets, read_targets
from nucal.pools import sample_rows
from nucal.prediction.informed import Informed
from nucal.tables.table import Table, fold_name

_MOST_NAMED = 3
_MOST_READ = 200_000


def against_labels(
    priors: Priors | None,
    table: Table,
    rows: Indices,
    targets: Targets,
    held: Array,
    answers: Array | None = None,
) -> Iterator[str]:
    """Say for each source how right it is, and where it goes wrong.

    `held` marks the holdout among the labelled `rows`. A model's `answers` for those rows had not seen them.
    """
    if priors is None or not priors.columns:
        return
    classes, truths = None if targets.classes is None else targets.classes.tolist(), targets.values
    reader = priors.reader(classes)
    for column, guesses in zip(reader.columns, reader.read(table, rows).guesses.T, strict=True):
        given = ~np.isnan(guesses)
        scored = given & held if (given & held).any() else given
        if not scored.any():
            yield f"No guess in {column.name!r} has been checked yet."
            continue
        where = plural(int(scored.sum()), "holdout row" if held[scored].all() else "checked row")
        kept = _score(guesses[scored], truths[scored], classes is not None)
        if answers is not None:
            kept += f", and the model {_score(answers[scored], truths[scored], classes is not None)}"
        caveat = "" if held[scored].all() else " Rows that were picked as doubtful are harder than the rest."
        yield f"On {where}, keeping the guesses in {column.name!r} gives {kept}.{caveat}"
        if classes is None:
            bias = float(np.mean(guesses[scored] - truths[scored]))
            way = "high" if bias > 0 else "low"
            yield f"Those guesses are on average {shown('rmse', abs(bias))} too {way}."
        elif len(wrong := np.flatnonzero(given & (guesses != truths))):
            pairs = Counter(f"{classes[int(guesses[row])]!r} for {classes[truths[row]]!r}" for row in wrong)
            named = (f"{pair} ({count:,})" for pair, count in pairs.most_common(_MOST_NAMED))
            yield f"Their commonest mistakes among all labels are {', '.join(named)}."


def so_far(priors: Priors | None, table: Table, labels: Labels) -> Iterator[str]:
    """Say the same of a campaign's labels, tag by tag, for a report that has no model."""
    if priors is None:
        return
    for tag, part in labels.split().items():
        own, rows = replace(priors, tag=tag or None), part.known
        targets = own.widened(read_targets(part.of(rows), len(rows), own.task))
        lines = against_labels(own, table, rows, targets, np.isin(rows, part.holdout))
        yield from (f"{tag}: {line}" if tag else line for line in lines)


def counted(encoded: Encoded, classes: list[object] | None) -> Iterator[str]:
    """Say what each source alone makes of the classes' shares, or of the mean."""
    if encoded.priors is None:
        return
    reader = encoded.priors.reader(classes)
    for column, guesses in zip(reader.columns, reader.read(encoded.table).guesses.T, strict=True):
        if not len(given := guesses[~np.isnan(guesses)]):
            continue
        if classes is None:
            figures = f"a mean of {shown('rmse', given.mean())}"
        else:
            commonest = Counter(given.astype(int).tolist()).most_common(2 * _MOST_NAMED)
            figures = ", ".join(f"{classes[place]!r} {count / len(given):.1%}" for place, count in commonest)
        yield f"Keeping the guesses in {column.name!r} would give {figures}."


def account_for(models: Iterable[object], table: Any) -> None:
    """Say how well some models understand the guesses in new rows. Of very many, a sample tells."""
    readers = [model.reader for model in models if isinstance(model, Informed) and model.reader.columns]
    if not (readers and table.columns):
        return
    if len(table) > _MOST_READ:
        from nucal.tables.columnar import held_table

        log.info(f"The guesses are described from a random {_MOST_READ:,} of the {len(table):,} rows.")
        rows = sample_rows(len(table), _MOST_READ, np.random.default_rng(0))
        wanted = {fold_name(n or "") for r in readers for c in r.columns for n in (c.name, c.confidence)}
        names = [name for name in table.columns if fold_name(name) in wanted] or table.columns[:1]
        table = held_table(table.name, table.take(rows, names), options=table.options)
    max(readers, key=lambda reader: len(reader.columns)).account_for(table, is_pool=False)


def count_overruled(opinions: Opinions | None, answers: Answers, is_labelled: Array) -> dict[str, int]:
    """Count the rows that have a guess, those of them that have no label, and those answered otherwise."""
    if opinions is None or not opinions.is_guessed.any():
        return {}
    unchecked = opinions.is_guessed & ~is_labelled & (answers.interval is None)
    changed = opinions.vote(answers.interval is None)[unchecked] != answers.values[unchecked]
    return {"guessed": opinions.is_guessed.sum(), "unchecked": unchecked.sum(), "overruled": changed.sum()}


def overruled(model: object, counts: Counter[Any]) -> Iterator[str]:
    """Say what a model makes of the guesses for rows that have no label, given those counts."""
    if isinstance(model, Informed) and model.reader.columns and not counts["guessed"]:
        names = listing(column.name for column in model.reader.columns)
        yield f"These rows have no guess in {names}, so their answers rest on their other columns."
    elif unchecked := counts["unchecked"]:
        changed = counts["overruled"]
        yield f"The model overrules {changed:,} of the {unchecked:,} guesses that nobody has checked."


def _score(answers: Array, truths: Array, are_classes: bool) -> str:
    if are_classes:
        return f"{shown('accuracy', float(np.mean(answers == truths)))} right"
    return f"an RMSE of {shown('rmse', float(np.sqrt(np.mean((answers - truths) ** 2))))}"
