"""A fitted model in one file, which predicts new rows without the pool."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nucal.features import networks
from nucal.features.encoded import Encoded, map_to_predict, read_noting
from nucal.features.treatments.base import Treatment
from nucal.features.treatments.embedded import Embedded
from nucal.labels.outputs import Outputs
from nucal.labels.picks import copied_to_predictions, prediction_columns
from nucal.messages import InputError, as_typed
from nucal.prediction.fit import Fit
from nucal.prediction.guesses import account_for
from nucal.prediction.model_file import blaming_file, read
from nucal.prediction.result import Prediction, Predictions, notes_on, predicted_each
from nucal.prediction.several import Models
from nucal.results import short_repr
from nucal.tables.writing import as_part, check_format

_DAMAGE = IndexError, TypeError, ValueError  # Some of a file's arrays meet only real rows.


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What `nucal.load` returns."""

    _fits: Models[Fit]
    _path: Path

    def __repr__(self) -> str:
        if (fit := self._fits.get("")) is None:
            return short_repr(self, names=list(self._fits))
        return short_repr(self, f"{fit.task} from {len(fit.rows):,} labels")

    def predict(self, rows: Any) -> Prediction | Predictions:
        """Return the `Prediction`, or `Predictions`, for rows in any form that a pool may have."""
        with blaming_file(self._path, *_DAMAGE):
            return predicted_each(self._fits, next(iter(self._fits.values())).encode(self._read(rows)))

    def export(
        self,
        rows: Any,
        path: str | os.PathLike[str],
        *,
        probabilities: bool = False,
        id: str | None = None,
        force: bool = False,
    ) -> list[str]:
        """Write the predictions file for any number of rows, holding only a block of them at a time.

        The file is whole or absent. Of a very large table's own columns, it has only `id`.
        Returns the findings as sentences.
        """
        table, path, fits = self._read(rows), Path(path), self._fits
        check_format(path, len(table))
        outputs = Outputs([path], inputs=[table.path, self._path], force=force)
        copied, predictor = copied_to_predictions(table, id), next(iter(fits.values())).predictor
        if id is not None and table.columns and not copied:
            table.find(id)  # Without it, nothing but their positions would tell the rows apart.
        counts: dict[str, Counter[Any]] = defaultdict(Counter)
        skipped = []

        def work(block: Encoded, first_row: int) -> tuple[Any, Any, Any]:
            found = predicted_each(fits, block)
            columns = prediction_columns(block.table, found.cells(probabilities), copied, first_row)
            each = found if isinstance(found, Predictions) else {"": found}
            own = {name: part._counts for name, part in each.items()}
            return as_part(path, columns, first_row), own, first_row + block.skipped

        def parts() -> Iterator[Any]:
            for part, own, bad in map_to_predict(work, table, predictor.plan, predictor.width):
                for name in own:
                    counts[name].update(own[name])
                skipped.append(bad)
                yield part

        with blaming_file(self._path, *_DAMAGE):
            outputs.parts(path, parts())
        noted = {
            name: replace(fit, notes=notes_on(fit, counts[name], np.concatenate(skipped)))
            for name, fit in fits.items()
        }
        return (noted.get("") or Models(noted, fits.notes, fits.has_tags)).summary()

    def _read(self, rows: Any) -> Any:
        table = read_noting(rows)
        account_for((fit.predictor.answer for fit in self._fits.values()), table)
        return table


def load(
    path: str | os.PathLike[str],
    *,
    embed: str | os.PathLike[str] | None = None,
    skip_bad_rows: bool = False,
    device: str | None = None,
) -> SavedModel:
    """Open a model that `Prediction.save` or `nucal predict --save` wrote. Nothing in the file is run.

    A file never starts a download. If its text or image model is not on this machine, name that model, or
    its folder, as `embed`. With `skip_bad_rows`, molecules and images that cannot be read get no answer.
    `device` is as for `Encoder`.
    """
    fits = read(Path(path))

    def readied(fit: Fit) -> Fit:
        if (plan := fit.predictor.plan) is None:
            return fit
        if tuned := fit.predictor.tuned:
            tuned, plan = tuned.unpacked(plan)
        else:
            plan = replace(plan, treatments=tuple(_with_model(own, embed) for own in plan.treatments))
        plan = replace(plan.on(device), skip_bad_rows=skip_bad_rows or plan.skip_bad_rows)
        return replace(fit, predictor=replace(fit.predictor, plan=plan, tuned=tuned))

    parts = {name: readied(fit) for name, fit in fits.items()}
    return SavedModel(Models(parts, fits.notes, fits.has_tags), Path(path))


def _with_model(column: Treatment, embed: str | os.PathLike[str] | None) -> Treatment:
    """Give a column the text or image model that the caller named, or check that its own is here."""
    if not isinstance(column, Embedded):
        return column
    if embed is not None:
        return replace(column, model=networks.at_commit_of(column.model, os.fspath(embed)))
    if networks.is_downloaded(column.model) or networks.folder_with(column.model, column.digest):
        return column
    raise InputError(
        f"This model needs the features of {column.model!r}, which is not on this machine. "
        f"To fetch it, add {as_typed({'embed': column.model}, owned=False)}; a folder serves too."
    )
