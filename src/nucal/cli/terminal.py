"""What the commands print: data to standard output, remarks to standard error, and all of it inert."""

import errno
import logging
import os
import re
import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from nucal.messages import InputError, Note, TableWarning, log

# Control characters but tab and newline, marks that reverse the direction of text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(*remarks: str, style: str | None = None) -> None:
    """Print each remark on standard error as plain text. Only a terminal gets colour and wrapping."""
    for remark in map(inert, remarks):
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.text import Text

            Console(stderr=True).print(Text(remark, style=style or ""))
        else:
            try:
                print(remark, file=sys.stderr, flush=True)
            except OSError:
                _abandon(sys.stderr)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    if issubclass(category, Note):
        say(str(message))
    else:
        say(f"Warning: {message}", style="yellow")


@contextmanager
def remarking() -> Iterator[None]:
    """Inside this block, print the library's warnings and its account of what it does."""
    handler, level = _Remarks(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", TableWarning)
            warnings.showwarning = _show_warning
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def print_findings(sentences: Iterable[str]) -> None:
    """Print a command's result in words on standard output. A terminal gets it wrapped between words."""
    lines: Iterable[str] = map(inert, sentences)
    if sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
        lines = [textwrap.fill(line, width, subsequent_indent="  ") for line in lines]
    print_lines(f"{line}\n" for line in lines)


def print_lines(lines: Iterable[str]) -> None:
    """Write lines of data to standard output: exactly and as UTF-8, unless a terminal will show them."""
    try:
        if sys.stdout.isatty():
            sys.stdout.writelines(map(inert, lines))
        else:
            sys.stdout.buffer.writelines(line.encode("utf-8", "replace") for line in lines)
        sys.stdout.flush()
    except OSError as error:
        _abandon(sys.stdout)
        closed = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)
        if error.errno not in closed:  # A reader such as `head` may leave when it has enough.
            cure = "Make room, or send it somewhere else."
            raise InputError(f"Cannot write to standard output: {error.strerror}. {cure}") from error


def _abandon(stream: TextIO) -> None:
    """Send the rest of a failed stream nowhere, so that Python does not fail on it again at exit."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
