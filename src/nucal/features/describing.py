"""What became of each column, in lines for a terminal or a log."""

from collections import defaultdict

from nucal.features.encoded import Encoded
from nucal.wording import plural

_MOST_LINES = 15
_MOST_NAMES = 40


def column_lines(encoded: Encoded) -> list[str]:
    """Give each column a line; or if they are many, each treatment."""
    (rows, width), columns, source = encoded.pool.shape, encoded.columns, encoded.table.name
    if not columns:
        return [f"{source}: {rows:,} rows of {width:,} numbers, used as they are."]
    heading = f"{source}: {rows:,} rows; {plural(len(columns), 'column')}, as {plural(width, 'feature')}."
    names = [" ".join(column.name.split()) for column in columns]
    ways = [f"{c.treatment} ({c.detail})" if c.detail else c.treatment for c in columns]
    if len(columns) <= _MOST_LINES:
        widest = min(max(map(len, names)), 30)
        return [heading, *(f"  {name:{widest}}  {way}" for name, way in zip(names, ways, strict=True))]
    if len(set(ways)) > 2 * _MOST_LINES:
        ways = [column.treatment for column in columns]
    alike = defaultdict(list)
    for name, way in zip(names, ways, strict=True):
        alike[way].append(name)
    return [heading, *(f"  {way}: {_some(group)}" for way, group in alike.items())]


def _some(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    return f"{', '.join(names[:5])}, ..., {names[-1]} ({len(names):,} columns)"
