"""What stays the same from round to round: the pool, its features, and how labels are read for it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nucal.arrays import Indices
from nucal.errors import InputError, listing
from nucal.features.encoded import Encoded, column_lines, encode, read_noting
from nucal.features.inputs import check_positions
from nucal.features.options import EncodeOptions, column_names
from nucal.features.priors import Priors, read_priors
from nucal.kernels import Kernel
from nucal.kernels.binding import as_kernel
from nucal.labels.gathering import gather_labels
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.matching import ReadOtherwiseError
from nucal.labels.picks import ROW, as_cell, loosely, marked_rows
from nucal.labels.reading import Reading, list_sources, property_columns
from nucal.labels.record import Record
from nucal.labels.rounds import REPEATABLE, Population, Round, as_recorded, differences
from nucal.labels.values import Renaming
from nucal.report.page import Origin
from nucal.selection.request import Request
from nucal.tables.table import DECIMAL_MARKS, ReadOptions, Table, with_images
from nucal.validation import TASKS, check_count, check_name
from nucal.wording import announce

if TYPE_CHECKING:  # These bring in scikit-learn, which is slow to load.
    from nucal.prediction.fit import Fit
    from nucal.prediction.several import Models

log = logging.getLogger("nucal")


@dataclass(frozen=True)
class Roles:
    """The part that each column plays, by its name in the table."""

    id: str | None  # `ROW` stands for the position.
    unkeyed: list[str]  # The columns of labels and of candidates, which change between rounds.
    encoding: EncodeOptions  # As the user gave it, with `id`.

    @classmethod
    def of(cls, table: Table, id: Any, encoder: Any, unkeyed: list[str]) -> "Roles":
        encoding = EncodeOptions.of(encoder)
        if None not in (id, encoding.id) and str(id) != str(encoding.id):
            raise InputError(f"The id is {id!r}, but the encoder's is {encoding.id!r}. Give it only once.")
        id = encoding.id if id is None else id
        if id not in table.columns and table.index is not None and id == table.index.name:
            id = None
        by_position = id == ROW and ROW not in table.columns
        id = id if id is None or by_position else table.find(id)
        named = {
            role: [table.find(name) for name in column_names(getattr(encoding, role))] for role in REPEATABLE
        }
        return cls(id, unkeyed, replace(encoding, id=None if by_position else id, **named))  # type: ignore[arg-type]

    def unkeying(self, columns: Iterable[str]) -> "Roles":
        return replace(self, unkeyed=list(dict.fromkeys([*self.unkeyed, *columns])))

    @property
    def ignored(self) -> list[str]:
        return list(dict.fromkeys([*self.encoding.ignore, *self.unkeyed]))

    @property
    def feature_options(self) -> EncodeOptions:
        return replace(self.encoding, ignore=self.ignored)

    @property
    def taken(self) -> set[str]:
        return {*self.unkeyed, *(name for name, _ in self.encoding.roles())}


@dataclass(frozen=True, eq=False)
class Setup:
    """All of a campaign but its record. Copies of a campaign share it, and so its features."""

    table: Table
    reading: ReadOptions
    roles: Roles
    candidates: Indices | None
    kernel: Kernel | None
    seed: int
    label_options: dict[str, Any]  # The flags among the fields of a `Reading`.
    inputs: list[Path]  # The files that were read, the pool's first. Nothing may be written over them.
    priors: Priors | None = None
    kept: dict[Any, Any] = field(default_factory=dict, init=False)  # Slow results that may be needed again.
    _narrowed: dict[str, "Setup"] = field(default_factory=dict, init=False)

    @cached_property
    def encoded(self) -> Encoded:
        options = self.roles.feature_options
        encoded = encode(
            self.table, kernel=self.kernel, options=options, candidates=self.candidates, priors=self.priors
        )
        for line in column_lines(encoded):
            log.info(line)
        return encoded

    @cached_property
    def keys(self) -> Keys:
        return Keys(self.table, frozenset(self.roles.unkeyed))

    @cached_property
    def population(self) -> Population:
        return Population(len(self.table), self.keys, self.candidates)

    def without(self, column: str) -> "Setup":
        """Return a setup with `column` left out of the features, unless the user has given it a role."""
        if (column := self.table.find(column)) in self.roles.taken:
            return self
        encoding = replace(self.roles.encoding, ignore=[*self.roles.encoding.ignore, column])
        return self._narrowed.setdefault(column, replace(self, roles=replace(self.roles, encoding=encoding)))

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
        options, decimal = self.label_options, DECIMAL_MARKS[self.reading.decimal or "."]
        renames = Renaming(options["rename"], False, options["unlabelled"]).names
        priors = read_priors(
            self.table, (classes, guess, confidence), task, bool(options["tags"]), decimal, renames
        )
        former, named = self.guess_columns, priors.column_names if priors else []
        if both := [name for name in named if name in self.roles.unkeyed and name not in former]:
            raise InputError(f"Column {both[0]!r} is named as guesses and as labels or candidates. Keep one.")
        return replace(self, priors=priors).without_guesses(named)

    def without_guesses(self, columns: list[str]) -> "Setup":
        """Guesses may be added or filled in later, so keys leave them out, unless a row has nothing else."""
        is_all = not set(self.table.columns) - {*self.roles.unkeyed, *columns}
        return self if is_all else replace(self, roles=self.roles.unkeying(columns))

    def with_priors(self, priors: Priors | None) -> "Setup":
        """Return a setup that has other priors, and shares these features."""
        other = replace(self, priors=priors)
        vars(other).update(encoded=replace(self.encoded, priors=priors), population=self.population)
        return other

    def models(self, labels: Labels) -> "Models[Fit]":
        """Fit the default model to each column of labels, with no pass over the pool."""
        from nucal.prediction.several import fit_each

        return fit_each(self.encoded, self.usable(labels), seed=self.seed)

    def label_reading(self, **options: Any) -> Reading:
        """Return how labels are read for this pool, with any `options` in the place of the user's."""
        roles, renamed = self.roles, self.priors.renamed if self.priors else ()
        facts = self.table, self.reading, roles.id, roles.unkeyed, roles.ignored, self.candidates, renamed
        return Reading(*facts, **self.label_options | options)

    def renaming(self, labels: Labels) -> Renaming:
        return Renaming(self.label_options["rename"], labels.has_tags, self.label_options["unlabelled"])

    def origin(self, labels: Labels, other: Table | None = None) -> Origin:
        facts = self.priors, self.seed, self.roles.id, self.keys
        return Origin(self.table, labels, other, *facts, lambda: self.encoded)

    def round(self, labels: Labels) -> Round:
        """Return a round with the flags that made these features, as a later round must repeat them."""
        return Round(flags=as_recorded(self._stated(labels)))

    def warn_of_other_flags(self, labels: Labels) -> None:
        rounds = (asking.round for asking in labels.asked.values())
        announce(differences(rounds, self._stated(labels), self.roles.unkeyed))

    def scored(self, labels: Labels) -> Labels:
        """Return the `usable` labels for a model that their holdout will score, and warn if it is narrow."""
        labels = self.usable(labels)
        rounds = {how.round for row, how in labels.asked.items() if how.is_holdout and row in labels.values}
        if not all(round.reached(self.population) for round in rounds):
            cause = "Holdout rows were drawn before the pool changed, or among candidates"
            announce([f"{cause}, so their score speaks only for the rows that they were drawn among."])
        return labels

    def warn_of_strays(self, values: Iterable[Any]) -> None:
        """Name the labels that are outside the declared classes or tags."""
        if self.priors is not None:
            self.priors.warn_of_strays(values)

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
            copies = [row for row, _ in self.keys.copies(labels.unlabellable)]
            excluded = np.union1d(excluded, np.setdiff1d(copies, labels.covered))
        return self.encoded.request(
            0, labels.covered, task=task, candidates=self.candidates, excluded=excluded, seed=self.seed
        )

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
        wanted = set(map(loosely, self.label_reading().property_names))
        parts = {name: part for name, part in labels.split().items() if not wanted or loosely(name) in wanted}
        if len(parts) > 1 and (find is not None or must_be_single):
            raise InputError(
                f"This takes one label for each row, but there are the properties {listing(parts)}. "
                "Name just one with --properties."
            )
        names = [name for name, part in parts.items() if part.values] or list(parts)
        name = names[labels.rounds % len(names)]
        if len(parts) > 1:
            log.info(f"The properties take turns, round by round; this one goes by {name!r}.")
        return parts[name], find

    def _stated(self, labels: Labels) -> dict[str, Any]:
        own = {"tags": labels.has_tags, "guess": self.known["guess"], "confidence": self.known["confidence"]}
        return self.roles.feature_options.stated() | {name: value for name, value in own.items() if value}


def open_campaign(pool: Any, labels: Any = (), **arguments: Any) -> tuple[Setup, Record]:
    """Read a pool and its labels. The arguments are those of `Campaign`."""
    try:
        return _opened(pool, labels, **arguments)
    except ReadOtherwiseError as found:
        announce([found.args[0]])
        return _opened(pool, labels, **arguments | found.reading)


def _opened(
    pool: Any,
    labels: Any,
    *,
    id: str | None = None,
    task: str | None = None,
    encoder: Any = None,
    kernel: Any = None,
    seed: int = 0,
    candidates: Any = None,
    classes: Any = None,
    guess: Any = None,
    confidence: Any = None,
    **options: Any,
) -> tuple[Setup, Record]:
    task = None if task is None else check_name("task", task, TASKS)
    kernel, seed = None if kernel is None else as_kernel(kernel), check_count("seed", seed)
    reading = ReadOptions(**{f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options})
    options = dict.fromkeys(("rename", "unlabelled", "tags")) | options
    table, image = read_noting(pool, reading), EncodeOptions.of(encoder).image
    table = table if image is None else with_images(table, image)  # At once, since keys follow their content.
    sources = list_sources(table, labels)
    columns = [what for what, _ in sources if isinstance(what, str)]
    marks = [table.find(candidates)] if isinstance(candidates, str) else []
    marks += [who] if (who := options.get("who")) in table.columns and columns else []
    if isinstance(candidates, str):
        candidates = marked_rows(table, candidates)
    elif candidates is not None:
        candidates = check_positions("candidates", candidates, table, allow_repeats=True)
    roles = Roles.of(table, id, encoder, [*columns, *marks])
    inputs = paths_among(table.path, *(what for what, _ in sources if isinstance(what, Path)))
    setup = Setup(table, reading, roles, candidates, kernel, seed, options, inputs)
    setup = setup.knowing(task, classes, guess, confidence)
    roles, priors = setup.roles, setup.priors
    record = gather_labels(setup.label_reading(task=task if priors is None else priors.task), sources)
    if who and record.labels.values and not record.labels.answers:
        raise InputError(
            f"No labels have a column {who!r} that names their labellers. Check --who, or drop it."
        )
    if priors is not None and record.labels.properties:
        raise InputError(
            "--classes and --guess are about one label for each row, or tags. Leave them or --properties out."
        )
    held = property_columns(table, record.labels.properties)  # Picks files may have named them.
    if not held.keys() <= set(roles.unkeyed):
        setup = replace(setup, roles=roles.unkeying(held))
    if sources or held:
        log.info(f"Labels: {record.labels.tally()}.")
    setup.warn_of_strays(record.labels.values.values())
    return setup, record


def paths_among(*sources: Any) -> list[Path]:
    """Return those that name files, and refuse to read standard input twice."""
    paths = [Path(source) for source in sources if isinstance(source, str | Path)]
    if paths.count(Path("-")) > 1:
        raise InputError("Standard input (-) is named twice, but can be read only once. Give one as a file.")
    return paths
