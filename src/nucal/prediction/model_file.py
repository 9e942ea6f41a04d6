"""A saved model: one zip file of a JSON description, arrays and safetensors. Nothing is pickled or run.

An instance is stored as its kind, from `KINDS`, and its fields. To store a new class, give it a kind. To
store a new field, give it a default, which older files then get. Names in a file never change: a class may
be renamed or moved freely, but its stored fields keep their names and their meaning.
"""

import dataclasses
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array
from scipy import sparse

from nucal import kernels
from nucal.features import priors
from nucal.features.plan import Plan
from nucal.features.treatments import base, embedded, molecules, text, values
from nucal.kernels.base import Matern, Multiple, Product, Sum, is_precomputed
from nucal.labels.outputs import Outputs
from nucal.messages import InputError
from nucal.models import auto, confidence, fitting, names, ridge, scores, sources, svm
from nucal.models.answers import Familiarity
from nucal.models.committee import blend, members, survey
from nucal.prediction import informed
from nucal.prediction.fit import Fit, Predictor
from nucal.prediction.format1 import converted
from nucal.prediction.several import Models
from nucal.prediction.tuned import Tuned
from nucal.tables import limits
from nucal.tables.columnar import Spelling

FORMAT = "nucal model"
VERSION = 2
_DESCRIPTION = "model.json"
KINDS: dict[str, type] = {
    "models": Models,
    "model": Fit,
    "predictor": Predictor,
    "tuned model": Tuned,
    "score": scores.Score,
    "score by class": scores.ClassScores,
    "plan": Plan,
    "spelling": Spelling,
    "column report": base.ColumnReport,
    "constant column": base.Constant,
    "category column": values.Category,
    "molecule column": molecules.Molecule,
    "boolean column": values.Boolean,
    "date column": values.Date,
    "number column": values.Number,
    "photo column": embedded.Photo,
    "sentence column": embedded.Sentence,
    "text column": text.Text,
    "vector column": values.Vector,
    "moments": values.Moments,
    "range": values.Range,
    "arcsine kernel": kernels.Arcsine,
    "cosine kernel": kernels.Cosine,
    "gaussian kernel": kernels.Gaussian,
    "laplacian kernel": kernels.Laplacian,
    "linear kernel": kernels.Linear,
    "polynomial kernel": kernels.Polynomial,
    "tanimoto kernel": kernels.Tanimoto,
    "matern kernel": Matern,
    "scaled kernel": Multiple,
    "kernel product": Product,
    "kernel sum": Sum,
    "default classifier": auto.AutoClassifier,
    "default regressor": auto.AutoRegressor,
    "committee": blend.Committee,
    "error model": blend.Errors,
    "seat": blend.Seat,
    "warp": blend.Warp,
    "member": members.Member,
    "kernel basis": members.Expansion,
    "forest basis": members.Forest,
    "graph basis": survey.Graph,
    "mixture basis": survey.Mixtures,
    "views": survey.Views,
    "ridge regressor": ridge.KernelRidge,
    "ridge classifier": ridge.KernelRidgeClassifier,
    "ridge path": ridge.RidgePath,
    "ridge sample": ridge.Sample,
    "svm": svm.SVM,
    "class answers": fitting.Classifying,
    "number answers": fitting.Measuring,
    "calibration": confidence.Calibration,
    "confidence": confidence.Confidence,
    "familiarity": Familiarity,
    "informed answers": informed.Informed,
    "voice": informed.Voice,
    "named classes": names.NamedClasses,
    "class weighing": sources.ClassWeighing,
    "number weighing": sources.ValueWeighing,
    "guess reader": priors.GuessReader,
    "guess column": priors.GuessColumn,
}


def pack(tree: Any) -> bytes:
    """Return the file's bytes. The same tree always gives the same bytes."""
    names = {kind: name for name, kind in KINDS.items()}
    # Both go by identity, so that what is shared is stored once.
    arrays: dict[int, tuple[int, Any]] = {}
    instances: dict[int, int] = {}

    def described(value: Any) -> Any:
        if id(value) in instances:
            return {"again": instances[id(value)]}
        if type(value) in names:
            state = {field: described(getattr(value, field)) for field in _saved_fields(value)}
            instances[id(value)] = len(instances)
            return {"kind": names[type(value)], "fields": state}
        if isinstance(value, np.generic):
            return described(value.item())
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if np.isfinite(value) else {"float": str(value)}
        if type(value) is bytes:
            return {"safetensors": arrays.setdefault(id(value), (len(arrays), value))[0]}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": list(map(described, value.tolist()))}
            return {"array": arrays.setdefault(id(value), (len(arrays), value))[0], "shape": value.shape}
        if sparse.issparse(value):
            rows = value if value.format == "csr" else value.tocsr()
            return {"sparse": list(map(described, (rows.data, rows.indices, rows.indptr, rows.shape)))}
        if type(value) is Fraction:
            return {"fraction": [hex(value.numerator), hex(value.denominator)]}
        if type(value) in (tuple, list):
            return {type(value).__name__: list(map(described, value))}
        if type(value) is dict:
            return {"dict": [[described(key), described(item)] for key, item in value.items()]}
        raise InputError(
            f"This model holds a {type(value).__name__}, which is code or an estimator of your own, and a "
            "saved model is never a pickle. Use nucal's models and kernels, or store `.model` yourself."
        )

    description = {"format": FORMAT, "version": VERSION, "content": described(tree)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description), zipfile.ZIP_DEFLATED)
        for number, array in arrays.values():
            if type(array) is bytes:
                archive.writestr(zipfile.ZipInfo(f"{number}.safetensors"), array)
                continue
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{number}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def _saved_fields(value: Any) -> list[str]:
    """Return a dataclass's fields, but for those marked as not saved, or any other object's attributes."""
    if not dataclasses.is_dataclass(value):
        return list(vars(value))
    return [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]


def unpack(path: Path) -> Any:
    """Return the tree in a file, or refuse one that is damaged, foreign or from a later release."""
    name = repr(str(path))
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    with file, blaming_file(path, Exception), zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(name, path.stat().st_size, size, limits.MAX_ARCHIVE_BYTES)
        description = json.loads(archive.read(_DESCRIPTION))
        if description["format"] != FORMAT:
            raise ValueError("another format")
        if description["version"] > VERSION:
            raise _too_new(name, f"has version {description['version']} of the format")
        content, is_first = description["content"], description["version"] == 1
        return _Reader(name, archive).value(converted(content) if is_first else content)


@contextmanager
def blaming_file(path: Path, *signs: type[Exception]) -> Iterator[None]:
    """Take these errors for damage, which can surface anywhere in zipfile, json, NumPy or a model."""
    try:
        yield
    except InputError:
        raise
    except signs as error:
        raise InputError(
            f"{str(path)!r} is damaged, or is not a model that nucal saved ({str(error)[:100]!r}). "
            "Copy it again, or save the model again from its pool and labels."
        ) from error


def _too_new(name: str, sign: str) -> InputError:
    return InputError(f"{name} {sign}, so a later release of nucal saved it. Upgrade nucal.")


class _Reader:
    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self._name, self._instances = name, list[Any]()
        # What is stored once is read once, and so stays shared.
        self._bytes = cache(archive.read)
        self._array = cache(lambda name: read_array(io.BytesIO(archive.read(name)), allow_pickle=False))

    def value(self, described: Any) -> Any:
        match described:
            case {"kind": str(name), "fields": dict(fields)}:
                return self._instance(name, fields)
            case {"again": int(number)}:
                return self._instances[number]
            case {"array": int(number)}:
                shape = list(self._array(f"{number}.npy").shape)
                if described.get("shape", shape) != shape:  # Format 1 states none.
                    raise ValueError(f"{number}.npy has the wrong shape")
                return self._array(f"{number}.npy")
            case {"safetensors": int(number)}:
                return self._bytes(f"{number}.safetensors")
            case {"objects": list(items)}:
                return np.fromiter(map(self.value, items), object, len(items))
            case {"sparse": [*parts, shape]}:
                matrix = sparse.csr_array(tuple(map(self.value, parts)), shape=self.value(shape))
                matrix.check_format()  # SciPy would follow a wrong index out of its arrays.
                return matrix
            case {"float": str(text)}:
                return float(text)
            case {"fraction": [str(top), str(bottom)]}:
                return Fraction(int(top, 16), int(bottom, 16))
            case {"tuple": list(items)}:
                return tuple(map(self.value, items))
            case {"list": list(items)}:
                return list(map(self.value, items))
            case {"dict": list(pairs)}:
                return {self.value(key): self.value(item) for key, item in pairs}
            case None | bool() | int() | float() | str():
                return described
        raise ValueError("an unknown kind of value")

    def _instance(self, name: str, fields: dict[str, Any]) -> Any:
        if name not in KINDS:
            raise _too_new(self._name, f"holds a {name[:40]!r}, which this release does not know")
        kind, state = KINDS[name], {field: self.value(item) for field, item in fields.items()}
        instance: Any = object.__new__(kind)
        if dataclasses.is_dataclass(kind):
            if later := state.keys() - {field.name for field in dataclasses.fields(kind)}:
                raise _too_new(self._name, f"holds a {min(later)[:40]!r}, which this release does not know")
            instance.__init__(**state)  # A field that came after the file was written takes its default.
        else:
            vars(instance).update(state)
        self._instances.append(instance)
        return instance


def write(fits: Models[Fit], path: Path, force: bool) -> None:
    outputs = Outputs([path], force=force)
    if any(fit.kernel is not None and is_precomputed(fit.kernel) for fit in fits.values()):
        raise InputError(
            "A model on a precomputed kernel cannot be saved, as it does not know how to compare new rows. "
            "Give the pool as features, or predict with --on."
        )
    outputs.text(path, pack(fits))


def read(path: Path) -> Models[Fit]:
    fits = unpack(path)
    if not isinstance(fits, Models) or not fits:
        raise InputError(f"{str(path)!r} holds no model. Save one with --save.")
    with blaming_file(path, Exception):
        for fit in fits.values():
            _try_out(fit)
    return fits


def _try_out(fit: Fit) -> None:
    """Answer for a row, and check the sizes that must agree although NumPy would let them differ."""
    predictor, answer = fit.predictor, fit.predictor.answer
    chances = predictor(np.zeros((1, predictor.width))).probabilities
    agreeing: list[set[Any]] = [
        {part.shape for part in (fit.rows, fit.labels, fit.left_out, fit.suspects, fit.suspicion)},
        {None if fit.classes is None else (1, *fit.classes.shape), getattr(chances, "shape", None)},
    ]
    if predictor.plan:
        agreeing.append({predictor.width, sum(len(t.feature_names()) for t in predictor.plan.treatments)})
    if isinstance(answer, blend.Committee) and answer.true_classes is not None:
        agreeing.append({len(answer.true_classes), answer.familiarity.rows.shape[0]})
    if any(len(sizes) > 1 for sizes in agreeing):
        raise ValueError("its arrays do not fit together")
