"""Several labels for each row: properties or tags, each with a model of its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from nucal.features.encoded import Encoded
from nucal.labels.labels import Labels
from nucal.messages import InputError, listing
from nucal.models.sharing import sharing
from nucal.prediction.consensus import fit_team
from nucal.prediction.fit import Fit
from nucal.prediction.learned import Learned, score_lines
from nucal.progress import track
from nucal.resources import small_fits
from nucal.results import short_repr

Result = TypeVar("Result")
Model = TypeVar("Model", bound=Learned)
_CAVEAT = "Chosen rows are not a random test set. For honest scores, label a holdout of random rows."


def for_each(labels: Labels, work: Callable[[Labels], Result]) -> tuple[dict[str, Result], tuple[str, ...]]:
    """Return the result for each property or tag that has the labels for one, and notes on the others.

    Single labels have theirs under "", and their error is raised.
    """
    if not (labels.properties or labels.has_tags):
        return {"": work(labels)}, ()
    results, notes = {}, []
    with sharing() if labels.has_tags else nullcontext():  # Only tags are sure to have the same rows.
        for name, part in track(labels.split().items(), "Fitting"):
            try:
                results[name] = work(part)
            except InputError as error:
                is_unseen = labels.has_tags and set(part.values.values()) == {False}
                why = "no labelled row has this tag. Label one that has it." if is_unseen else error
                notes.append(f"Nothing for {name!r}: {why}")
    if not results:
        raise InputError(notes[0] if notes else "No row has a tag yet. Label more rows.")
    return results, tuple(notes)


@dataclass(frozen=True, eq=False, repr=False)
class ByName(Mapping[str, Result]):
    """A result for each property or tag."""

    parts: dict[str, Result]
    notes: tuple[str, ...] = ()
    has_tags: bool = False

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __getitem__(self, name: str) -> Result:
        return self.parts[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parts)

    def __len__(self) -> int:
        return len(self.parts)

    def __repr__(self) -> str:
        return short_repr(self, names=np.array(list(self)))

    def _under_names(self, lines_of: Callable[[Result], list[str]]) -> Iterator[str]:
        for name, part in self.items():
            yield f"{name}:"
            yield from (f"  {line}" for line in lines_of(part))


class Models(ByName[Model]):
    """A fitted model for each property or tag, or one under ""."""

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        return [*self._under_names(partial(findings, is_tag=self.has_tags)), *self._remarks()]

    def _remarks(self) -> list[str]:
        return [*self.notes, *[_CAVEAT] * any(part.holdout is None for part in self.values())]


def fit_each(
    encoded: Encoded, labels: Labels, *, model: Any = None, seed: int = 0, use_holdout: bool | None = False
) -> Models[Fit]:
    """Fit a model to each column of labels, whether that is one label, properties or tags."""
    work = partial(fit_team, encoded, model=model, seed=seed, use_holdout=use_holdout)
    with small_fits(len(labels.tags), len(labels.known)):
        return Models(*for_each(labels, work), labels.has_tags)


def findings(part: Learned, is_tag: bool) -> list[str]:
    scores = score_lines(part)
    doubtful = part.suspects[part.suspicion > 0.5]
    doubts = [f"Labels that look wrong, worst first: row {listing(doubtful)}."] * bool(len(doubtful))
    if not is_tag:
        return [f"Fitted to {len(part.rows):,} labels.", *part.notes, *scores, *doubts]
    count = f"{np.count_nonzero(part.labels):,} of the {len(part.rows):,} labelled rows have it."
    return [count, *part._compared, *scores, *doubts]
