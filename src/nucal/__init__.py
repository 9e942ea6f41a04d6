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
    from nucal.api.predict import predict
    from nucal.api.prediction import Prediction
    from nucal.api.reweight import Weights, reweight
    from nucal.api.select import select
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
    "InputError",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Prediction",
    "Selection",
    "Weights",
    "adaptive",
    "assess",
    "compare",
    "divergence",
    "integrations",
    "kernels",
    "predict",
    "reweight",
    "select",
    "theory",
]

# Loaded on first use, so that `nucal --help` does not wait for NumPy.
_HOMES: dict[str, str] = {
    "Encoder": "features.encoder",
    "Assessment": "api.assessment",
    "assess": "api.assess",
    "reweight": "api.reweight",
    "Weights": "api.reweight",
    "Comparison": "experiments.comparison",
    "compare": "experiments.compare",
    "SVM": "models.svm",
    "predict": "api.predict",
    "Prediction": "api.prediction",
    "Campaign": "campaign",
    "Divergence": "api.divergence",
    "Selection": "selection.result",
    "divergence": "api.divergence",
    "select": "api.select",
    "KernelRidge": "models.ridge",
    "KernelRidgeClassifier": "models.ridge",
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
