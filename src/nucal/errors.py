"""The error for bad input, and the wording that such errors share."""

import difflib
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from nucal.wording import first_few, worded


class InputError(ValueError):
    """Something given to nucal cannot be used. The message names the cause and the cure."""

    def __str__(self) -> str:
        return worded(super().__str__())


def unknown_name(what: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among `known`, suggesting the nearest."""
    names = [str(option) for option in known]
    by_folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {what} {name!r}.{hint} Choose from {listing(names, most=12)}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """Join the first few items for a message, with control characters in text escaped."""
    return first_few((repr(str(item)) if isinstance(item, str) else str(item) for item in items), most)


class MissingExtraError(ImportError):
    """A feature needs an optional package that is not installed, or that does not load."""


def optional_module(module: str, *, needed_for: str, extra: str) -> Any:
    """Import a package that comes with an extra, or say how to get or mend it."""
    try:
        return import_module(module)
    except MemoryError:
        raise
    except Exception as error:  # A binary that was built for another NumPy can raise anything.
        needs = f"{worded(needed_for)} needs the package {module.partition('.')[0]}"
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            cure = f'Install nucal with its extra {extra!r}. In a clone: pip install ".[{extra}]"'
            raise MissingExtraError(f"{needs}. {cure}") from error
        raise MissingExtraError(
            f"{needs}, which is installed but fails to import ({type(error).__name__}: "
            f"{' '.join(str(error).split())[:300]!r}). Upgrade or reinstall it, or what that message names."
        ) from error
