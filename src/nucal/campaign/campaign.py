"""The object behind every command and the labelling page."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload
from weakref import WeakKeyDictionary

from nucal.campaign.setup import Setup, open_campaign, paths_among
from nucal.features.encoded import read_noting
from nucal.features.inputs import check_positions, warn_of_leaks
from nucal.labels.labels import Asking, Labels
from nucal.labels.outputs import Outputs, path_for
from nucal.labels.picks import label_heading
from nucal.labels.record import Record, listed
from nucal.labels.values import Renaming, as_cell
from nucal.messages import InputError, log, worded
from nucal.picking.select import Wish, pick
from nucal.pools import ArrayPool
from nucal.report.page import Origin
from nucal.results import short_repr
from nucal.selection.request import Selection
from nucal.tables.table import Table
from nucal.tables.writing import Columns, csv_lines
from nucal.team.assignments import Team
from nucal.validation import check_share

if TYPE_CHECKING:  # These bring in scikit-learn, which is slow to load.
    from nucal.assessment.history import History
    from nucal.assessment.result import Assessment
    from nucal.certify.result import AccuracyAssessment
    from nucal.estimate.result import Estimate, Estimates
    from nucal.experiments.comparison import Comparison, SearchComparison
    from nucal.find.stopping import SearchAssessment
    from nucal.prediction.result import Prediction, Predictions
    from nucal.team.agreement import Agreement, Agreements

Result = TypeVar("Result")


class Campaign:
    """One pool, its features and its labels: select rows, tell their labels, predict, and go round again.

    Rows are positions in the pool, from 0. The features and the neighbour graph are made once, on first use.
    What the commands print about the columns and labels goes to the logger "nucal", at the level INFO.

    Parameters
    ----------
    pool : an array, a sparse matrix, a data frame, a list of texts, a Dask collection, or the path of a file.
    labels : a picks file, a Label Studio export, a file of ids and labels, a column of the pool, or a
        Series, dict or frame of labels by id; or a list of these.
    id : the column that names each row. Without one, ids are the frame's index, or else positions.
    task : "classification" or "regression". By default the labels decide.
    encoder : an `Encoder`, which says how to treat columns.
    kernel : for the picks, the model and the divergences.
    candidates : the only rows that may be picked: positions, or a column of yes and no.
    classes : the classes or tags: their names, a dict from name to description, or a file of either.
    guess, confidence : a column of the pool with a model's guesses, and one with its confidence; or lists.
    properties : the names of several labels that each row can have, such as measurements with gaps.
    tags : whether a label is a set of tags, written "a; b".
    tag_separator : another mark between tags, such as "#".
    who : the column of a labels file that names each answer's labeller. For a file or a column that is all
        one labeller's, put their name before it in `labels`, as in "ann=first.csv".
    label_column : the column of a labels file that holds the labels. Several are a labeller's each.
    correct : whether a later source of labels overrides an earlier one. Else a conflict is an error.
    rename : a dict from classes to new names, which may merge them.
    unlabelled : values, such as -1, that mean that a row has no label.
    separator, decimal, dates, encoding, header, skip_rows, sheet, quotes, transpose : how to read files.

    >>> import numpy as np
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
        classes: Any = None,
        guess: Any = None,
        confidence: Any = None,
        properties: Any = (),
        tags: bool = False,
        tag_separator: str | None = None,
        who: str | None = None,
        label_column: Any = None,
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
        arguments = {name: value for name, value in locals().items() if name != "self"}
        setup, record = open_campaign(**arguments)
        setup.warn_of_other_flags(record.labels)
        self._start(setup, record, [path for path in setup.inputs if path != setup.table.path])

    def _start(self, setup: Setup, record: Record, sources: list[Path]) -> None:
        self._setup, self._record, self._inputs = setup, record, setup.inputs
        self._origins: WeakKeyDictionary[Any, Origin] = WeakKeyDictionary()
        # The digest of each file of labels, with the labels that were read, or None if `save` wrote it.
        self._files: dict[Path, tuple[bytes | None, Labels | None]] = {
            path.resolve(): (_digest(path), record.labels) for path in sources
        }

    def __repr__(self) -> str:
        return short_repr(self, f"{len(self._setup.table):,} rows", self.labels.tally())

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_origins": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _origins=WeakKeyDictionary())

    @property
    def labels(self) -> Labels:
        """The rows that are `known`, `pending`, `holdout` and `unlabellable`, and the `values` by row."""
        return self._record.labels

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
        accuracy: float | None = None,
        labellers: Any = None,
        overlap: float | None = None,
    ) -> Selection:
        """Choose `budget` more rows to label, which are then pending.

        `holdout` more are drawn at random, to score the model and correct estimates. With `adaptive` or
        `find`, the labels so far steer the picks, as they always do with `classes` or `guess`. With
        `accuracy`, they are the next rows on the way to a guarantee: label them until
        `assess(accuracy=...).can_stop`. The other arguments are those of `nucal.select`.

        With `labellers`, the budget counts answers, and `assignments` shares them out evenly. The share
        `overlap` of new rows goes to two labellers: by default 0.2 until some rows are shared. A labelled row
        gets a second opinion where that is worth more than a new row.
        """
        wish = Wish(budget, holdout, strategy, refine, solver, target, find, describe, cost, group, per_group)
        team = None if labellers is None and overlap is None else Team.of(labellers, overlap)
        if team and cost is not None:
            raise InputError("A team's budget counts answers. Leave out --cost or --labellers.")
        if accuracy is not None:
            accuracy = check_share("accuracy", accuracy)
            steering = {"find": find, "cost": cost, "group": group, "per-group": per_group, "target": target}
            steering |= {"holdout": holdout or None, "strategy": None if strategy == "auto" else strategy}
            if others := [flag for flag, given in steering.items() if given is not None]:
                raise InputError(f"--accuracy chooses the rows by itself. Leave out --{others[0]}.")
        if (adaptive or find is not None) and strategy != "auto":
            given = "--adaptive" if adaptive else "--find"
            raise InputError(f"The strategy {strategy!r} never looks at labels. Drop --strategy or {given}.")
        # Costs say nothing of which rows are alike.
        setup = self._setup.without(cost) if isinstance(cost, str) else self._setup
        wish, labels = replace(wish, target=self._read(target)), setup.usable(self.labels)
        request = setup.request(labels, "classification" if accuracy else self._record.task)
        plan, audited, cells = None, None, dict[int, str | None]()
        if team:
            is_led = find is None and accuracy is None
            plan = team.plan(setup.encoded, labels, request.free, wish.count, setup.seed, is_led=is_led)
            wish = replace(wish, budget=plan.new)
        if accuracy is not None:
            from nucal.campaign.guarantee import select_towards

            audited, cells = select_towards(setup, self.labels, accuracy, wish)
            adaptive = audited is None and bool(self.labels.values)
        # Only labels can show that a prior misleads, so they always steer a round that starts from one.
        if adaptive or find is not None or (strategy == "auto" and setup.priors and setup.encoded.can_start):
            lead, find = setup.leading(labels.with_values(plan.consensus) if plan else labels, find)
            if lead.values:
                task = _explained_task(lead) if find is None else request.task
                request = replace(request, labels=lead.of(labels.covered), task=task)
            elif adaptive and not setup.encoded.can_start:
                log.info(worded("No label is filled in yet, so --adaptive has nothing to go by."))
        wish = replace(wish, find=find)
        selection = audited or pick(setup.encoded, request, wish)
        asked = _askings(setup, self.labels, wish, selection, request.remaining)
        self._record = self._record.asking(asked | {r: replace(asked[r], audit=c) for r, c in cells.items()})
        selection = replace(selection, _label_headings=tuple(map(label_heading, labels.by_column())))
        if plan is not None:
            selection = plan.dealt(selection)
            self._record = self._record.assigned(selection.assignments)
        self._origins[selection] = setup.origin(labels, wish.target)
        return selection

    def tell(self, rows: Any, labels: Any, *, who: Any = None, replace: bool = False) -> None:
        """Record the label of one row, or those of several, asked for or not.

        "?" marks a row that cannot be labelled, and a blank leaves it pending. Changing a known label takes
        `replace=True`. If anything is refused, nothing is recorded.

        In a team, `who` names the labeller, or one for each row. A label with no name is the owner's ruling.
        """
        setup, table, is_named = self._setup, self._setup.table, who is not None
        positions = check_positions("rows", listed(rows), table, labels, allow_repeats=is_named).tolist()
        renaming = Renaming(setup.reading.rename, self.labels.has_tags, setup.reading.unlabelled)
        self._record = self._record.told(positions, labels, who=who, correct=replace, renaming=renaming)
        if setup.priors:
            setup.priors.warn_of_strays(self.labels.of(positions))

    def predict(
        self, *, model: Any = None, on: Any = None, use_holdout: bool | None = None
    ) -> "Prediction | Predictions":
        """Fit a model to the labels outside the holdout, and predict every row of the pool, or of `on`.

        With `use_holdout`, or by default if the other labels are too few, it learns from the holdout too.
        Returns a `Prediction`; or for properties or tags, `Predictions` with one for each.
        """
        from nucal.campaign.guarantee import as_audited
        from nucal.prediction.predict import predict_labels

        setup, on, labels = self._setup, self._read(on), self._setup.scored(self.labels)
        _explained_task(labels)
        prediction = predict_labels(
            setup.encoded, labels, model=model, on=on, seed=setup.seed, use_holdout=use_holdout
        )
        return self._noted(as_audited(setup, labels, prediction) if on is None else prediction, labels, on)

    @overload
    def assess(
        self, *, target: Any = None, regularisation: float | None = None, solver: str = "auto"
    ) -> "Assessment": ...

    @overload
    def assess(self, *, find: str | float, recall: float = 0.95) -> "SearchAssessment": ...

    @overload
    def assess(self, *, accuracy: float) -> "AccuracyAssessment": ...

    @overload
    def assess(self, **options: Any) -> "Assessment | SearchAssessment | AccuracyAssessment": ...

    def assess(  # type: ignore[misc]
        self,
        *,
        find: Any = None,
        recall: float = 0.95,
        target: Any = None,
        regularisation: float | None = None,
        solver: str = "auto",
        accuracy: float | None = None,
    ) -> "Assessment | SearchAssessment | AccuracyAssessment":
        """Judge how good the labels so far are, and whether more are worth having, as `nucal.assess` does.

        With `find`, judge the search instead: `can_stop` tells whether `recall` is reached at 95% confidence.
        With `accuracy`, it tells whether that share of the final labels is right, at 95% confidence.
        """
        setup = self._setup
        if find is None and recall != 0.95:
            raise InputError("A recall is that of a search. Name the class with --find, or drop --recall.")
        if accuracy is not None:
            from nucal.campaign.guarantee import assess_guarantee

            if find is not None or target is not None:
                raise InputError("--accuracy judges the pool's final labels. Leave out --find and --target.")
            return self._noted(assess_guarantee(setup, self.labels, accuracy), self.labels)
        if find is not None:
            from nucal.find.stopping import assess_search
            from nucal.labels.slips import like_blanks

            labels = setup.usable(self.labels) if setup.encoding.skip_bad_rows else self.labels
            lead, sought = setup.leading(labels, find)
            doubted = like_blanks(self._record.answers, self.labels)
            return self._noted(assess_search(lead, setup.population, sought, recall, doubted), lead)
        from nucal.assessment.assess import assess_labels

        labels, target = setup.scored(self.labels), self._read(target)
        assessment = assess_labels(setup.encoded, labels, regularisation, target, solver, setup.seed)
        return self._noted(assessment, labels, target)

    def history(self, *, model: Any = None) -> "History":
        """Refit the model to the labels up to each round, and score it. Use `to_frame()` or `plot()`."""
        from nucal.assessment.history import history

        setup, labels = self._setup, self._setup.scored(self.labels)
        return self._noted(history(setup.encoded, labels, model, setup.seed), labels)

    def estimate(self, *, by: Any = None, width: float | None = None) -> "Estimate | Estimates":
        """Estimate each class's share, or a measurement's mean and total, with the holdout's 95% interval.

        `by` is a column, or a group for each row. With a `width`, from end to end of the interval, the result
        says how many more labels that would take. Properties and tags get an `Estimate` each, by name.
        """
        from nucal.estimate.estimate import estimate

        setup = self._setup
        encoded, labels = setup.encoded, setup.usable(self.labels)
        estimated = partial(
            estimate, encoded, population=setup.population, by=by, width=width, seed=setup.seed
        )
        if not (labels.properties or labels.has_tags):
            _explained_task(labels)
            warn_of_leaks(encoded, labels.known, labels.of(labels.known))
            return self._noted(estimated(labels), labels)
        from nucal.estimate.result import Estimates
        from nucal.prediction.several import for_each

        each = for_each(labels, partial(estimated, among=labels if labels.has_tags else None))
        return self._noted(Estimates(*each, labels.has_tags), labels)

    def agreement(self) -> "Agreement | Agreements":
        """Measure how well the labellers agree, estimate how each errs, and list the disputed rows.

        Properties and tags get an `Agreement` each, by name.
        """
        from nucal.team.agreement import agreement

        labels = self._setup.usable(self.labels)
        return self._noted(agreement(self._setup.encoded, labels, self._setup.seed), labels)

    def compare(self, **options: Any) -> "Comparison | SearchComparison":
        """Simulate labelling on the rows whose labels are known. The options are those of `nucal.compare`."""
        from nucal.experiments.compare import compare

        setup = self._setup
        if setup.priors is not None:
            log.info(worded("The simulation starts from nothing: it does not use --classes or --guess."))
        encoded, size = replace(setup.encoded, priors=None), len(setup.table)
        labels = setup.usable(self.labels)
        if not labels.values:
            raise InputError("There are no labels to simulate with. Name a column that is filled in.")
        if unlabelled := size - len(labels.known):
            log.info(f"Left out {unlabelled:,} of the {size:,} rows, which have no label.")
        if labels.properties or labels.has_tags:
            labels, options["find"] = setup.leading(labels, options.get("find"), must_be_single=True)
        warn_of_leaks(encoded, labels.known, labels.of(labels.known))
        options = {"seed": setup.seed} | options
        rows: Iterable[int] = range(size)  # A search needs the rows that have no label too.
        if options.get("find") is None:
            rows, options = labels.known, {"task": _explained_task(labels)} | options
            if unlabelled:
                encoded = replace(encoded, pool=ArrayPool(encoded.pool.take(labels.known)))
        result: Comparison | SearchComparison = compare(encoded, labels.of(rows), **options)
        return self._noted(result, labels)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a picks file with every pick and label, which `labels=` and `--labels` read.

        A file that the campaign has read or saved is replaced, unless something else has changed it since.
        Any other takes `force=True`. If the old file held anything that the new one lacks, a copy is kept.
        """
        setup, path = self._setup, Path(path)

        def columns(labels: Labels) -> Columns:
            return setup.origin(labels).picks(list(labels.asked))

        digest, read = self._files.get(path.resolve(), (None, None))
        is_whole = is_ours = digest is not None and digest == _digest(path)
        if is_ours and read is not None:  # Reading may have averaged repeats or dropped lines.
            is_whole = path.read_bytes().decode("utf-8-sig", "replace") == "".join(csv_lines(columns(read)))
        outputs = Outputs([path], inputs=self._inputs, force=force or is_ours, keep_old=not is_whole)
        outputs.table(path, columns(self.labels), setup.table)
        self._files[path.resolve()] = _digest(path), None

    def export(
        self, result: Any, path: str | os.PathLike[str], *, force: bool = False, probabilities: bool = False
    ) -> None:
        """Write a result as the command's -o does: picks, predictions, estimates or a team's consensus.

        A team's picks go to a file for each labeller, such as picks-ann.csv for picks.csv.
        """
        origin, path = replace(origin_of(self, result), labels=self.labels), Path(path)
        shares = getattr(result, "assignments", {})
        outputs = Outputs([path_for(path, who) for who in shares] or [path], inputs=self._inputs, force=force)
        for who in (who for who in shares if len(shares[who])):
            outputs.table(path_for(path, who), origin.answers({who: shares[who]}), origin.table)
        if not shares:
            outputs.table(path, table_of(self, result, probabilities), origin.table)

    def report(self, result: Any, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a result of this campaign as a web page that works offline, as --report does."""
        outputs = Outputs([], Path(path), inputs=self._inputs, force=force)
        outputs.text(Path(path), _page_of(result, origin_of(self, result)))
        log.info(f"Wrote the report to {path}.")

    def _read(self, rows: Any) -> Table | None:
        """Read other rows as the pool was read."""
        self._inputs = paths_among(*self._inputs, rows)
        return None if rows is None else read_noting(rows, self._setup.reading.options)

    def _noted(self, result: Result, labels: Labels, other: Table | None = None) -> Result:
        """Remember what a result was made from, so that it can be written later."""
        self._origins[result] = self._setup.origin(labels, other)
        return result


def campaign_of(setup: Setup, record: Record) -> Campaign:
    """Return a campaign on what `open_campaign` has read. Several can share a setup, and so its features."""
    campaign = object.__new__(Campaign)
    campaign._start(setup, record, [])
    return campaign


def setup_of(campaign: Campaign) -> Setup:
    return campaign._setup


def origin_of(campaign: Campaign, result: Any) -> Origin:
    """Return what one of the campaign's results was made from."""
    if not any(result is made for made in campaign._origins):
        raise InputError(f"This {type(result).__name__} is not from this campaign. Pass one that it made.")
    return campaign._origins[result]


def table_of(campaign: Campaign, result: Any, probabilities: bool = False) -> Columns:
    """Return the table of one of the campaign's results. Picks carry any labels that they have by now."""
    origin = origin_of(campaign, result)
    if isinstance(result, Selection):
        now, rows = replace(origin, labels=campaign.labels), [*result.indices, *result.holdout]
        return now.answers(result.assignments) if result.assignments else now.picks(list(map(int, rows)))
    if hasattr(result, "_columns"):
        return dict(result._columns(origin, probabilities))
    if not hasattr(result, "to_frame"):
        raise InputError(f"The {type(result).__name__} is no table. Write it with report().")
    frame = result.to_frame()
    return dict(frame.astype(object).where(frame.notna(), None).to_dict("list"))


def _page_of(result: Any, origin: Origin) -> str:
    """Most results draw their own pages. The rest lie below the reports, which are slow to load."""
    if hasattr(result, "_page"):
        return str(result._page(origin))
    from nucal.picking.report import selection_page
    from nucal.prediction.report import prediction_page, several_page

    if isinstance(result, Selection):
        return selection_page(result, origin)
    return (several_page if hasattr(result, "parts") else prediction_page)(result, origin)


def _askings(setup: Setup, labels: Labels, wish: Wish, found: Selection, free: int) -> dict[int, Asking]:
    """Return how the rows of a round came up, which decides what intervals and stopping rules may use."""
    limits = {"candidates": setup.reading.candidates, "cost": wish.cost, "per_group": wish.per_group}
    is_search, is_random, holdout = found.strategy == "find", wish.strategy == "random", wish.holdout
    round = replace(
        setup.round(labels),
        sought=as_cell(wish.find) if is_search else None,
        is_random=is_random,
        limits=frozenset(name for name, given in limits.items() if given is not None),
        among=setup.population.census if holdout or is_search or is_random else None,
    )
    if holdout and (setup.reading.candidates is not None or wish.target is not None):
        log.info("The holdout is drawn from the rows that may be picked, so its score speaks only for those.")
    chance = float(f"{holdout / free:.6g}") if holdout else None
    return labels.next_round(found.indices, found.holdout, chance, round)


def _digest(path: Path) -> bytes | None:
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else None


def _explained_task(labels: Labels) -> str | None:
    if labels.reason:
        kind = "classes" if labels.task == "classification" else "measurements"
        cure = worded("--task overrides that.")
        log.info(f"The labels are taken as {kind} ({labels.task}), because {labels.reason}. {cure}")
    return labels.task
