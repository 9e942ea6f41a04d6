"""Finding each label's row in a pool that may have changed. A label gets its own row or none."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import product

from nucal.errors import InputError, listing
from nucal.labels.evidence import Evidence
from nucal.labels.files import Entry, LabelFile
from nucal.labels.ids import match_by_id
from nucal.labels.key_forms import key_forms, shown_cells
from nucal.labels.keys import Found, KeyForm, keys_in
from nucal.labels.picks import KEY, ROW
from nucal.labels.slips import places
from nucal.labels.values import CANNOT_LABEL
from nucal.tables.table import Table


def match(
    evidence: Evidence, files: list[LabelFile], ignored: Collection[str], taken: set[int]
) -> tuple[dict[Entry, int], list[str]]:
    """Return each entry's row, by key or else by id, and notes. Stop unless each label's row is sure."""
    pool = evidence.pool
    by_key = match_by_key(pool, files, evidence.unkeyed, ignored, taken)
    rows: dict[Entry, int] = {}
    notes = []
    for file in files:
        found = {entry: by_key[entry] for entry in file.entries if entry in by_key}
        notes += [*evidence.check_keys(file, found), *_moves(file, found)]
        if file.id is not None and (left := [e for e in file.entries if e.id and e not in found]):
            by_id, remarks = match_by_id(evidence, file, left)
            notes += remarks
            found |= by_id
        gone = [entry for entry in file.entries if entry not in found]
        lost = [e for e in gone if any(label.text != CANNOT_LABEL for label in e.labels.values())]
        if lost or (gone and not found):
            raise _rows_gone(pool, file, lost or gone, file.id, not found)
        if gone:
            notes.append(
                f"Unlabelled in {file.name}, and no longer in the pool: {places(e.place for e in gone)}."
            )
        rows |= found
    return rows, notes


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
    return _share_out(files, copies, taken)


def _still_in_place(pool: Table, entries: list[Entry], form: KeyForm) -> dict[Entry, list[int]]:
    spots = {e: e.position for e in entries if e.position is not None and e.position < len(pool)}
    found = keys_in(pool, form).of(list(spots.values())) if spots else []
    return {entry: [row] for (entry, row), key in zip(spots.items(), found, strict=True) if key == entry.key}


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


def _moves(file: LabelFile, rows: dict[Entry, int]) -> list[str]:
    moved = [(e.position, rows[e]) for e in file.entries if e in rows and e.position not in (None, rows[e])]
    if not moved:
        return []
    note = f"Rows of {file.name} have moved in the pool, and {KEY} found {len(moved):,} again."
    if {old for old, _ in moved} == {new for _, new in moved}:
        note += (
            " They have only traded places with each other. Unless you moved them, some of that file's "
            "columns were sorted without the rest, and its labels are beside the wrong keys: undo that sort."
        )
    return [note]


def _rows_gone(
    pool: Table, file: LabelFile, gone: list[Entry], id: str | None, none_found: bool
) -> InputError:
    if id is not None and all(entry.id for entry in gone):
        cause = f"Column {id!r} of the pool has no such id. Correct the ids, or delete those lines."
    elif not pool.columns:
        cause = (
            "They were removed or changed, if only to another precision, or this is another pool. Restore "
            f"them; or, if the rows are the same and have not moved, match by position with --id {ROW}."
        )
    elif file.spare and none_found:
        cause = (
            f"The pool has no column {listing(file.spare)}. If it had, put that back, or name a column of "
            "ids with --id. Otherwise, check that this is the same pool."
        )
    else:
        cause = (
            "They were removed or edited, or this is another pool. Restore them, or delete those lines. "
            "To follow edited rows, name a column of ids with --id; if a column was added or filled in, "
            "name it with --ignore."
        )
    return InputError(
        f"{len(gone):,} of the {len(file.entries):,} rows of {file.name} are gone from the pool: "
        f"{places(entry.place for entry in gone)}. {cause}"
    )
