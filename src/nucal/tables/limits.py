"""The limits on what is read. They are far above real use, and stop a broken file early."""

from nucal.messages import InputError

MAX_COLUMNS = 100_000
MAX_CELL_BYTES = 10_000_000
MAX_SHEET_CELLS = 50_000_000
# Streams are unpacked to disk; workbooks and .npz files into memory.
MAX_STREAM_BYTES = 100 * 10**9
MAX_WORKBOOK_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 16 * 10**9
MAX_PACKING_RATIO = 400
ANY_RATIO_BYTES = 200 * 10**6
_AS_PARQUET = "Save it as Parquet or .npy, with a row for each sample."


def empty(name: str) -> InputError:
    return InputError(f"{name} is empty: it has 0 rows of data. Give it at least one row.")


def check_columns(name: str, count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Save so wide a table of numbers as .npy or as a sparse .npz."
        )


def check_sheet(name: str, rows: int, columns: int, cure: str = _AS_PARQUET) -> None:
    """Refuse a table that is too large to be built in memory."""
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name} spans {rows:,} rows by {columns:,} columns, past the limit of {MAX_SHEET_CELLS:,} cells "
            f"for such a file. {cure}"
        )


def cell_too_long(name: str, where: str) -> InputError:
    return InputError(
        f"{name} has a cell or line over the limit of {MAX_CELL_BYTES / 1e6:g} MB, {where}. "
        "Shorten it, or look there for a quote that is never closed; --no-quotes reads quotes as text."
    )


def check_unpacked(name: str, packed: int, unpacked: int, most: int) -> None:
    """Refuse `packed` bytes that unpack to more than `most`, or to implausibly many."""
    if unpacked > most:
        raise InputError(
            f"{name} unpacks to over the limit of {most / 1e9:g} GB. Save it as Parquet, .npy or plain CSV."
        )
    if unpacked > max(ANY_RATIO_BYTES, MAX_PACKING_RATIO * packed):
        raise InputError(
            f"{name} unpacks to over {unpacked / 1e6:,.0f} MB, past the limit of {MAX_PACKING_RATIO} times "
            "its packed size. If that is right, save it without compression."
        )
