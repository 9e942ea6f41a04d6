"""Errors, warnings and remarks, for both audiences: options are written as flags, and respelt for Python."""

import difflib
import logging
import re
import shlex
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

_ENCODING = (
    "ignore",
    "text",
    "categorical",
    "numeric",
    "scale",
    "embed",
    "smiles",
    "image",
    "skip_bad_rows",
    "device",
)
_READING = (
    "separator",
    "decimal",
    "dates",
    "encoding",
    "header",
    "skip_rows",
    "sheet",
    "quotes",
    "transpose",
)
_OWNERS = dict.fromkeys(_ENCODING, "Encoder") | dict.fromkeys(_READING, "Campaign")
_SWITCHES = {
    "force",
    "header",
    "adaptive",
    "tags",
    "correct",
    "quotes",
    "transpose",
    "skip_bad_rows",
    "use_holdout",
}
_CHOICE = r"point|comma|\w+-first|regression|classification|nucal_row|cp\d+|shift_jis|highest|lowest|auto"
# Quoted text is the user's, and stays as it is.
_FLAG = re.compile(
    r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    rf"|(?<![\w/.-])--(?P<no>no-)?(?P<name>[a-z][a-z-]+)"
    rf"(?: (?:(?P<choice>{_CHOICE})|(?P<value>-?[A-Z0-9]+))\b)?"
)
_PACKAGE = str(Path(__file__).parent)

log = logging.getLogger("nucal")  # The account of what is done, which the commands print.
_in_command = False  # Not a ContextVar: a command's threads must agree with it.
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


class TableWarning(UserWarning):
    """A table or its labels were used, but perhaps not as their owner meant."""


class Note(TableWarning):
    """Something was assumed about the input, or passed over. A command prints it as a plain remark."""


@contextmanager
def naming_flags() -> Iterator[None]:
    """Inside this block, messages are for the command line."""
    global _in_command
    former, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = former


def is_in_command() -> bool:
    return _in_command


def worded(message: str) -> str:
    """Return a message that names flags as its reader should see it."""
    return message if _in_command else _FLAG.sub(_respelt, message)


def _respelt(found: re.Match[str]) -> str:
    if not found["name"]:
        return found[0]
    name = found["name"].replace("-", "_")
    unstated = "False" if found["no"] else "True" if name in _SWITCHES else "..."
    return _keyword(name, repr(found["choice"]) if found["choice"] else found["value"] or unstated)


def _keyword(name: str, value: str) -> str:
    return f"{_OWNERS[name]}({name}={value})" if name in _OWNERS else f"{name}={value}"


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_few(phrases: Iterable[str], most: int = 10) -> str:
    """Join the first few phrases for a message. Any text of the user's must be quoted already."""
    phrases = list(phrases)
    return ", ".join(phrases[:most]) + (f" and {len(phrases) - most:,} more" if len(phrases) > most else "")


def shell_word(text: str) -> str:
    """Quote `text` for the user's shell. Both of those on Windows take double quotes."""
    if sys.platform != "win32":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:/\\-]+", text) else f'"{text}"'


def as_flags(options: Mapping[str, Any], quote: Callable[[str], str] = shlex.quote) -> list[str]:
    """Return keywords and their values as they are typed in a shell, one flag to an item."""
    flags = []
    for keyword, given in options.items():
        name = keyword.replace("_", "-")
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool):
                flags.append(f"--{name}" if value else f"--no-{name}")
            else:
                flags.append(f"--{name} {quote(str(value))}")
    return flags


def as_typed(options: Mapping[str, Any], *, owned: bool = True) -> str:
    """Return keywords and their values as the reader would type them; if `owned`, inside their class."""
    if _in_command:
        return " ".join(as_flags(options, shell_word))
    keywords = defaultdict(list)
    for name, value in options.items():
        keywords[_OWNERS.get(name) if owned else None].append(f"{name}={value!r}")
    return ", ".join(
        f"{owner}({', '.join(own)})" if owner else ", ".join(own) for owner, own in keywords.items()
    )


def announce(sentences: Iterable[str], category: type[Warning] = TableWarning) -> None:
    """Issue each sentence as a warning, from the line that called nucal."""
    if (heard := _heard.get()) is not None:
        heard += map(worded, sentences)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    for sentence in sentences:
        warnings.warn(worded(sentence), category, stacklevel=level)


@contextmanager
def overheard() -> Iterator[list[str]]:
    """Collect what this thread announces, in place of warnings. Their filters would catch every thread's."""
    token = _heard.set(heard := list[str]())
    try:
        yield heard
    finally:
        _heard.reset(token)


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
