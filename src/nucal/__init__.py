"""Choose which rows to label when labels are costly.

The public surface is `__all__` here and in the subpackages that it lists. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nucal.errors import InputError

if TYPE_CHECKING:
    from nucal import adaptive, kernels, theory
    from nucal.assessment.assess import assess
    from nucal.assessment.divergence import Divergence, Weights, divergence, reweight
    from nucal.assessment.history import History
    from nucal.assessment.result import Assessment
    from nucal.campaign import Campaign
    from nucal.certify.result import AccuracyAssessment
    from nucal.estimate.result import Estimate, Estimates
    from nucal.experiments.compare import compare
    from nucal.experiments.comparison import Comparison
    from nucal.features.encoder import Encoder
    from nucal.find.stopping import SearchAssessment
    from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
    from nucal.models.svm import SVM
    from nucal.picking.select import select
    from nucal.prediction.predict import predict
    from nucal.prediction.result import Prediction, Predictions
    from nucal.prediction.saved import SavedModel, load
    from nucal.selection.request import Selection
    from nucal.team.agreement import Agreement, Agreements

__all__ = [
    "SVM",
    "AccuracyAssessment",
    "Agreement",
    "Agreements",
    "Assessment",
    "Campaign",
    "Comparison",
    "Divergence",
    "Encoder",
    "Estimate",
    "Estimates",
    "History",
    "InputError",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Prediction",
    "Predictions",
    "SavedModel",
    "SearchAssessment",
    "Selection",
    "Weights",
    "adaptive",
    "assess",
    "compare",
    "divergence",
    "integrations",
    "kernels",
    "load",
    "predict",
    "reweight",
    "select",
    "theory",
]

# Loaded on first use, so that `nucal --help` does not wait for NumPy.
_HOMES: dict[str, str] = {
    "AccuracyAssessment": "certify.result",
    "Agreement": "team.agreement",
    "Agreements": "team.agreement",
    "Assessment": "assessment.result",
    "Campaign": "campaign",
    "Comparison": "experiments.comparison",
    "Divergence": "assessment.divergence",
    "Encoder": "features.encoder",
    "Estimate": "estimate.result",
    "Estimates": "estimate.result",
    "History": "assessment.history",
    "KernelRidge": "models.ridge",
    "KernelRidgeClassifier": "models.ridge",
    "Prediction": "prediction.result",
    "Predictions": "prediction.result",
    "SVM": "models.svm",
    "SavedModel": "prediction.saved",
    "SearchAssessment": "find.stopping",
    "Selection": "selection.request",
    "Weights": "assessment.divergence",
    "assess": "assessment.assess",
    "compare": "experiments.compare",
    "divergence": "assessment.divergence",
    "load": "prediction.saved",
    "predict": "prediction.predict",
    "reweight": "assessment.divergence",
    "select": "picking.select",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"nucal.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"nucal.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("nucal")
    raise AttributeError(f"module 'nucal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
