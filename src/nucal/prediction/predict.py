"""From a few labels to a prediction for every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from nucal.arrays import Indices
from nucal.features.encoded import Encoded, encode, rows_to_predict
from nucal.features.inputs import check_positions
from nucal.labels.labels import Labels
from nucal.messages import InputError, listing
from nucal.models.fitting import kernel_for
from nucal.models.targets import read_targets
from nucal.prediction.fit import check_model, fit_rows, task_of
from nucal.prediction.guesses import account_for
from nucal.prediction.result import Prediction, Predictions, predicted, predicted_each
from nucal.prediction.several import fit_each
from nucal.progress import showing_progress
from nucal.validation import check_count, check_rows


def predict(
    pool: Any,
    rows: Any,
    labels: Any,
    *,
    task: str | None = None,
    model: Any = None,
    on: Any = None,
    holdout: Any = None,
    use_holdout: bool | None = None,
    kernel: Any = None,
    seed: int = 0,
    progress: bool = False,
) -> Prediction:
    """Tune and fit a model on the labelled `rows` of `pool`, and predict every row, block by block.

    Parameters
    ----------
    rows, labels : positions in the pool and one label for each. Blank labels (None, NaN, "") are skipped.
    task : "classification" or "regression". By default the labels decide, and `notes` says how.
    model : "auto" (the default), which also learns from the unlabelled rows; "ridge"; "svm"; "tuned",
        which fine-tunes a campaign's text model; or a scikit-learn estimator, a copy of which is fitted.
    on : other rows to predict instead, encoded as the pool is. With `Precomputed()`, their (m, n) kernel
        matrix against the pool.
    holdout : those of `rows` that were drawn at random. They are scored, and kept from the model.
    use_holdout : True lets the model learn from the holdout too, which is then scored by five refits. By
        default that is done only if the other labels are too few for a model; False forbids it.
    kernel : for "ridge" and "svm". By default Gaussian, with a bandwidth tuned on the labels.
        Given one, "auto" is "ridge".

    >>> X = np.arange(8.0)[:, None]
    >>> predict(X, [0, 1, 6, 7], ["low", "low", "high", "high"]).predictions[[2, 5]].tolist()
    ['low', 'high']
    """
    seed = check_count("seed", seed)
    model = check_model(model, seed)
    with showing_progress(progress):
        encoded = encode(pool, kernel=kernel_for(model, kernel))
        given = check_positions("rows", rows, encoded.table, labels)
        targets = read_targets(labels, len(given), task_of(model, task))
        held, asked = check_holdout(holdout, given, len(encoded.pool)), _asked(encoded, on)
        fit = fit_rows(encoded, given, targets, held, model, seed, use_holdout)
        return predicted(fit, asked, is_of_pool=on is None)


def predict_labels(encoded: Encoded, labels: Labels, on: Any = None, **how: Any) -> Prediction | Predictions:
    """Fit a model for each column of labels, as `fit_each` does, and predict the pool or the rows `on`."""
    asked = _asked(encoded, on)
    fits = fit_each(encoded, labels, **how)
    if on is not None:
        account_for((fit.predictor.answer for fit in fits.values()), asked.table)
    found = predicted_each(fits, asked, is_of_pool=on is None)
    return replace(found, _told=labels.values) if isinstance(found, Predictions) and on is None else found


def _asked(encoded: Encoded, on: Any) -> Encoded:
    """Return the rows to predict. They are read before the fit, so that a fault in them shows at once."""
    return encoded if on is None else rows_to_predict(on, encoded.plan, encoded.pool.shape[1])


def check_holdout(holdout: Any, given: Indices, pool_size: int) -> Indices:
    rows = check_rows("holdout", holdout, pool_size)
    if (strays := np.setdiff1d(rows, given)).size:
        raise InputError(
            f"`holdout` names row {listing(strays)}, which is not among `rows`. "
            "List the holdout's rows and labels in `rows` and `labels` too."
        )
    return rows
