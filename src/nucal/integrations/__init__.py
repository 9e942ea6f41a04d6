"""nucal's selection inside other libraries' loops. Importing this needs none of them but scikit-learn."""

from typing import TYPE_CHECKING, Any

from nucal.integrations.modal import modal_strategy
from nucal.integrations.splitter import SelectionSplit

if TYPE_CHECKING:
    from nucal.integrations.scikit_activeml import SkactivemlStrategy

__all__ = ["SelectionSplit", "SkactivemlStrategy", "modal_strategy"]


def __getattr__(name: str) -> Any:
    if name == "SkactivemlStrategy":  # Its base class is scikit-activeml's.
        from nucal.integrations.scikit_activeml import SkactivemlStrategy

        return SkactivemlStrategy
    raise AttributeError(f"module 'nucal.integrations' has no attribute {name!r}")
