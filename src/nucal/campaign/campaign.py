"""The object behind every command and the labelling page."""

import logging
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

import nucal
from nucal.api.inputs import check_positions
from nucal.arrays import Indices
from nucal.campaign.opening import Roles, paths_among
from nucal.campaign.saving import SavedFiles
from nucal.campaign.showing import Showing
from nucal.errors import InputError
from nucal.features.describing import column_lines
from nucal.features.encoded import Encoded, encode, read_noting
from nucal.kernels.binding import as_kernel
from nucal.labels import flags
from nucal.labels.gathering import gather_labels, split_sources
from nucal.labels.keys import keys_in
from nucal.labels.labels import Labels
from nucal.labels.outputs import Outputs
from nucal.labels.picks import marked_rows, picks_columns
from nucal.labels.telling import listed, told
from nucal.pools import ArrayPool
from nucal.results import short_repr
from nucal.selection.holdout import draw_holdout
from nucal.selection.named import STRATEGIES
from nucal.tables.export import Columns
from nucal.tables.options import ReadOptions
from nucal.tables.table import Table
from nucal.validation import SOLVERS, TASKS, check_count, check_name
from nucal.wording import announce, worded

if TYPE_CHECKING:
    from nucal import Prediction, Selection

Result = TypeVar("Result")
log = logging.getLogger("nucal")


class Campaign:
    """One pool, its features and its labels: select rows, tell their labels, predict, and go round again.

    Rows are positions in the pool, from 0. The features and the neighbour graph are made once, on first use.
    What the commands print about the columns and labels goes to the logger "nucal", at the level INFO.

    Parameters
    ----------
    pool : an array, a sparse matrix, a data frame, a Dask collection, or the path of a file.
    labels : a picks file, a Label Studio export, a file of ids and labels, a column of the pool, or a
        Series, dict or frame of labels by id; or a list of these.
    id : the column that names each row. Without one, ids are the frame's index, or else positions.
    task : "classification" or "regression". By default the labels decide.
    encoder : an `Encoder`, which says how to treat columns.
    kernel : for the picks, the model and the divergences.
    candidates : the only rows that may be picked: positions, or a column of yes and no.
    separator, decimal, dates, encoding, header, skip_rows, sheet, quotes, transpose : how to read files.

    >>> campaign = Campaign(np.arange(40.0)[:, None])
    >>> rows = campaign.select(6).indices
    >>> campaign.tell(rows, np.where(rows < 20, "low", "high"))
    >>> campaign.predict().predictions[[3, 36]].tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        pool: Any,
        labels: Any = (),
        *,
        id: str | None = None,
        task: str | None = None,
        encoder: Any = None,
        kernel: Any = None,
        seed: int = 0,
        candidates: Any = None,
        separator: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        encoding: str | None = None,
        header: bool | None = None,
        skip_rows: int | None = None,
        sheet: str | None = None,
        quotes: bool | None = None,
        transpose: bool = False,
    ) -> None:
        self._task = None if task is None else check_name("task", task, TASKS)
        self._kernel = None if kernel is None else as_kernel(kernel)
        self._seed = check_count("seed", seed)
        self._reading = ReadOptions(
            separator=separator,
            decimal=decimal,
            dates=dates,
            encoding=encoding,
            header=header,
            skip_rows=skip_rows,
            sheet=sheet,
            quotes=quotes,
            transpose=transpose,
        )
        self._table = table = read_noting(pool, self._reading)
        columns, sources = split_sources(table, labels)
        self._inputs = paths_among(table.path, *sources)
        marks = [table.find(candidates)] if isinstance(candidates, str) else []
        self._roles = roles = Roles.of(table, id, encoder, [*columns, *marks])
        self._candidates = (
            marked_rows(table, marks[0])
            if marks
            else None
            if candidates is None
            else check_positions("candidates", candidates, table, allow_repeats=True)
        )
        self._labels = self._gather(columns, sources)
        if columns or sources:
            log.info(f"Labels: {self.labels.tally()}.")
        announce(flags.differences(self.labels, roles.encoding.stated(), roles.unkeyed))
        self._shown: WeakKeyDictionary[Any, Showing] = WeakKeyDictionary()
        self._saved = SavedFiles(paths_among(*sources), self.labels)

    def __repr__(self) -> str:
        return short_repr(self, f"{len(self._table):,} rows", self.labels.tally())

    @property
    def labels(self) -> Labels:
        """The rows that are `known`, `pending`, `holdout` and `unlabellable`, and the `values` by row."""
        return self._labels

    def select(
        self,
        budget: int,
        *,
        holdout: int = 0,
        adaptive: bool = False,
        find: Any = None,
        describe: str | None = None,
        strategy: str = "auto",
        refine: bool | int | None = None,
        solver: str = "auto",
        target: Any = None,
    ) -> "Selection":
        """Choose `budget` more rows to label, which are then pending.

        `holdout` more are drawn at random, to score the model and correct estimates. With `adaptive` or
        `find`, the labels so far steer the picks. The other arguments are those of `nucal.select`.
        """
        budget, holdout = check_count("budget", budget), check_count("holdout", holdout)
        check_name("strategy", strategy, STRATEGIES)
        check_name("solver", solver, SOLVERS)
        if (adaptive or find is not None) and strategy != "auto":
            given = "--adaptive" if adaptive else "--find"
            raise InputError(f"The strategy {strategy!r} never looks at labels. Drop --strategy or {given}.")
        target, encoded, labels = self._read(target), self._encoded, self._usable
        if adaptive and not labels.values:
            log.info(worded("No label is filled in yet, so --adaptive has nothing to go by."))
        is_led = bool(labels.values) and (adaptive or find is not None)
        excluded = self._excluded(labels)
        free = encoded.request(
            budget, labels.covered, candidates=self._candidates, excluded=excluded, seed=self._seed
        )
        drawn = draw_holdout(free, holdout)
        selection = nucal.select(
            encoded,
            budget,
            strategy=strategy,
            task=self._explained_task() if is_led and find is None else self._task,
            labelled=labels.covered,
            labels=labels.of(labels.covered) if is_led else None,
            candidates=self._candidates,
            exclude=np.union1d(excluded, drawn),
            refine=refine,
            solver=solver,
            target=target,
            find=find,
            describe=describe,
            seed=self._seed,
        )
        chance = float(f"{holdout / free.remaining:.6g}") if holdout else None
        used = flags.recorded(self._roles.encoding.stated())
        self._labels = self.labels.with_round(selection.indices, drawn, chance, used)
        if holdout and (self._candidates is not None or target is not None):
            log.info(
                "The holdout is drawn from the rows that may be picked, so its score speaks only for those."
            )
        return self._noted(replace(selection, holdout=drawn), labels, target)

    def tell(self, rows: Any, labels: Any, *, replace: bool = False) -> None:
        """Record the label of one row, or those of several, asked for or not.

        "?" marks a row that cannot be labelled, and a blank leaves it pending. Changing a known label takes
        `replace=True`. If anything is refused, nothing is recorded.
        """
        positions = check_positions("rows", listed(rows), self._table, labels).tolist()
        self._labels = told(self.labels, positions, labels, task=self._task, replace=replace)

    def predict(self, *, model: Any = None, on: Any = None) -> "Prediction":
        """Fit a model to the labels outside the holdout, and predict every row of the pool, or of `on`."""
        on, encoded, labels = self._read(on), self._encoded, self._usable
        rows = np.concatenate([labels.covered, labels.holdout])
        prediction = nucal.predict(
            encoded,
            rows,
            labels.of(rows),
            task=self._explained_task(),
            model=model,
            on=on,
            holdout=labels.holdout,
            seed=self._seed,
        )
        return self._noted(prediction, labels, on)

    def assess(
        self,
        *,
        find: Any = None,
        recall: float = 0.95,
        target: Any = None,
        regularisation: float | None = None,
        solver: str = "auto",
    ) -> Any:
        """Judge how good the labels so far are, and whether more are worth having, as `nucal.assess` does.

        With `find`, judge the search instead: `can_stop` tells whether `recall` is reached at 95% confidence.
        """
        if find is not None:
            from nucal.api.stopping import assess_search

            search = assess_search(self.labels, len(self._table), find, recall, self._candidates)
            return self._noted(search, self.labels)
        if recall != 0.95:
            raise InputError(
                "A recall is that of a search. Name the class with --find, or leave --recall out."
            )
        labels = self._usable
        if not len(labels.covered):
            raise InputError(
                "There is nothing to assess: no row is labelled or picked, other than a holdout or rows "
                "marked ?. Select some rows, and pass the picks as --labels."
            )
        target = self._read(target)
        # The curve follows the rows' order, and the first rows of a sorted pool are unlike the rest.
        rows = np.random.default_rng(self._seed).permutation(labels.covered)
        assessment = nucal.assess(
            self._encoded,
            rows,
            labels=labels.of(rows) if labels.values else None,
            task=labels.task,
            regularisation=regularisation,
            target=target,
            solver=solver,
            seed=self._seed,
        )
        return self._noted(assessment, labels, target)

    def compare(self, **options: Any) -> Any:
        """Simulate labelling on the rows whose labels are known. The options are those of `nucal.compare`."""
        labels, encoded = self._usable, self._encoded
        if not labels.values:
            raise InputError(
                "The campaign holds no labels to simulate with. Name a column that is filled in."
            )
        if unlabelled := len(self._table) - len(labels.known):
            log.info(f"Left out {unlabelled:,} of the {len(self._table):,} rows, which have no label.")
        options = {"seed": self._seed} | options
        if options.get("find") is not None:
            return self._noted(nucal.compare(encoded, labels.of(range(len(self._table))), **options), labels)
        if unlabelled:
            encoded = replace(encoded, pool=ArrayPool(encoded.pool.take(labels.known)))
        options = {"task": self._explained_task()} | options
        return self._noted(nucal.compare(encoded, labels.of(labels.known), **options), labels)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a picks file with every pick and label, which `labels=` and `--labels` read.

        A file that the campaign has read or saved is replaced, unless something else has changed it since.
        Any other takes `force=True`. If the old file held anything that the new one lacks, a copy is kept.
        """

        def columns(labels: Labels) -> Columns:
            return picks_columns(
                self._table, labels, list(labels.asked), self._roles.key_form, self._roles.id
            )

        self._saved.save(Path(path), self.labels, columns, self._inputs, force)

    def export(self, result: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a result of this campaign as the command's -o does: one round's picks, or the predictions."""
        Outputs([Path(path)], inputs=self._inputs, force=force).table(Path(path), self._columns(result))

    def report(self, result: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a result of this campaign as a web page that works offline, as --report does."""
        outputs = Outputs([], Path(path), inputs=self._inputs, force=force)
        outputs.text(Path(path), self._showing(result).page(result, lambda: self._encoded, self._seed))
        log.info(f"Wrote the report to {path}.")

    @cached_property
    def _encoded(self) -> Encoded:
        options = replace(self._roles.encoding, ignore=self._roles.ignored)
        encoded = encode(self._table, kernel=self._kernel, options=options, candidates=self._candidates)
        for line in column_lines(encoded):
            log.info(line)
        return encoded

    @property
    def _usable(self) -> Labels:
        """The labels, with any row that could not be encoded as one that cannot be labelled."""
        skipped = self._encoded.skipped.tolist()
        return self.labels.with_values({}, skipped) if skipped else self.labels

    def _gather(self, columns: list[str], sources: list[Any]) -> Labels:
        roles = self._roles
        return gather_labels(
            self._table,
            columns,
            sources,
            options=self._reading,
            id=roles.id,
            unkeyed=roles.unkeyed,
            ignored=roles.ignored,
            task=self._task,
        )

    def _read(self, rows: Any) -> Table | None:
        """Read other rows as the pool was read."""
        self._inputs += paths_among(*self._inputs, rows)[len(self._inputs) :]
        return None if rows is None else read_noting(rows, self._reading)

    def _excluded(self, labels: Labels) -> Indices:
        """A row that cannot be labelled leaves a gap, which its copies would otherwise be picked to fill."""
        if not labels.refused:
            return labels.holdout
        copies = [row for row, _ in keys_in(self._table, self._roles.key_form).copies(labels.unlabellable)]
        return np.union1d(labels.holdout, np.setdiff1d(copies, labels.covered))

    def _explained_task(self) -> str | None:
        labels = self.labels
        if labels.reason:
            kind = "classes" if labels.task == "classification" else "measurements"
            cure = worded("--task overrides that.")
            log.info(f"The labels are taken as {kind} ({labels.task}), because {labels.reason}. {cure}")
        return labels.task

    def _noted(self, result: Result, labels: Labels, other: Table | None = None) -> Result:
        """Remember what a result was made from, so that it can be written later."""
        self._shown[result] = Showing(self._table, self._roles, labels, other)
        return result

    def _showing(self, result: Any) -> Showing:
        if not any(result is made for made in self._shown):
            raise InputError(
                f"This {type(result).__name__} is not from this campaign. Pass one that it returned."
            )
        return self._shown[result]

    def _columns(self, result: Any) -> Columns:
        return self._showing(result).columns(result, self.labels)
