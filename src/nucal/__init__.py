"""Choose which rows to label when labels are costly.

The public surface is `__all__` here and in the subpackages that it lists. All else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nucal.messages import InputError as InputError

if TYPE_CHECKING:
    from nucal import adaptive as adaptive
    from nucal import kernels as kernels
    from nucal import theory as theory
    from nucal.assessment.assess import assess as assess
    from nucal.assessment.divergence import Divergence as Divergence
    from nucal.assessment.divergence import Weights as Weights
    from nucal.assessment.divergence import divergence as divergence
    from nucal.assessment.divergence import reweight as reweight
    from nucal.assessment.history import History as History
    from nucal.assessment.result import Assessment as Assessment
    from nucal.campaign import Campaign as Campaign
    from nucal.certify.result import AccuracyAssessment as AccuracyAssessment
    from nucal.estimate.result import Estimate as Estimate
    from nucal.estimate.result import Estimates as Estimates
    from nucal.experiments.compare import compare as compare
    from nucal.experiments.comparison import Comparison as Comparison
    from nucal.features.encoder import Encoder as Encoder
    from nucal.find.stopping import SearchAssessment as SearchAssessment
    from nucal.models.ridge import KernelRidge as KernelRidge
    from nucal.models.ridge import KernelRidgeClassifier as KernelRidgeClassifier
    from nucal.models.svm import SVM as SVM
    from nucal.picking.select import select as select
    from nucal.prediction.predict import predict as predict
    from nucal.prediction.result import Prediction as Prediction
    from nucal.prediction.result import Predictions as Predictions
    from nucal.prediction.saved import SavedModel as SavedModel
    from nucal.prediction.saved import load as load
    from nucal.selection.request import Selection as Selection
    from nucal.team.agreement import Agreement as Agreement
    from nucal.team.agreement import Agreements as Agreements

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
__all__ = sorted([*_HOMES, "InputError", "adaptive", "integrations", "kernels", "theory"])


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"nucal.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"nucal.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("nucal")
    raise AttributeError(f"module 'nucal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
