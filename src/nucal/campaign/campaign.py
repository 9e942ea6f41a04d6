"""The object behind every command and the labelling page."""

import logging
import os
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

import nucal
from nucal.api.columns import funds_left, read_limits
from nucal.api.inputs import check_positions, warn_of_leaks
from nucal.arrays import Indices
from nucal.campaign.leading import leading_labels
from nucal.campaign.opening import Roles, candidate_rows, paths_among, read_pool
from nucal.campaign.saving import SavedFiles
from nucal.campaign.showing import Showing
from nucal.errors import InputError
from nucal.features.describing import column_lines
from nucal.features.encoded import Encoded, encode, read_noting
from nucal.kernels.binding import as_kernel
from nucal.labels import flags
from nucal.labels.gathering import gather_labels, property_columns, property_names, split_sources
from nucal.labels.keys import keys_in
from nucal.labels.labels import Labels
from nucal.labels.outputs import Outputs
from nucal.labels.picks import label_heading, picks_columns
from nucal.labels.renaming import Renaming
from nucal.labels.telling import listed, told
from nucal.labels.values import as_cell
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
    properties : the names of several labels that each row can have, such as measurements with gaps.
    tags : whether a label is a set of tags, written "a; b".
    correct : whether a later source of labels overrides an earlier one. Else a conflict is an error.
    rename : a dict from classes to new names, which may merge them.
    unlabelled : values, such as -1, that mean that a row has no label.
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
        properties: Any = (),
        tags: bool = False,
        correct: bool = False,
        rename: Any = None,
        unlabelled: Any = None,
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
        self._table = table = read_pool(pool, self._reading, encoder)
        columns, sources = split_sources(table, labels)
        self._inputs = paths_among(table.path, *sources)
        marks = [table.find(candidates)] if isinstance(candidates, str) else []
        self._roles = Roles.of(table, id, encoder, [*columns, *marks])
        self._candidates = candidate_rows(table, candidates)
        self._label_options = {
            "properties": properties,
            "tags": tags,
            "correct": correct,
            "rename": rename,
            "unlabelled": unlabelled,
        }
        self._labels = self._gather(columns, sources)
        held = property_columns(table, self.labels.properties)  # Picks files may have named them.
        self._roles = roles = replace(self._roles, unkeyed=list(dict.fromkeys([*self._roles.unkeyed, *held])))
        if columns or sources or held:
            log.info(f"Labels: {self.labels.tally()}.")
        announce(flags.differences(self.labels, self._stated, roles.unkeyed))
        self._shown: WeakKeyDictionary[Any, Showing] = WeakKeyDictionary()
        self._saved = SavedFiles(paths_among(*sources), self.labels)

    def __repr__(self) -> str:
        return short_repr(self, f"{len(self._table):,} rows", self.labels.tally())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_shown": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _shown=WeakKeyDictionary())

    @property
    def labels(self) -> Labels:
        """The rows that are `known`, `pending`, `holdout` and `unlabellable`, and the `values` by row."""
        return self._labels

    def select(
        self,
        budget: float,
        *,
        holdout: int = 0,
        adaptive: bool = False,
        find: Any = None,
        describe: str | None = None,
        cost: Any = None,
        group: Any = None,
        per_group: int | None = None,
        strategy: str = "auto",
        refine: bool | int | None = None,
        solver: str = "auto",
        target: Any = None,
    ) -> "Selection":
        """Choose `budget` more rows to label, which are then pending.

        `holdout` more are drawn at random, to score the model and correct estimates. With `adaptive` or
        `find`, the labels so far steer the picks. The other arguments are those of `nucal.select`.
        """
        count, holdout = check_count("budget", budget) if cost is None else 0, check_count("holdout", holdout)
        check_name("strategy", strategy, STRATEGIES)
        check_name("solver", solver, SOLVERS)
        if (adaptive or find is not None) and strategy != "auto":
            given = "--adaptive" if adaptive else "--find"
            raise InputError(f"The strategy {strategy!r} never looks at labels. Drop --strategy or {given}.")
        if isinstance(cost, str) and (roles := self._roles.without(self._table.find(cost))) != self._roles:
            self._roles = roles  # Costs say nothing of which rows are alike.
            vars(self).pop("_encoded", None)
        target, encoded, labels = self._read(target), self._encoded, self._usable
        if adaptive and not labels.values:
            log.info(worded("No label is filled in yet, so --adaptive has nothing to go by."))
        lead, find = self._leading(labels, find) if adaptive or find is not None else (labels, None)
        is_led = bool(lead.values) and (adaptive or find is not None)
        excluded = self._excluded(labels)
        free = encoded.request(
            count, labels.covered, candidates=self._candidates, excluded=excluded, seed=self._seed
        )
        costs, drawn = read_limits(self._table, free, budget, cost, None, None), draw_holdout(free, holdout)
        selection = nucal.select(
            encoded,
            count if cost is None else funds_left(costs, drawn, free),
            strategy=strategy,
            task=_explained_task(lead) if is_led and find is None else self._task,
            labelled=labels.covered,
            labels=lead.of(labels.covered) if is_led else None,
            candidates=self._candidates,
            exclude=np.union1d(excluded, drawn),
            refine=refine,
            solver=solver,
            target=target,
            find=find,
            describe=describe,
            cost=costs.costs,
            group=group,
            per_group=per_group,
            seed=self._seed,
        )
        chance = float(f"{holdout / free.remaining:.6g}") if holdout else None
        # Estimates and the rule for stopping must know what kept the picks from the rest of the pool.
        limits = {"candidates": self._candidates, "cost": cost, "per_group": per_group}
        ways = {name: True for name, given in limits.items() if given is not None}
        used = flags.recorded(self._stated | ways | ({} if find is None else {"find": as_cell(find)}))
        self._labels = self.labels.with_round(selection.indices, drawn, chance, used)
        if holdout and (self._candidates is not None or target is not None):
            log.info(
                "The holdout is drawn from the rows that may be picked, so its score speaks only for those."
            )
        spent = None if cost is None else float(costs.cost_of(np.append(selection.indices, drawn)))
        headings = tuple(map(label_heading, labels.by_column()))
        return self._noted(
            replace(selection, holdout=drawn, spent=spent, _label_headings=headings), labels, target
        )

    def tell(self, rows: Any, labels: Any, *, replace: bool = False) -> None:
        """Record the label of one row, or those of several, asked for or not.

        "?" marks a row that cannot be labelled, and a blank leaves it pending. Changing a known label takes
        `replace=True`. If anything is refused, nothing is recorded.
        """
        positions = check_positions("rows", listed(rows), self._table, labels).tolist()
        renaming = Renaming(
            self._label_options["rename"], self.labels.has_tags, self._label_options["unlabelled"]
        )
        self._labels = told(
            self.labels, positions, labels, task=self._task, replace=replace, renaming=renaming
        )

    def predict(self, *, model: Any = None, on: Any = None) -> Any:
        """Fit a model to the labels outside the holdout, and predict every row of the pool, or of `on`.

        Returns a `Prediction`; or for properties or tags, `Predictions` with one for each.
        """
        on, encoded, labels = self._read(on), self._encoded, self._usable
        rows = np.concatenate([labels.covered, labels.holdout])

        def fitted(part: Labels) -> "Prediction":
            task = part.task if part is not labels else _explained_task(part)
            return nucal.predict(
                encoded,
                rows,
                part.of(rows),
                task=task,
                model=model,
                on=on,
                holdout=labels.holdout,
                seed=self._seed,
            )

        if not (labels.properties or labels.has_tags):
            return self._noted(fitted(labels), labels, on)
        from nucal.api.several import Predictions, for_each

        return self._noted(Predictions(*for_each(labels, fitted), labels.has_tags), labels, on)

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

            lead, sought = self._leading(
                self._usable if self._roles.encoding.skip_bad_rows else self.labels, find
            )
            search = assess_search(lead, len(self._table), sought, recall, self._candidates)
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
        is_several = bool(labels.properties or labels.has_tags)
        target, lead = self._read(target), replace(labels, values={}, task=None) if is_several else labels
        warn_of_leaks(self._encoded, lead.known, lead.of(lead.known))
        # The curve follows the rows' order, and the first rows of a sorted pool are unlike the rest.
        rows = np.concatenate([np.random.default_rng(self._seed).permutation(labels.covered), labels.holdout])
        assessment = nucal.assess(
            self._encoded,
            rows,
            labels=lead.of(rows) if lead.values else None,
            task=lead.task,
            holdout=labels.holdout,
            regularisation=regularisation,
            target=target,
            solver=solver,
            seed=self._seed,
        )
        if is_several and labels.values:
            with suppress(InputError):  # Too few labels for any model.
                assessment = replace(assessment, _opening=tuple(self.predict().summary()))
        return self._noted(assessment, labels, target)

    def estimate(self, *, by: Any = None, width: float | None = None) -> Any:
        """Estimate each class's share, or a measurement's mean and total, with the holdout's 95% interval.

        `by` is a column, or a group for each row. With a `width`, from end to end of the interval, the result
        says how many more labels that would take. Properties and tags get an `Estimate` each, by name.
        """
        from nucal.api.estimate import estimate

        encoded, labels = self._encoded, self._usable
        estimated = partial(
            estimate, encoded, by=by, width=width, candidates=self._candidates, seed=self._seed
        )
        if not (labels.properties or labels.has_tags):
            _explained_task(labels)
            warn_of_leaks(encoded, labels.known, labels.of(labels.known))
            return self._noted(estimated(labels), labels)
        from nucal.api.several import Estimates, for_each

        return self._noted(Estimates(*for_each(labels, estimated)), labels)

    def compare(self, **options: Any) -> Any:
        """Simulate labelling on the rows whose labels are known. The options are those of `nucal.compare`."""
        labels, encoded = self._usable, self._encoded
        if not labels.values:
            raise InputError(
                "The campaign holds no labels to simulate with. Name a column that is filled in."
            )
        if unlabelled := len(self._table) - len(labels.known):
            log.info(f"Left out {unlabelled:,} of the {len(self._table):,} rows, which have no label.")
        if labels.properties or labels.has_tags:
            labels, options["find"] = self._leading(labels, options.get("find"), must_be_single=True)
        warn_of_leaks(encoded, labels.known, labels.of(labels.known))
        options = {"seed": self._seed} | options
        if options.get("find") is not None:
            return self._noted(nucal.compare(encoded, labels.of(range(len(self._table))), **options), labels)
        if unlabelled:
            encoded = replace(encoded, pool=ArrayPool(encoded.pool.take(labels.known)))
        options = {"task": _explained_task(labels)} | options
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

    def export(
        self, result: Any, path: str | os.PathLike[str], *, force: bool = False, probabilities: bool = False
    ) -> None:
        """Write a result as the command's -o does: picks, predictions or estimates."""
        outputs = Outputs([Path(path)], inputs=self._inputs, force=force)
        outputs.table(Path(path), self._columns(result, probabilities))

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
    def _stated(self) -> dict[str, Any]:
        """The options that picks record, as a later round must repeat them."""
        encoding = replace(self._roles.encoding, ignore=self._roles.ignored)
        return encoding.stated() | ({"tags": True} if self.labels.has_tags else {})

    @property
    def _usable(self) -> Labels:
        """The labels, with any row that could not be encoded as one that cannot be labelled."""
        skipped = self._encoded.skipped.tolist()
        return self.labels.with_values({}, skipped) if skipped else self.labels

    def _leading(self, labels: Labels, find: Any, *, must_be_single: bool = False) -> tuple[Labels, Any]:
        named = property_names(self._table, self._label_options["properties"])
        return leading_labels(labels, find, named, must_be_single=must_be_single)

    def _gather(self, columns: dict[str, int], sources: list[Any]) -> Labels:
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
            **self._label_options,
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

    def _columns(self, result: Any, probabilities: bool = False) -> Columns:
        return self._showing(result).columns(result, self.labels, probabilities)


def _explained_task(labels: Labels) -> str | None:
    if labels.reason:
        kind = "classes" if labels.task == "classification" else "measurements"
        cure = worded("--task overrides that.")
        log.info(f"The labels are taken as {kind} ({labels.task}), because {labels.reason}. {cure}")
    return labels.task
