"""A campaign's way to a guarantee: its audit, its model's doubts, and the round that these call for."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nucal.campaign.setup import Setup
from nucal.certify.audit import Audit, Frozen, pool_digest, read_audit
from nucal.certify.outlook import Beliefs, Outlook, allowed_errors
from nucal.certify.result import AccuracyAssessment, assess_accuracy, covered, out_of_reach
from nucal.kernels import Linear
from nucal.labels.labels import UNASKED, Labels
from nucal.messages import InputError, announce, listing, log
from nucal.picking.select import Wish
from nucal.selection.request import Selection
from nucal.tables.table import cells_of
from nucal.validation import check_budget, check_share

_PURPOSES = {
    "teach": "These rows teach the model.",
    "mend": "These rows are the model's likeliest errors.",
    "freeze": "The model's labels are now frozen, and these rows begin their audit.",
    "draw": "These rows go on with the audit.",
}


def audit_of(setup: Setup, labels: Labels) -> tuple[Audit | None, int, list[str]]:
    """Return the audit that stands, how many were begun, and what is amiss with them."""
    return read_audit(labels, len(setup.table), lambda columns: _digest(setup, columns))


def is_shown(setup: Setup, labels: Labels, accuracy: float) -> bool:
    """Return `can_stop` alone, which takes no model, unless a team has labelled nearly every row."""
    audit, size = audit_of(setup, labels)[0], len(setup.table)
    labels = _checked(setup, labels, None if audit else accuracy)
    most = size - len(labels.known) if audit is None else audit.interval(labels)[1]
    return most <= allowed_errors(accuracy, size)


def assess_guarantee(setup: Setup, labels: Labels, accuracy: float) -> AccuracyAssessment:
    outlook, notes = _outlook(setup, labels, check_share("accuracy", accuracy))
    if outlook.beliefs and not outlook.audit and np.isin(labels.holdout, outlook.labels.known).any():
        from nucal.prediction.several import fit_each

        labels = replace(setup.scored(labels), task="classification")
        with suppress(InputError):  # The holdout is too small for a score.
            (fit,) = fit_each(setup.encoded, labels, seed=setup.seed, use_holdout=None).values()
            outlook = replace(outlook, holdout=fit.holdout, left_out=fit.leave_one_out)
    return assess_accuracy(outlook, float(accuracy), notes)


def select_towards(
    setup: Setup, labels: Labels, accuracy: float, wish: Wish
) -> tuple[Selection | None, dict[int, str | None]]:
    """Return the next rows on the way to a guarantee, and the audit's cells for those that it drew.

    None stands for an adaptive round.
    """
    outlook, notes = _outlook(setup, labels, accuracy)
    count = min(wish.count, len(outlook.free)) or wish.count
    check_budget(count, len(outlook.free))
    announce([*notes, *out_of_reach(outlook, accuracy)])
    action = outlook.route(accuracy).action if 0 < count < len(outlook.free) else "mend"
    log.info("The goal is reached already. " * outlook.shows(accuracy) + _PURPOSES[action])
    if action == "freeze" and outlook.audit:
        announce(["A new audit begins, so what the last one showed no longer holds for nucal_final."])
    if action == "teach":
        return None, {}
    cells: dict[int, str | None]
    if action == "mend":
        cells = dict.fromkeys(outlook.likeliest_errors(count).tolist())
    else:
        frozen = _frozen(setup, outlook) if action == "freeze" else None
        cells = outlook.drawn(accuracy, count, frozen, setup.seed)
    rows, strategy = np.array(list(cells), np.intp), "doubt" if action == "mend" else "audit"
    kernel = setup.kernel or Linear()
    return Selection(rows, strategy, kernel, "exact", False, _cells=cells_of(setup.table)), cells


def as_audited(setup: Setup, labels: Labels, prediction: Any) -> Any:
    """Return a prediction of the pool with the labels that any audit froze as its final ones."""
    audit, _, notes = audit_of(setup, labels)
    if audit and (labels.task == "regression" or labels.properties or labels.has_tags):
        audit, notes = None, ["The audit is of one class for each row, as --task classification reads them."]
    announce(f"{note} So nucal_final may not be what an earlier guarantee covered." for note in notes)
    if audit is None:
        return prediction
    labels = _checked(setup, labels)
    final = audit.final(labels)
    return replace(
        prediction,
        final=np.array(final, object if any(isinstance(name, str) for name in final) else None),
        is_labelled=np.isin(np.arange(len(final)), labels.known),
        notes=(*prediction.notes, covered(audit, labels)),
    )


def check_classes(labels: Labels) -> None:
    if labels.properties or labels.has_tags:
        found = f"{'tags' if labels.has_tags else 'properties'}. Give each its own campaign"
    elif labels.task == "regression":
        why = f", because {labels.reason}" if labels.reason else ""
        found = f"taken as measurements{why}. If they are classes, add --task classification"
    else:
        return
    raise InputError(f"--accuracy is for one class in each row, and these labels are {found}.")


def _checked(setup: Setup, labels: Labels, unaudited: float | None = None) -> Labels:
    """Return the labels that count as the truth. A row whose labellers are tied has none yet.

    With no audit a team's final labels are its consensus. So before the accuracy `unaudited` is granted for
    the mere number of labels, a row where the consensus departs from the vote counts as tied too.
    """
    labels, size = setup.usable(labels), len(setup.table)
    unsettled = labels.tied.tolist()
    if unaudited and labels.is_shared and size - len(labels.known) <= allowed_errors(unaudited, size):
        from nucal.prediction.consensus import weigh

        found = weigh(setup.encoded, labels, np.setdiff1d(labels.known, labels.holdout), setup.seed)
        if departing := [row for row, best in found.by_row.items() if best != labels.values[row]]:
            announce([f"The consensus departs from the vote in row {listing(departing)}. Rule on those."])
        unsettled += departing
    return labels.with_values(dict.fromkeys(unsettled))


def _outlook(setup: Setup, labels: Labels, accuracy: float) -> tuple[Outlook, list[str]]:
    check_classes(labels)
    audit, begun, notes = audit_of(setup, labels)
    free, labels = setup.request(labels).free, _checked(setup, labels, None if audit else accuracy)
    return Outlook(labels, len(setup.table), free, _beliefs(setup, labels), audit, begun), notes


def _beliefs(setup: Setup, labels: Labels) -> Beliefs | None:
    """Fit the model, unless it was last fitted to these very labels, as when `select` follows `assess`."""
    from nucal.prediction.predict import predict_labels  # It brings in scikit-learn, which is slow to load.

    beliefs: Beliefs | None
    values, beliefs = setup.kept.get("beliefs", (None, None))
    if values != labels.values:
        # No score is wanted here, so the holdout's labels teach too.
        taught = replace(labels, asked=dict.fromkeys(labels.asked, UNASKED), task="classification")
        try:
            found: Any = predict_labels(setup.encoded, taught, seed=setup.seed)
        except InputError:  # The labels are too few or too alike, or too many for the memory.
            beliefs = None
        else:
            classes, codes = np.unique(found.predictions, return_inverse=True)
            has_guesses = bool(setup.priors and setup.priors.columns)
            beliefs = Beliefs(classes.tolist(), codes, found.confidence, has_guesses)
        setup.kept["beliefs"] = labels.values, beliefs
    return beliefs


def _frozen(setup: Setup, outlook: Outlook) -> Frozen:
    """Return the model's labels, with those of the labelled rows as they were given."""
    assert outlook.beliefs is not None
    known = outlook.labels.values
    places = {
        name: code for code, name in enumerate(dict.fromkeys([*outlook.beliefs.classes, *known.values()]))
    }
    codes = outlook.beliefs.codes.copy()
    codes[list(known)] = [places[name] for name in known.values()]
    columns = [name for name in setup.table.columns if name not in setup.reading.unkeyed]
    return Frozen(list(places), codes.tolist(), columns, _digest(setup, tuple(columns)))


def _digest(setup: Setup, columns: tuple[str, ...]) -> str:
    if columns not in setup.kept:
        setup.kept[columns] = pool_digest(setup.table, columns)
    return str(setup.kept[columns])
