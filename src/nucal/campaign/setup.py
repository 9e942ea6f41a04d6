"""What stays the same from round to round: the pool, its features, and how labels are read for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nucal.features.encoded import Encoded, column_lines, encode, read_noting
from nucal.features.inputs import check_positions
from nucal.features.options import EncodeOptions, column_names
from nucal.features.priors import Priors, read_priors
from nucal.kernels.base import Kernel, as_kernel
from nucal.labels.gathering import gather_labels
from nucal.labels.labels import REPEATABLE, Labels, Population, Round, as_recorded, differences
from nucal.labels.matching import ReadOtherwiseError
from nucal.labels.picks import ROW, as_cell, loosely, marked_rows
from nucal.labels.reading import Reading, list_sources, property_columns
from nucal.labels.record import Record
from nucal.labels.values import Renaming
from nucal.messages import InputError, announce, listing, log
from nucal.report.page import Origin
from nucal.selection.request import Request
from nucal.tables.table import DECIMAL_MARKS, ReadOptions, Table, with_images
from nucal.validation import TASKS, check_count, check_name

if TYPE_CHECKING:  # These bring in scikit-learn, which is slow to load.
    from nucal.prediction.fit import Fit
    from nucal.prediction.several import Models


@dataclass(frozen=True, eq=False)
class Setup:
    """All of a campaign but its record. Copies of a campaign share it, and so its features."""

    reading: Reading  # The pool, the columns that keys and features leave out, and how labels are read.
    encoding: EncodeOptions  # As the user gave it, with `id`.
    kernel: Kernel | None
    seed: int
    inputs: list[Path]  # The files that were read, the pool's first. Nothing may be written over them.
    priors: Priors | None = None
    kept: dict[Any, Any] = field(default_factory=dict, init=False)  # Slow results that may be needed again.
    _narrowed: dict[str, "Setup"] = field(default_factory=dict, init=False)

    @property
    def table(self) -> Table:
        return self.reading.pool

    @cached_property
    def encoded(self) -> Encoded:
        options, rows = replace(self.encoding, ignore=self.reading.ignored), self.reading.candidates
        encoded = encode(self.table, kernel=self.kernel, options=options, candidates=rows, priors=self.priors)
        for line in column_lines(encoded):
            log.info(line)
        return encoded

    @cached_property
    def population(self) -> Population:
        return Population(len(self.table), self.reading.keys, self.reading.candidates)

    @property
    def unassigned(self) -> set[str]:
        """The columns that have been given no role."""
        return set(self.table.columns).difference(self.reading.ignored, dict(self.encoding.roles()))

    def reading_with(self, **changes: Any) -> "Setup":
        return replace(self, reading=replace(self.reading, **changes))

    def without(self, column: str) -> "Setup":
        """Return a setup with `column` left out of the features, unless the user has given it a role."""
        if (column := self.table.find(column)) not in self.unassigned:
            return self
        return self._narrowed.setdefault(column, self.reading_with(ignored=[*self.reading.ignored, column]))

    def unkeying(self, columns: Iterable[str]) -> "Setup":
        """Return a setup whose keys and features leave out these columns, which change between rounds."""
        unkeyed = list(dict.fromkeys([*self.reading.unkeyed, *columns]))
        ignored = list(dict.fromkeys([*self.reading.ignored, *unkeyed]))
        return self.reading_with(unkeyed=unkeyed, ignored=ignored)

    @property
    def guess_columns(self) -> list[str]:
        return self.priors.column_names if self.priors else []

    @property
    def known(self) -> dict[str, list[Any]]:
        """What was known before any label, by flag. Each class comes with its description."""
        declared, columns = (self.priors.declared, self.priors.columns) if self.priors else ({}, ())
        return {
            "classes": list(map(list, declared.items())),
            "guess": [column.name for column in columns],
            "confidence": [column.confidence for column in columns if column.confidence],
        }

    def knowing(self, task: str | None, classes: Any, guess: Any, confidence: Any) -> "Setup":
        """Return a setup with these priors in the place of any others."""
        reading, decimal = self.reading, DECIMAL_MARKS[self.reading.options.decimal or "."]
        renames = Renaming(reading.rename, False, reading.unlabelled).names
        priors = read_priors(self.table, (classes, guess, confidence), task, reading.tags, decimal, renames)
        setup = replace(self, priors=priors).reading_with(renamed=priors.renamed if priors else ())
        if both := [n for n in setup.guess_columns if n in reading.unkeyed and n not in self.guess_columns]:
            raise InputError(f"Column {both[0]!r} is named as guesses and as labels or candidates. Keep one.")
        return setup.without_guesses(setup.guess_columns)

    def without_guesses(self, columns: list[str]) -> "Setup":
        """Guesses may be added or filled in later, so keys leave them out, unless a row has nothing else."""
        return self.unkeying(columns if set(self.table.columns) - {*self.reading.unkeyed, *columns} else ())

    def with_priors(self, priors: Priors | None) -> "Setup":
        """Return a setup that has other priors, and shares these features."""
        other = replace(self, priors=priors)
        vars(other).update(encoded=replace(self.encoded, priors=priors), population=self.population)
        return other

    def models(self, labels: Labels) -> "Models[Fit]":
        """Fit the default model to each column of labels, with no pass over the pool."""
        from nucal.prediction.several import fit_each

        return fit_each(self.encoded, self.usable(labels), seed=self.seed)

    def origin(self, labels: Labels, other: Table | None = None) -> Origin:
        facts = self.priors, self.seed, self.reading.id, self.reading.keys
        return Origin(self.table, labels, other, *facts, lambda: self.encoded)

    def round(self, labels: Labels) -> Round:
        """Return a round with the flags that made these features, as a later round must repeat them."""
        return Round(flags=as_recorded(self._stated(labels)))

    def warn_of_other_flags(self, labels: Labels) -> None:
        rounds = (asking.round for asking in labels.asked.values())
        announce(differences(rounds, self._stated(labels), list(self.reading.unkeyed)))

    def scored(self, labels: Labels) -> Labels:
        """Return the `usable` labels for a model that their holdout will score, and warn if it is narrow."""
        labels = self.usable(labels)
        rounds = {how.round for row, how in labels.asked.items() if how.is_holdout and row in labels.values}
        if not all(round.reached(self.population) for round in rounds):
            cause = "Holdout rows were drawn before the pool changed, or among candidates"
            announce([f"{cause}, so their score speaks only for the rows that they were drawn among."])
        return labels

    def usable(self, labels: Labels) -> Labels:
        """Return the labels, with any row that could not be encoded as one that cannot be labelled."""
        if self.priors is not None and labels.has_tags:
            labels = replace(labels, declared=tuple(map(str, self.priors.names)))
        skipped = self.encoded.skipped.tolist()
        return labels.with_values({}, skipped) if skipped else labels

    def request(self, labels: Labels, task: str | None = None) -> Request:
        """Return a request that knows which rows may still be picked."""
        labels = self.usable(labels)
        excluded = labels.holdout
        if labels.refused:  # Such a row leaves a gap, which its copies would otherwise be picked to fill.
            copies = [row for row, _ in self.reading.keys.copies(labels.unlabellable)]
            excluded = np.union1d(excluded, np.setdiff1d(copies, labels.covered))
        rows = {"candidates": self.reading.candidates, "excluded": excluded}
        return self.encoded.request(0, labels.covered, task=task, seed=self.seed, **rows)

    def leading(self, labels: Labels, find: Any, *, must_be_single: bool = False) -> tuple[Labels, Any]:
        """Return the single labels that lead a round or a search, and what to find among them.

        Each set of tags counts as a class, unless one tag is sought. Properties take turns, round by round:
        those that the user named, or else all that the files have.
        """
        if labels.has_tags:
            tag = None if find is None else str(find).strip().casefold()
            values = {
                row: as_cell(tags) if tag is None else tag if tag in map(str.casefold, tags) else f"not {tag}"
                for row, tags in labels.values.items()
            }
            return replace(labels, values=values, has_tags=False, task="classification", reason=""), tag
        wanted = set(map(loosely, self.reading.property_names))
        parts = {name: part for name, part in labels.split().items() if not wanted or loosely(name) in wanted}
        if len(parts) > 1 and (find is not None or must_be_single):
            raise InputError(f"There are the properties {listing(parts)}. Name just one with --properties.")
        names = [name for name, part in parts.items() if part.values] or list(parts)
        name = names[labels.rounds % len(names)]
        if len(parts) > 1:
            log.info(f"The properties take turns, round by round; this one goes by {name!r}.")
        return parts[name], find

    def _stated(self, labels: Labels) -> dict[str, Any]:
        own = {"tags": labels.has_tags, "guess": self.known["guess"], "confidence": self.known["confidence"]}
        features = replace(self.encoding, ignore=self.reading.ignored).stated()
        return features | {name: value for name, value in own.items() if value}


def open_campaign(pool: Any, labels: Any = (), **arguments: Any) -> tuple[Setup, Record]:
    """Read a pool and its labels. The arguments are those of `Campaign`."""
    try:
        return _opened(pool, labels, **arguments)
    except ReadOtherwiseError as found:
        announce([found.args[0]])
        return _opened(pool, labels, **arguments | found.reading)


def _opened(pool: Any, labels: Any, **given: Any) -> tuple[Setup, Record]:
    task, kernel, seed = given.pop("task", None), given.pop("kernel", None), given.pop("seed", 0)
    task = None if task is None else check_name("task", task, TASKS)
    kernel, seed = None if kernel is None else as_kernel(kernel), check_count("seed", seed)
    known = [given.pop(name, None) for name in ("classes", "guess", "confidence")]
    options = ReadOptions(**{f.name: given.pop(f.name) for f in fields(ReadOptions) if f.name in given})
    table, encoding = read_noting(pool, options), EncodeOptions.of(given.pop("encoder", None))
    if encoding.image is not None:  # At once, since keys follow their content.
        table = with_images(table, encoding.image)
    sources, candidates, who = list_sources(table, labels), given.pop("candidates", None), given.get("who")
    unkeyed = [what for what, _ in sources if isinstance(what, str)]
    unkeyed += [who] if unkeyed and who in table.columns else []
    if isinstance(candidates, str):
        unkeyed, candidates = [*unkeyed, table.find(candidates)], marked_rows(table, candidates)
    elif candidates is not None:
        candidates = check_positions("candidates", candidates, table, allow_repeats=True)
    id, encoding = _by_own_names(table, given.pop("id", None), encoding)
    reading = Reading(table, options, id, (), encoding.ignore, candidates, (), **given)
    inputs = paths_among(table.path, *(what for what, _ in sources if isinstance(what, Path)))
    setup = Setup(reading, encoding, kernel, seed, inputs).unkeying(unkeyed).knowing(task, *known)
    record = gather_labels(replace(setup.reading, task=setup.priors.task if setup.priors else task), sources)

    found, held = record.labels, property_columns(table, record.labels.properties)
    if who and found.values and not found.answers:
        raise InputError(f"No labels have a column {who!r} that names labellers. Check --who, or drop it.")
    if setup.priors and found.properties:
        raise InputError("--classes and --guess are about one label or tags. Leave them or --properties out.")
    if sources or held:
        log.info(f"Labels: {found.tally()}.")
    if setup.priors:
        setup.priors.warn_of_strays(found.values.values())
    return setup.unkeying(held), record  # Picks files may have named those properties.


def _by_own_names(table: Table, id: Any, encoding: EncodeOptions) -> tuple[str | None, EncodeOptions]:
    """Return the column of ids, or `ROW` for positions, and the options with the table's own spellings."""
    if None not in (id, encoding.id) and str(id) != str(encoding.id):
        raise InputError(f"The id is {id!r}, but the encoder's is {encoding.id!r}. Give it only once.")
    id = encoding.id if id is None else id
    if id not in table.columns and table.index is not None and id == table.index.name:
        id = None
    by_position = id == ROW and ROW not in table.columns
    id = id if id is None or by_position else table.find(id)
    named: Any = {role: list(map(table.find, column_names(getattr(encoding, role)))) for role in REPEATABLE}
    return id, replace(encoding, id=None if by_position else id, **named)


def paths_among(*sources: Any) -> list[Path]:
    """Return those that name files, and refuse to read standard input twice."""
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    if paths.count(Path("-")) > 1:
        raise InputError("Standard input (-) is named twice, but can be read only once. Give one as a file.")
    return paths
