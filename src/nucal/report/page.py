"""What a page is made from, its frame, which needs no network and can run no script, and its tables."""

import base64
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from nucal.arrays import Indices
from nucal.features.encoded import Encoded
from nucal.features.priors import Priors
from nucal.labels.keys import Keys
from nucal.labels.labels import Labels
from nucal.labels.picks import answer_columns, picks_columns
from nucal.messages import InputError
from nucal.tables.table import Table, thumbnail
from nucal.tables.writing import Columns

_MOST_ROWS = 1000
_MOST_COLUMNS = 24
_MOST_CHARACTERS = 400
_MOST_THUMBNAILS = 200
_THUMBNAIL_PIXELS = 96
# Control characters but tab and line breaks, marks that reorder the text around them, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

Tile = tuple[str, str]  # A figure, and what it means.


@dataclass(frozen=True, eq=False)
class Origin:
    """A campaign passes this to a result's `_page`, and to its `_columns` if it has those."""

    table: Table
    labels: Labels
    other: Table | None  # The target, or the rows that were predicted in the pool's place.
    priors: Priors | None
    seed: int
    id: str | None
    keys: Keys
    encode: Callable[[], Encoded]  # Put off, since a search's page needs no features, and those may be slow.

    @property
    def encoded(self) -> Encoded:
        return self.encode()

    @property
    def source(self) -> str:
        return self.table.path.name if self.table.path else ""

    def picks(self, rows: list[int]) -> Columns:
        return picks_columns(self.keys, self.labels, rows, self.id)

    def answers(self, rows: Mapping[str, Iterable[int]] | None = None) -> Columns:
        """Return a line for each of some labellers' rows, or by default for every answer that was given."""
        said = self.labels
        if rows is None:
            pairs = [(row, who) for who in said.labellers for row in said.answers]
            pairs = [pair for pair in pairs if said.answer(*pair) is not None]
        else:
            pairs = [(int(row), who) for who in rows for row in rows[who]]
        return answer_columns(self.keys, said, pairs, self.id)


@dataclass(frozen=True)
class Picture:
    """A figure that is ready for the `figure` macro of parts.html."""

    source: str  # A data: address.
    caption: str


@dataclass(frozen=True)
class Section:
    heading: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    is_minor: bool = False  # Whether it is part of the section before.
    pictures: Sequence[Picture] = ()


def page(
    title: str,
    source: str,
    tiles: list[Tile],
    pictures: list[Picture],
    sections: Sequence[Section],
    warnings: Sequence[str] = (),
) -> str:
    """Return a page in the usual layout. Empty sections are left out."""
    filled = [section for section in sections if section.sentences or section.rows or section.pictures]
    content = {"tiles": tiles, "warnings": warnings, "pictures": pictures, "sections": filled}
    return render("pool.html", title=title, subtitle=source, **content)


def render(template: str, *, title: str, subtitle: str = "", **content: Any) -> str:
    """Return a page's HTML. `template`, in templates/, extends frame.html; every value is escaped."""
    from jinja2 import Environment, PackageLoader, StrictUndefined  # It is slow to load.

    settings: dict[str, Any] = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    environment = Environment(loader=PackageLoader("nucal.report"), autoescape=True, **settings)
    return printable(environment.get_template(template).render(title=title, subtitle=subtitle, **content))


def printable(text: str) -> str:
    """Return `text` with each character that cannot be shown as itself replaced by U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", text)


def shortened(text: object, most: int) -> str:
    """Return `text` in at most `most` characters."""
    whole = str(text)
    return whole if len(whole) <= most else whole[: most - 1] + "…"


def cut_short(most: int, count: int, what: str) -> list[str]:
    """Return the sentence that goes with a list, if that leaves some out."""
    return [f"The first {most:,} of {count:,} {what}."] if count > most else []


def listed_rows(
    heading: str, rows: Indices, table: Table | None, extra: Mapping[str, Any], *about: str
) -> Section:
    """List pool rows with `extra` columns and their own cells."""
    if not len(rows):
        return Section(heading)
    listed, names = rows[:_MOST_ROWS], table.columns if table is not None else ()
    own = table.cells(listed) if table is not None and names else [[]] * len(listed)
    cut = cut_short(_MOST_ROWS, len(rows), "rows are listed")
    cut += cut_short(_MOST_COLUMNS, len(names), "columns are shown")
    body: list[list[object]] = [
        [shortened(cell, _MOST_CHARACTERS) for cell in (row, *others, *cells[:_MOST_COLUMNS])]
        for row, cells, *others in zip(listed.tolist(), own, *extra.values(), strict=False)
    ]
    header = [shortened(name, 60) for name in ("Row (from 0)", *extra, *names[:_MOST_COLUMNS])]
    if table is not None and table.images:
        pictures = [_thumbnail(table, row) for row in listed[:_MOST_THUMBNAILS].tolist()]
        header = ["Image", *header]
        body = [[image, *cells] for image, cells in zip_longest(pictures, body, fillvalue="")]
    return Section(heading, [*about, *cut], header, body)


def _thumbnail(table: Table, row: int) -> Picture | str:
    try:
        content = base64.b64encode(thumbnail(table, row, _THUMBNAIL_PIXELS)).decode()
    except InputError:
        return "cannot be read"
    return Picture(source=f"data:image/jpeg;base64,{content}", caption=f"The image of row {row}")


def as_cells(values: Any, digits: str = "5g") -> list[str]:
    return [f"{value:.{digits}}" if isinstance(value, float) else str(value) for value in values.tolist()]
