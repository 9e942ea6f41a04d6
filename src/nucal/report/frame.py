"""The frame that every page shares: one file that needs no network and can run no script."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

# Control characters but tab and line breaks, marks that reorder the text around them, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def render(template: str, *, title: str, subtitle: str = "", **content: Any) -> str:
    """Return a page's HTML. `template`, in templates/, extends frame.html; every value is escaped."""
    page = _environment().get_template(template).render(title=title, subtitle=subtitle, **content)
    return printable(page)


def printable(text: str) -> str:
    """Return `text` with each character that cannot be shown as itself replaced by U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: object, most: int) -> str:
    """Return `text` in at most `most` characters."""
    whole = str(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("nucal.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
