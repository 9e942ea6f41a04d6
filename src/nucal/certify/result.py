"""Whether enough of the final labels are shown to be right, and how that reads in words."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from nucal.certify.audit import RISK, Audit
from nucal.certify.outlook import Outlook, allowed_errors
from nucal.labels.labels import Labels
from nucal.labels.values import as_cell
from nucal.messages import listing, plural, worded
from nucal.report.figures import COLOURS, WIDE, chart, new_axes
from nucal.report.page import Origin, Picture, Section, listed_rows, page
from nucal.results import short_repr
from nucal.tables.table import Table

_GOALS = (0.9, 0.95, 0.98, 0.99)
_SURE = f"at {1 - RISK:.0%} confidence"

_MOST_POINTS = 60


@dataclass(frozen=True, eq=False)
class AccuracyAssessment:
    """How many final labels are wrong: those of `Prediction.final`, or of the column nucal_final."""

    accuracy: float  # The goal.
    can_stop: bool  # Whether at least that share is right, at 95% confidence, however often one looks.
    wrong: int  # About how many are wrong, by the model's doubts.
    wrong_interval: tuple[int, int]  # Each end holds at 95% confidence. Only an audit narrows it.
    more_checks: int  # About how many more rows to label before `can_stop`.
    checks_for: dict[float, int]  # The same for this and some other goals, by accuracy.
    rows: int
    labelled: int
    methods: str  # A paragraph for a paper, on what is shown so far. Empty before the audit.
    _sentences: tuple[str, ...] = ()
    _audit: Audit | None = field(default=None, repr=False)

    def summary(self) -> list[str]:
        """Return the findings as sentences."""
        return list(self._sentences)

    def __repr__(self) -> str:
        wrong = "about {:,} wrong ({:,} to {:,})".format(self.wrong, *self.wrong_interval)
        return short_repr(self, wrong, can_stop=self.can_stop, more_checks=self.more_checks)

    def _page(self, origin: Origin) -> str:
        from nucal.prediction.guesses import so_far  # It brings in scikit-learn, which is slow to load.

        audit, table, labels = self._audit, origin.table, origin.labels
        tiles = [
            ("Stop" if self.can_stop else "Label on", f"for {percent(self.accuracy)} right"),
            (share_right(self.wrong_interval[1], self.rows), "or more are right, at 95% confidence"),
            (f"{self.wrong:,}", "wrong final labels, about"),
            (f"{self.labelled:,}", f"of {self.rows:,} rows labelled"),
        ]
        forecast = [[percent(goal), f"about {n:,}" if n else "none"] for goal, n in self.checks_for.items()]
        sections = [
            Section("Findings", self.summary()),
            Section("The guesses so far", list(so_far(origin.priors, table, labels))),
            Section("For a paper's methods", [self.methods] if self.methods else []),
            Section("What further labels would buy", (), ["Share shown to be right", "Labels"], forecast),
            *([_errors_found(audit, table, labels)] if audit else []),
        ]
        pictures = [_course(self, audit, labels)] if audit else []
        return page("The accuracy of the final labels", origin.source, tiles, pictures, sections)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def share_right(wrong: int, size: int) -> str:
    """Return the share that is right, rounded down, so that it claims no more than was shown."""
    return percent(1000 * (size - wrong) // size / 1000)


def assess_accuracy(outlook: Outlook, accuracy: float, notes: list[str]) -> AccuracyAssessment:
    """Judge the final labels. `notes` say what is amiss with the audits."""
    goals, size, known = sorted({*_GOALS, accuracy}), outlook.size, len(outlook.labels.known)
    checks = dict(zip(goals, accumulate(map(outlook.checks_for, goals), max), strict=True))
    more, methods = checks[accuracy], _methods(outlook) if outlook.audit or not checks[accuracy] else ""
    said = [*_findings(outlook, accuracy, checks), *notes, *_caveats(outlook, accuracy)]
    figures = not more, outlook.wrong, outlook.interval, more, checks, size, known
    return AccuracyAssessment(accuracy, *figures, methods, tuple(map(worded, said)), outlook.audit)


def _findings(outlook: Outlook, accuracy: float, checks: dict[float, int]) -> Iterator[str]:
    claim = f"at least {percent(accuracy)} of the {outlook.size:,} final labels are right"
    more = checks[accuracy]
    yield f"Do not stop yet: it is not shown that {claim}." if more else f"You can stop: {claim}, {_SURE}."
    if not outlook.has_model:
        values = outlook.labels.values
        if len(values) > 1 and len(set(values.values())) == 1:
            yield (
                f"All {len(values):,} labels are of one class, so there is no model to predict with or to "
                "audit. If you know a row of another class, label it."
            )
        elif more:
            yield "There are too few labels for a forecast. Select rows with --accuracy."
        return
    if more:
        yield f"Expect to label about {plural(more, 'more row')}: a rough forecast."
    done = f"with {plural(len(outlook.labels.known), 'row')} labelled"
    ends = "{:,} to {:,}".format(*outlook.likely)
    about = f"About {plural(outlook.wrong, 'final label')} {'is' if outlook.wrong == 1 else 'are'} wrong"
    if outlook.audit:
        yield f"{about} ({ends}), {done}, {_answered(outlook.audit, outlook.labels):,} of them in the audit."
    elif outlook.holdout:
        yield f"{about} ({ends} by the holdout), {done}. That 95% interval holds for one look only."
    else:
        yield f"{about} by the model's own doubts, {done}. Until an audit, all that is sure is {ends}."
    others = [f"{percent(goal)} about {rows:,}" for goal, rows in checks.items() if rows and goal != accuracy]
    if others:
        yield f"Other goals would take more labels: {', '.join(others)}."


def _caveats(outlook: Outlook, accuracy: float) -> Iterator[str]:
    labels = outlook.labels
    skipped = labels.skipped.tolist()
    kinds = {
        "skipped or tied" if labels.answers else "skipped": len(skipped),
        "marked ?": len(labels.refused),
        "that may not be picked": outlook.lost - len(skipped) - len(labels.refused),
    }
    if said := [f"{plural(count, 'row')} {kind}" for kind, count in kinds.items() if count]:
        yield f"The guarantee counts as wrong {' and '.join(said)}."
    yield from out_of_reach(outlook, accuracy)
    if outlook.shows(accuracy) and outlook.has_model:
        yield (
            "That covers the column nucal_final as predict gives it for this pool and these labels. It "
            "takes your labels to be right, and it holds however often you have looked."
        )
    elif skipped and not outlook.shows(accuracy):
        yield f"Label these rows to finish sooner: {listing(skipped)}."


def covered(audit: Audit, labels: Labels) -> str:
    """Return what to say beside the final labels."""
    return (
        f"nucal_final holds your labels, and elsewhere those that audit {audit.number} froze. At least "
        f"{share_right(audit.interval(labels)[1], len(audit.codes))} of them are right, {_SURE}."
    )


def out_of_reach(outlook: Outlook, accuracy: float) -> Iterator[str]:
    if outlook.lost > (allowed := allowed_errors(accuracy, outlook.size)):
        yield (
            f"{percent(accuracy)} allows {plural(allowed, 'wrong label')}, and {outlook.lost:,} rows are "
            "skipped, marked ? or may not be picked. Label some of those, or lower --accuracy."
        )


def _answered(audit: Audit, labels: Labels) -> int:
    return len(np.intersect1d(audit.rows, labels.known))


def _methods(outlook: Outlook) -> str:
    labels, size, audit, high = outlook.labels, outlook.size, outlook.audit, outlook.interval[1]
    known = len(labels.known)
    text = f"Of the {size:,} rows, {known:,} were labelled directly, and those labels were taken as correct. "
    if known == size:
        return text.strip()
    source = " and from another model's guesses" * bool(outlook.beliefs and outlook.beliefs.has_guesses)
    text += (
        f"The other {size - known:,} were labelled by the software nucal, which learned from those{source}. "
    )
    if audit is None:
        return text + f"Even if all of those are wrong, {share_right(high, size)} of the labels are right."
    found = audit.checked(labels)[0][audit.rows].sum()
    return text + (
        f"The model's labels were frozen and then audited: {_answered(audit, labels):,} of the directly "
        "labelled rows were drawn at random without replacement, with known chances that favoured doubtful "
        f"rows, and {found:,.0f} of them corrected the model. By a sequential betting test, which is valid "
        f"in finite samples and under optional stopping, at most {high:,} of the final labels are wrong, so "
        f"at least {share_right(high, size)} are right, {_SURE}."
    )


def _errors_found(audit: Audit, table: Table, labels: Labels) -> Section:
    rows = audit.rows[audit.checked(labels)[0][audit.rows] > 0]
    frozen = [as_cell(audit.classes[code]) for code in audit.codes[rows]]
    answers = {"Label": list(map(as_cell, labels.of(rows.tolist()))), "The model's": frozen}
    return listed_rows("Errors that the audit mended", rows, table, answers)


def _course(result: AccuracyAssessment, audit: Audit, labels: Labels) -> Picture:
    """Draw the interval as it stood after each round of the audit."""
    wrong, unknown = audit.checked(labels)
    points = []
    for count in np.unique(np.linspace(0, len(audit.steps) - 1, _MOST_POINTS).round().astype(int)):
        earlier = replace(audit, steps=audit.steps[: count + 1])
        to_come = np.maximum(unknown, earlier.is_open if count + 1 < len(audit.steps) else 0)
        bets = earlier.bets(wrong * (1 - to_come), to_come)
        points.append((result.rows - to_come.sum(), *bets.interval(int(to_come.sum()), audit.risk)))
    labelled, lows, highs = np.array(points).T
    axes = new_axes(WIDE)
    axes.fill_between(labelled, lows, highs, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(labelled, highs, "o-", color=COLOURS[0], markersize=3, label="at most, at 95% confidence")
    allowed = allowed_errors(result.accuracy, result.rows)
    axes.axhline(allowed, color=COLOURS[1], linestyle=":", label=f"allowed for {percent(result.accuracy)}")
    caption = "How many final labels could be wrong, after each round of the audit."
    return chart(
        axes, caption, whole="xy", xlabel="rows labelled", ylabel="wrong final labels", ylim=(0, None)
    )
