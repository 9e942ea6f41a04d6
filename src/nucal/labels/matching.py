"""Finding each label's row in a pool that may have changed. A label gets its own row or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from itertools import product

from nucal.errors import InputError, listing
from nucal.labels.files import Entry, LabelFile, whole_number
from nucal.labels.key_forms import key_forms, shown_cells
from nucal.labels.keys import Found, KeyForm, keys_in
from nucal.labels.picks import KEY, ROW
from nucal.tables.export import unescape
from nucal.tables.table import Table

_PADDED = re.compile(r"0*([0-9]+?)(?:[.,]0{1,2})?")


def match_by_key(
    pool: Table, files: list[LabelFile], unkeyed: Collection[str], ignored: Collection[str], taken: set[int]
) -> dict[Entry, int]:
    """Return the row of each entry whose key is in the pool.

    `unkeyed` are the columns that keys leave out in this run, and `taken` rows that have a label already.
    """
    copies: dict[Entry, list[int]] = {}
    wanted = {entry.key for file in files for entry in file.entries}
    searched: dict[KeyForm, list[Found]] = {}  # Serves every file.
    for file in files:
        left = [entry for entry in file.entries if entry.key]
        forms = key_forms(pool, file, unkeyed, ignored)
        for form in forms:  # Most pools have not moved, and then no pass over them is needed.
            copies |= _still_in_place(pool, left, form)
            left = [entry for entry in left if entry not in copies]
        for by_cells, form in product((True, False), forms):
            if not left or (by_cells and (form in searched or not left[0].shown)):
                continue
            if not by_cells and form not in searched:
                searched[form] = keys_in(pool, form).search(wanted)
            found = keys_in(pool, form).search(wanted, shown_cells(left)) if by_cells else searched[form]
            rows_of = _rows_by_key(found)
            copies |= {entry: rows_of[entry.key] for entry in left if entry.key in rows_of}
            left = [entry for entry in left if entry not in copies]
    rows = _share_out(files, copies, taken)
    for file in files:
        _refuse_partial_sort(pool, file, rows)
    return rows


def _still_in_place(pool: Table, entries: list[Entry], form: KeyForm) -> dict[Entry, list[int]]:
    places = {e: e.position for e in entries if e.position is not None and e.position < len(pool)}
    found = keys_in(pool, form).of(list(places.values())) if places else []
    return {entry: [row] for (entry, row), key in zip(places.items(), found, strict=True) if key == entry.key}


def _rows_by_key(found: Iterable[Found]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, key in found:
        rows[key].append(row)
    return rows


def _share_out(files: list[LabelFile], copies: dict[Entry, list[int]], taken: set[int]) -> dict[Entry, int]:
    """Give entries that were different copies of one row different copies again, while there are any."""
    claims: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for file in files:
        unplaced: Counter[str] = Counter()
        for entry in filter(copies.__contains__, file.entries):
            unplaced[entry.key] += entry.position is None
            claims[entry.key, -unplaced[entry.key] if entry.position is None else entry.position].append(
                entry
            )
    taken = taken | {rows[0] for rows in copies.values() if len(rows) == 1}
    found: dict[Entry, int] = {}
    for _, entries in sorted(claims.items()):
        rows = copies[entries[0]]
        row = next((row for row in rows if row not in taken), rows[0])
        taken.add(row)
        found |= dict.fromkeys(entries, row)
    return found


def _refuse_partial_sort(pool: Table, file: LabelFile, rows: dict[Entry, int]) -> None:
    """Sorting only some columns of a sheet parts labels from their keys. The row's own cells give it away."""
    entries = [entry for entry in file.entries if entry in rows]
    if not entries:
        return
    columns = dict(zip(pool.columns, zip(*pool.cells([rows[e] for e in entries]), strict=True), strict=True))
    for name in entries[0].shown:
        in_file = [_as_compared(entry.shown[name]) for entry in entries]
        in_pool = list(map(_as_compared, columns[name]))
        if in_file != in_pool and sorted(in_file) == sorted(in_pool):
            raise InputError(
                f"In {file.name}, column {name!r} is not in the same order as {KEY}, as happens when only "
                "some columns are sorted. Its labels could land on the wrong rows. Undo that sort; or, if "
                f"the labels are still beside the right ids, delete {KEY} and {ROW} and match with --id."
            )


def match_by_id(pool: Table, id: str, entries: list[Entry]) -> dict[Entry, int]:
    """Return the row of each entry whose id is in the pool. The id `ROW` stands for the position."""
    if id not in pool.columns:
        positions = {entry: whole_number(entry.id) for entry in entries}
        return {entry: row for entry, row in positions.items() if row is not None and row < len(pool)}
    ids = [cell.strip() for cell in pool.column(id)]
    exact, unpadded = _rows_by(ids), _rows_by(map(_unpadded, ids))
    # A spreadsheet turns 007 into 7. Only if it has not can 7 be trusted to mean 7, where the pool has both.
    zeros_kept = any(re.match("0[0-9]", entry.id) for entry in entries)
    found = {}
    for entry in entries:
        rows = exact.get(entry.id) or exact.get(unescape(entry.id))
        if not (rows and (zeros_kept or not entry.id.isdigit())):
            rows = unpadded.get(_unpadded(entry.id), [])
        if len(rows) > 1:
            raise InputError(
                f"The {entry.where} fits {len(rows):,} rows of the pool: rows {listing(rows)} (counting "
                f"from 0), with {listing(dict.fromkeys(ids[row] for row in rows))} in column {id!r}. "
                "Give each row an id of its own, or name another column with --id."
            )
        if rows:
            found[entry] = rows[0]
    _refuse_renumbering(pool, id, {entry: row for entry, row in found.items() if entry.key})
    return found


def _refuse_renumbering(pool: Table, id: str, edited: dict[Entry, int]) -> None:
    """A row that seems edited is not, if its old cells are still in the pool under one other id."""
    names = [name for name in next(iter(edited)).shown if name != id] if edited else []
    if not names:
        return
    holders = _rows_by(zip(*(map(_as_compared, pool.column(name)) for name in names), strict=True))
    for entry, row in edited.items():
        rows = holders.get(tuple(_as_compared(entry.shown[name]) for name in names), [])
        if len(rows) == 1 and rows != [row]:
            raise InputError(
                f"The {entry.where} now belongs to row {row} of the pool, but the cells that were labelled "
                f"are in row {rows[0]}: column {id!r} seems to have been renumbered. Restore the ids; or, "
                f"if they are right, delete {KEY} from that file to match by id alone."
            )


def _as_compared(cell: str) -> str:
    return unescape(cell).strip()


def _rows_by(values: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    rows = defaultdict(list)
    for row, value in enumerate(values):
        rows[value].append(row)
    return rows


def _unpadded(cell: str) -> str:
    return found[1] if (found := _PADDED.fullmatch(cell)) else cell
