"""Text files in any usual encoding, as UTF-8."""

import codecs
import re
from collections import deque
from collections.abc import Iterator

from nucal.messages import InputError
from nucal.tables.formats.source import Source

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_HEAD_BYTES = 2**16
_CURE = "Name its encoding, such as --encoding cp1251 or --encoding shift_jis, or save it as UTF-8."


class _UndecodableError(InputError):
    offset: int


def as_utf8(source: Source, encoding: str | None) -> tuple[Source, list[str]]:
    """Return the source in UTF-8, and a note if its encoding had to be guessed."""
    head = source.read(0, _HEAD_BYTES)
    encoding = encoding or _wide_encoding(head)
    if encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        return _converted(source, encoding), []
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > 2 + len(head) / 20 or not head.strip(b"\0"):
        raise InputError(f"{source.name} is not text. Give CSV, Parquet, JSON Lines, xlsx, .npy or .npz.")
    try:
        deque(_decoded(source, "utf-8"), maxlen=0)
    except _UndecodableError as error:
        if encoding or not _is_western(source.read(max(error.offset - _HEAD_BYTES, 0), 2 * _HEAD_BYTES)):
            raise
        note = f"{source.name} is not UTF-8, and was read as Windows-1252. If that is wrong, use --encoding."
        return _converted(source, "cp1252"), [note]
    return source, []


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 + 4 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _is_western(data: bytes) -> bool:
    """Western text has its accents one or two at a time, and these are seldom valid UTF-8."""
    runs = re.findall(rb"[\x80-\xff]+", data)
    valid = sum(run.decode(errors="ignore").encode() == run for run in runs)
    return 10 * valid <= len(runs) and 10 * sum(len(run) > 3 for run in runs) <= len(runs)


def _converted(source: Source, encoding: str) -> Source:
    return source.rewritten(text.encode(errors="backslashreplace") for text in _decoded(source, encoding))


def _decoded(source: Source, encoding: str) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder(encoding)()
    offset = 0
    try:
        for piece in source.pieces():
            yield decoder.decode(piece)
            offset += len(piece)
        yield decoder.decode(b"", final=True)
    except UnicodeError as cause:
        offset += getattr(cause, "start", 0)
        error = _UndecodableError(
            f"Line {source.line_at(offset):,} of {source.name} is not {encoding}. {_CURE}"
        )
        error.offset = offset
        raise error from cause
