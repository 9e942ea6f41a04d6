"""Choose which rows to label when labels are costly.

The public surface is `__all__` here and in the subpackages that it lists. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nucal.errors import InputError

if TYPE_CHECKING:
    from nucal import adaptive, kernels, theory
    from nucal.api.assess import assess
    from nucal.api.assessment import Assessment
    from nucal.api.divergence import Divergence, divergence
    from nucal.api.estimation import Estimate
    from nucal.api.predict import predict
    from nucal.api.prediction import Prediction
    from nucal.api.reweight import Weights, reweight
    from nucal.api.saved import SavedModel, load
    from nucal.api.select import select
    from nucal.api.several import Predictions
    from nucal.api.stopping import SearchAssessment
    from nucal.campaign import Campaign
    from nucal.experiments.compare import compare
    from nucal.experiments.comparison import Comparison
    from nucal.features.encoder import Encoder
    from nucal.models.ridge import KernelRidge, KernelRidgeClassifier
    from nucal.models.svm import SVM
    from nucal.selection.result import Selection

__all__ = [
    "SVM",
    "Assessment",
    "Campaign",
    "Comparison",
    "Divergence",
    "Encoder",
    "Estimate",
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
    "Assessment": "api.assessment",
    "Campaign": "campaign",
    "Comparison": "experiments.comparison",
    "Divergence": "api.divergence",
    "Encoder": "features.encoder",
    "Estimate": "api.estimation",
    "KernelRidge": "models.ridge",
    "KernelRidgeClassifier": "models.ridge",
    "Prediction": "api.prediction",
    "Predictions": "api.several",
    "SVM": "models.svm",
    "SavedModel": "api.saved",
    "SearchAssessment": "api.stopping",
    "Selection": "selection.result",
    "Weights": "api.reweight",
    "assess": "api.assess",
    "compare": "experiments.compare",
    "divergence": "api.divergence",
    "load": "api.saved",
    "predict": "api.predict",
    "reweight": "api.reweight",
    "select": "api.select",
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
