"""How good the default model is on the labels so far: the part of an assessment that needs labels."""

from typing import Any

import numpy as np

from nucal.api.assessment import Trend
from nucal.api.curve import learning_curve
from nucal.api.predict import FEWEST_LABELS, fit_default, holdout_scores
from nucal.arrays import Array, Indices, distinct_rows
from nucal.features.encoded import Encoded
from nucal.models.targets import Targets
from nucal.pools import Pool, sample_rows

MOST_LABELS = 4000
_FEWEST_FOR_A_TREND = 10
_CONFIDENCE_ROWS = 1000


def model_fields(
    encoded: Encoded, given: Indices, targets: Targets, held: Array, target: Pool | None, seed: int
) -> dict[str, Any]:
    """Return the fields of an `Assessment` on the model. `held` marks the holdout among the `given` rows."""
    fields: dict[str, Any] = {"trend": None}
    labelled, held, rng = given[targets.known], held[targets.known], np.random.default_rng([seed, 7])
    if targets.classes is not None and len(labelled):
        fields["unseen_chance"] = float(np.sum(np.bincount(targets.values) == 1) / len(labelled))

    used = np.flatnonzero(~held)
    if len(used) > MOST_LABELS:
        fields["notes"] = [f"The model is fitted to a random {MOST_LABELS:,} of the {len(used):,} labels."]
        used = used[sample_rows(len(used), MOST_LABELS, rng)]
    rows, training = labelled[used], targets.among(targets.known[used])
    if len(rows) < FEWEST_LABELS or np.ptp(training.values) == 0:
        return fields
    if (distinct := len(distinct_rows(encoded.pool.take(rows))[0])) == 1:
        return fields

    fitted, predictor = fit_default(encoded, rows, training, seed)
    worst_first = np.argsort(-fitted.suspicion, kind="stable")
    fields.update(
        leave_one_out=fitted.score, suspects=rows[worst_first], suspicion=fitted.suspicion[worst_first]
    )
    if held.any():
        scored = np.union1d(used, np.flatnonzero(held))
        answers = predictor(encoded.pool.take(labelled[held])).values
        fields["holdout"] = holdout_scores(
            fitted, answers, targets.among(targets.known[scored]), held[scored]
        )[0]
    if targets.classes is not None:
        population = encoded.pool if target is None else target
        drawn = sample_rows(len(population), _CONFIDENCE_ROWS, rng)
        drawn = np.setdiff1d(drawn, rows) if target is None else drawn
        if len(drawn):
            fields["confidence"] = float(predictor(population.take(drawn)).spread.mean())
    if distinct >= _FEWEST_FOR_A_TREND:
        curve = fields["learning_curve"] = learning_curve(encoded, rows, training, fitted.score, seed)
        if len(curve.scores) > 1:
            fields["trend"] = Trend(curve.metric, float(curve.scores[-2]), fitted.score.value)
    return fields
