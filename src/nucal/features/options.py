"""What a user can say about how a table becomes features."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from nucal.messages import InputError


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """Those of `nucal.Encoder`, which describes them."""

    id: str | None = None
    ignore: str | Sequence[str] = ()
    text: str | Sequence[str] = ()
    categorical: str | Sequence[str] = ()
    numeric: str | Sequence[str] = ()
    scale: bool = True
    embed: str | os.PathLike[str] | None = None
    smiles: str | None = None
    image: str | None = None
    skip_bad_rows: bool = False
    device: str | None = None


@dataclass
class EncodeOptions(Parameters):
    """An encoder's parameters, without the cost of importing scikit-learn."""

    @classmethod
    def of(cls, encoder: Any) -> "EncodeOptions":
        """Return the parameters of an `Encoder`, or the defaults for None."""
        if encoder is not None and not all(hasattr(encoder, field.name) for field in fields(cls)):
            raise InputError(f"`encoder` is of type {type(encoder).__name__}. Pass a nucal.Encoder, or None.")
        return cls(**{field.name: getattr(encoder or cls, field.name) for field in fields(cls)})

    def stated(self) -> dict[str, Any]:
        """Return the options that change the features, with several columns as a sorted list."""
        stated = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():
                value = sorted(column_names(value)) or ()
            if value != field.default and field.name != "device":
                stated[field.name] = bool(value) if isinstance(field.default, bool) else value
        return stated

    def roles(self) -> list[tuple[str, str]]:
        """Return (column, option) for each column that an option names."""
        options = ("id", "ignore", "text", "categorical", "numeric", "smiles", "image")
        return [(name, option) for option in options for name in column_names(getattr(self, option))]


def column_names(given: Any) -> list[str]:
    if given is None:
        return []
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return [str(name) for name in given] if several else [str(given)]
