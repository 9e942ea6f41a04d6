"""Finding each label's row in a pool that may have changed. A label gets its own row or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, islice, product
from typing import Any

from nucal.errors import InputError, listing
from nucal.labels.files import REMARKS, Entry, LabelFile, whole_number
from nucal.labels.keys import Cells, Found, Keys
from nucal.labels.picks import KEY, LABEL, ROW, read_yes_no
from nucal.labels.spreadsheets import Lookup, fits, fragility, says_nothing
from nucal.labels.values import CANNOT_LABEL, Answer, class_of, trimmed
from nucal.tables.notation import possible_marks, possible_orders
from nucal.tables.reading import read_table
from nucal.tables.table import Table, fold_name
from nucal.tables.writing import unescape
from nucal.wording import as_typed, first_few, plural

_FEW_ROWS = 50
_RARE = 0.01
_LIKE_LABELS = re.compile(r"(?<![a-z])(label|class|category|tag|answer|decision|verdict)(s|es)?(?![a-z])")

_MOST_TRIES = 12  # Each may cost a pass over the pool.
_MOST_RENAMINGS = 8
_TRIAL_ROWS = 100
# Earlier releases took some first lines for a header, and split some files at the wrong mark.
_EARLIER_READINGS: list[dict[str, Any]] = [{"header": True}, *({"separator": mark} for mark in ",; \x1f")]


class Evidence:
    def __init__(self, pool: Table, unkeyed: Collection[str]) -> None:
        self.pool, self.unkeyed = pool, unkeyed
        self._lookup = cache(lambda name: Lookup(pool.column(name)))  # A pass over the pool, only in doubt.
        self._cells: dict[int, dict[str, str]] = {}

    def fitting(self, entry: Entry, rows: list[int], id: str) -> list[int]:
        """Return those of `rows` that have all the cells which `entry` shows beside its id."""
        return self._having(entry, self._telling(entry, id), set(rows))

    def check_keys(self, file: LabelFile, rows: Mapping[Entry, int]) -> list[str]:
        """A key outweighs cells that were typed over, but not cells that have come from other rows."""
        misfits = self._misfits(rows, None)
        for name in dict.fromkeys(name for names in misfits.values() for name in names):
            wrong = [entry for entry in misfits if name in misfits[entry]]
            originals = Lookup(self._cells[rows[entry]][name] for entry in wrong)
            claimed: set[int] = set()
            for entry in wrong:
                claimed.add(min(originals.rows(entry.shown[name]) - claimed, default=-1))
            if len(claimed - {-1}) >= 0.8 * len(wrong):
                raise _parted(file, f"column {name!r} is not in the same order as {KEY}")
        images = self.pool.images and self.pool.images.name  # Its key follows a file that is renamed.
        misfits = {entry: names for entry, names in misfits.items() if names != [images]}
        unlike = [e for e, names in misfits.items() if 2 * len(names) >= len(self._telling(e, None))]
        for entry in unlike:
            rivals, is_whole = self._rivals(entry, misfits[entry], None)
            if is_whole and 0 < len(rivals) <= 1 + _RARE * len(self.pool):
                raise _parted(
                    file, f"{entry.place} has the key of row {rows[entry]} but the cells of row {rivals[0]}"
                )
        note = f"Matched by {KEY}, though their cells in {file.name} are not the pool's: {_named(unlike)}."
        return [note] * bool(unlike)

    def check_ids(self, file: LabelFile, rows: Mapping[Entry, int], guesses: Collection[Entry]) -> list[str]:
        """A row that differs from what was labelled was edited, unless another fits or nothing is alike."""
        misfits, displaced = self._misfits(rows, file.id), 0
        what = (
            f"column {file.id!r} seems to have been renumbered"
            if file.id in self.pool.columns
            else "the rows seem to have moved"
        )
        # A column that is the same on every line, such as the day of labelling, tells no rows apart.
        lines = [entry.shown for entry in file.entries]
        alike = {name for name in lines[0] if len(lines) > 2 and len({line[name] for line in lines}) == 1}
        for entry, names in misfits.items():
            if alike.issuperset(names):
                continue
            rivals, is_whole = self._rivals(entry, names, file.id)
            displaced += bool(rivals)
            # One digit in a user's own file may fit a row by chance.
            is_weighty = entry.key or sum(len(entry.shown[n]) for n in self._telling(entry, file.id)) > 2
            is_found = is_whole and len(rivals) == 1 and is_weighty
            if is_found or displaced > max(2, len(file.entries) / 2):
                cause = f"the cells that were labelled are in row {listing(rivals)}: {what}"
            elif self._is_stranger(entry, names, file.id, entry in guesses):
                cause = f"it differs from the labelled row in {listing(names)}: {what}, or the pool replaced"
            else:
                continue
            raise InputError(
                f"The {entry.where} now belongs to row {rows[entry]} of the pool, but {cause}. Restore the "
                "pool; or, if the ids are right, keep only the ids and labels in that file."
            )
        edited = [entry for entry in rows if entry.key or entry in misfits]
        return [f"Edited since {file.name} was written, and matched by id: {_named(edited)}."] * bool(edited)

    def passed_over(self, file: LabelFile, rows: Mapping[Entry, int], answers: list[Answer]) -> Iterator[str]:
        """Yield a warning for each column in which rows that have no label seem to have been given one."""
        labelled = {answer.row for answer in answers}
        classes = {class_of(answer.label.text) for answer in answers}
        typed: dict[str, dict[Entry, str]] = defaultdict(dict)
        for entry in filter(rows.__contains__, file.entries):
            own = self._cells.get(rows[entry], {})
            changed = {
                n: c
                for n, c in entry.shown.items()
                if n in own and not says_nothing(c) and not fits(c, own[n])
            }
            for name, cell in (dict(entry.asking.extras) | changed).items():
                if trimmed(cell) and name not in self.unkeyed:
                    typed[name][entry] = trimmed(cell)
        for name, cells in typed.items():
            missed = [entry for entry in cells if rows[entry] not in labelled]
            is_remark = REMARKS.fullmatch(fold_name(name))
            stands_in = len(missed) == len(cells) and name in file.spare and not is_remark
            are_classes = 2 * sum(class_of(cells[entry]) in classes for entry in missed) > len(missed)
            if missed and (stands_in or are_classes or _LIKE_LABELS.search(fold_name(name))):
                yield (
                    f"Column {name!r} of {file.name} is filled in for {plural(len(missed), 'row')} with no "
                    f"label ({_named(missed)}). If those are labels, move them to {LABEL}: they are not used."
                )

    def _telling(self, entry: Entry, id: str | None) -> list[str]:
        moot = {id, *self.unkeyed, *self.pool.vector_columns}
        return [name for name, cell in entry.shown.items() if name not in moot and not says_nothing(cell)]

    def _fetch(self, rows: Collection[int]) -> None:
        if new := sorted(set(rows) - self._cells.keys()):
            lines = (dict(zip(self.pool.columns, line, strict=True)) for line in self.pool.cells(new))
            self._cells.update(zip(new, lines, strict=True))

    def _misfits(self, rows: Mapping[Entry, int], id: str | None) -> dict[Entry, list[str]]:
        """Return the columns in which entries differ from their rows. The pool may have been resaved too."""
        showing = {entry: row for entry, row in rows.items() if entry.shown.keys() - {id}}
        self._fetch(showing.values())
        found = {}
        for entry, row in showing.items():
            own, shown = self._cells[row], entry.shown
            differ = [n for n in shown if not (fits(shown[n], own[n]) or fits(own[n], shown[n]))]
            if differ and (names := [name for name in self._telling(entry, id) if name in differ]):
                found[entry] = names
        return found

    def _having(self, entry: Entry, names: list[str], rows: set[int]) -> list[int]:
        """Return those of `rows` that have the entry's cells in these columns."""
        for name in names:
            if len(rows) > _FEW_ROWS:
                rows = rows & self._lookup(name).rows(entry.shown[name])
            else:
                self._fetch(rows)
                rows = {row for row in rows if fits(entry.shown[name], self._cells[row][name])}
        return sorted(rows)

    def _rivals(self, entry: Entry, misfits: list[str], id: str | None) -> tuple[list[int], bool]:
        """Return the rows that fit an entry better than its match, and whether they fit beyond doubt."""
        agreeing = [name for name in self._telling(entry, id) if name not in misfits]
        longest = max(misfits, key=lambda name: len(entry.shown[name]))
        alike = self._lookup(longest).rows(entry.shown[longest])
        mending = self._having(entry, misfits, alike)
        if whole := self._having(entry, agreeing, set(mending)):
            return whole, True
        # Some cells may agree with the match for no good reason, as a column of row numbers does.
        if len(mending) == 1 and len(misfits) > 1:
            contrary = sum(not self._having(entry, [name], {*mending}) for name in agreeing)
            return mending, contrary < len(misfits)
        is_telling = len(entry.shown[longest]) > sum(len(entry.shown[name]) for name in agreeing)
        better = list(alike) if is_telling else self._having(entry, agreeing, alike)
        return better if len(better) == 1 else [], False

    def _is_stranger(self, entry: Entry, misfits: list[str], id: str | None, is_guess: bool) -> bool:
        """Tell whether the cells that agree could do so by chance, and most differ or the id is a guess."""
        agreeing = [name for name in self._telling(entry, id) if name not in misfits]
        if not is_guess and len(misfits) <= max(len(agreeing), 2):
            return False
        return all(len(self._lookup(n).rows(entry.shown[n])) > 1 + _RARE * len(self.pool) for n in agreeing)


def _named(entries: list[Entry]) -> str:
    return first_few(entry.place for entry in entries)


def _parted(file: LabelFile, sign: str) -> InputError:
    return InputError(
        f"In {file.name}, {sign}, as happens when only some columns are sorted. Its labels could land on the "
        f"wrong rows. Undo that; or, if the labels are still beside the right ids, delete {KEY} and {ROW} "
        "and match with --id."
    )


class ReadOtherwiseError(InputError):
    """Picks fit the pool only if it is read with the options `reading`."""

    reading: dict[str, Any]


def key_forms(pool: Table, file: LabelFile, unkeyed: Collection[str], ignored: Collection[str]) -> list[Keys]:
    """Return the ways in which a file's keys may have been made, if columns or flags have changed since.

    These are only guesses at where to look, the likeliest first: a row is found only if its hash is its key.
    """
    if not (entries := [entry for entry in file.entries if entry.key]):
        return []
    added = [name for name in pool.columns if name not in (*entries[0].shown, *pool.vector_columns)]
    omissions = islice(dict.fromkeys(_omissions(entries, set(added), unkeyed, ignored)), _MOST_TRIES)
    new_names = [name for name in added if name not in unkeyed]
    renamings = list(islice(_renamings(pool, new_names, file.spare, unkeyed), _MOST_RENAMINGS))
    forms = [*(Keys(pool, without) for without in omissions), *renamings]
    if file.respelt:  # Either the pool's names were tidied, or the file's.
        forms += [replace(f, former_names=f.former_names + file.respelt) for f in (forms[0], *renamings)]
    if pool.images:
        forms.append(replace(forms[0], by_path=True))
    reread = _read_the_other_way(pool, entries[:_TRIAL_ROWS], forms[0])
    return [replace(form, reread=reread) for form in forms]


def shown_cells(entries: list[Entry]) -> Cells:
    return {name: [unescape(entry.shown[name]) for entry in entries] for name in entries[0].shown}


def _omissions(
    entries: list[Entry], added: set[str], unkeyed: Collection[str], ignored: Collection[str]
) -> Iterator[frozenset[str]]:
    """Yield the sets of columns that the keys may have been made without.

    Blank cells add nothing to a key, so a column that was added or filled in since is such a column.
    """
    shown = entries[0].shown
    filled_in = [name for name in ignored if any(not entry.shown.get(name, "").strip() for entry in entries)]
    candidates = [name for name in shown if all(read_yes_no(entry.shown[name]) for entry in entries)]
    changing = {name for name in unkeyed if name not in candidates}
    extras = [set(), added if shown else set(), set(filled_in), *({name} for name in filled_in)]
    yield frozenset(unkeyed)
    yield frozenset()
    for extra in [*extras, added.union(filled_in) if shown else set(), set(ignored)]:
        yield frozenset(changing | extra)
        yield from (frozenset({*changing, *extra, name}) for name in candidates)


def _renamings(pool: Table, added: list[str], spare: list[str], unkeyed: Collection[str]) -> Iterator[Keys]:
    """Pair the pool's new names with the file's old ones, in order. A new name left over is a new column."""
    for count in range(min(len(added), len(spare)), 0, -1):
        for new in combinations(added, count):
            without = frozenset({*unkeyed, *added}.difference(new))
            for old in combinations(spare, count):
                yield Keys(pool, without, tuple(zip(new, old, strict=True)))


def _read_the_other_way(pool: Table, entries: list[Entry], form: Keys) -> frozenset[str]:
    """Tell, by the file's own cells and keys, in which columns 01/02/2024 or 1.234 has changed its meaning.

    A column that is no feature may be in doubt when picks are written, until new rows or a flag settle it.
    """
    shown = shown_cells(entries)
    dates = [name for name, texts in shown.items() if "both" in map(possible_orders, texts)]
    numbers = [name for name, texts in shown.items() if ".," in map(possible_marks, texts)]
    if not (dates or numbers):
        return frozenset()
    singles = ([name] for name in dates + numbers)
    guesses = dict.fromkeys(map(frozenset, chain([[], dates, numbers, dates + numbers], singles)))
    wanted, scores = {entry.key for entry in entries}, {}
    for guess in islice(guesses, _MOST_TRIES):
        scores[guess] = len(wanted.intersection(replace(form, reread=guess).of_cells(shown)))
        if scores[guess] == len(wanted):
            break
    return max(scores, key=scores.__getitem__)


def match_by_id(
    evidence: Evidence, file: LabelFile, entries: list[Entry]
) -> tuple[dict[Entry, int], list[str]]:
    """Return the row of each entry whose id is in the pool, and notes. The id `ROW` is the position."""
    pool, id = evidence.pool, file.id
    if id is None or id not in pool.columns:
        positions = {entry: whole_number(entry.id) for entry in entries}
        found = {entry: row for entry, row in positions.items() if row is not None and row < len(pool)}
        return found, evidence.check_ids(file, found, ())
    ids = [cell.strip() for cell in pool.column(id)]
    exact, lookup = _rows_by_key(enumerate(ids)), Lookup(ids, of_ids=True)
    # A file in which 007 has its zeros can be trusted to mean 7 by 7.
    spared = {fragility(entry.id) for entry in file.entries if entry.id in exact} - {""}
    found, guessed = {}, {}
    for entry in entries:
        same = exact.get(entry.id) or exact.get(unescape(entry.id), [])
        rows = same if same and fragility(entry.id) else sorted(lookup.rows(entry.id).union(same))
        if not rows:
            continue
        chosen = rows
        if len(rows) > 1:
            fitting = evidence.fitting(entry, rows, id)
            trusted = [row for row in rows if row in same or fragility(ids[row]) not in spared]
            chosen = fitting if len(fitting) == 1 else [r for r in trusted if r in (fitting or rows)]
        if len(chosen) != 1 or (len(rows) > 1 and chosen not in (same, fitting)):
            raise InputError(
                f"The {entry.where} fits {len(rows):,} rows of the pool: rows {listing(rows)} (counting "
                f"from 0), with {listing(dict.fromkeys(ids[row] for row in rows))} in column {id!r}. "
                + (
                    "Give each row an id of its own, or name another column with --id."
                    if rows == same
                    else "A spreadsheet may have changed it, and the file's other cells do not single out a "
                    "row. Put the ids back, as text, or add the rows' own cells as the pool has them."
                )
            )
        found[entry] = chosen[0]
        if rows != same or len(rows) > 1:
            guessed[entry] = f"{entry.id!r} as {ids[chosen[0]]!r} (row {chosen[0]})"
    note = f"Some ids in {file.name} are respelt, or fit several rows. Took {first_few(guessed.values(), 3)}."
    # Zeros that pad every id to one width can be put back without doubt.
    is_padded = len(set(map(len, ids))) == 1 and all(cell.isdigit() and len(cell) < 16 for cell in ids)
    guesses = {entry for entry in guessed if not (is_padded and entry.id.isdigit())}
    return found, [note] * bool(guessed) + evidence.check_ids(file, found, guesses)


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
        if renumbered := _by_other_cells(evidence, file, found, ignored, taken):
            column, more = renumbered
            evidence.unkeyed, found = [*evidence.unkeyed, column], more
            notes.append(f"Column {column!r} has changed, so the rows of {file.name} were found without it.")
        notes += [*evidence.check_keys(file, found), *_moves(file, found)]
        if file.id is not None and (left := [e for e in file.entries if e.id and e not in found]):
            try:
                by_id, remarks = match_by_id(evidence, file, left)
            except InputError as misfit:
                raise _renumbered(evidence, file, found) or misfit from None
            notes += remarks
            found |= by_id
        gone = [entry for entry in file.entries if entry not in found]
        lost = [e for e in gone if any(label.text != CANNOT_LABEL for label in e.labels.values())]
        if (lost or (gone and not found)) and not file.is_unseen:
            error = _read_otherwise(evidence, file, ignored) or _renumbered(evidence, file, found)
            raise error or _rows_gone(pool, file, lost or gone, not found)
        if gone:
            state = "Kept" if file.is_unseen else "Unlabelled"
            notes.append(
                f"{state} in {file.name}, and no longer in the pool: {first_few(e.place for e in gone)}."
            )
        rows |= found
    return rows, notes


def _read_otherwise(evidence: Evidence, file: LabelFile, ignored: Collection[str]) -> InputError | None:
    pool: Any = evidence.pool
    keyed = sum(bool(entry.key) for entry in file.entries)
    if not (keyed and pool.columns and pool.path and pool.path.is_file()):
        return None
    for reading in _EARLIER_READINGS if file.spare else _EARLIER_READINGS[:1]:
        with suppress(InputError):
            other = read_table(pool.path, replace(pool.options, **reading))
            if len(match_by_key(other, [file], evidence.unkeyed, ignored, set())) == keyed:
                error = ReadOtherwiseError(
                    f"The picks in {file.name} were made while {pool.name} was read with "
                    f"{as_typed(reading)}, so it is read that way again, as {plural(len(other), 'row')}."
                )
                error.reading = reading
                return error
    return None


def _by_other_cells(
    evidence: Evidence, file: LabelFile, found: Collection[Entry], columns: Iterable[str], taken: set[int]
) -> tuple[str, dict[Entry, int]] | None:
    """If most keys are lost because one of `columns` was renumbered, find every row by its other cells.

    A line's key vouches for the cells that it shows, and those are then hashed without that column.
    """
    pool, entries = evidence.pool, [entry for entry in file.entries if entry.key]
    if 2 * len(found) >= len(entries) or not (shown := shown_cells(entries)):
        return None
    if Keys(pool, frozenset(evidence.unkeyed)).of_cells(shown) != [e.key for e in entries]:
        return None
    like_ids = {name for name, own in shown.items() if len(set(own) - {""}) == len(own)}
    for column in islice(filter(like_ids.difference(evidence.unkeyed).__contains__, columns), _MOST_TRIES):
        keys = Keys(pool, frozenset([*evidence.unkeyed, column]))
        wanted = keys.of_cells(shown)
        rows = _rows_by_key(keys.search(set(wanted)))
        # Rows that have little but that column to tell them apart cannot be found without it.
        if rows.keys() == set(wanted) and 2 * sum(len(rows[key]) == 1 for key in wanted) > len(wanted):
            copies = {entry: rows[key] for entry, key in zip(entries, wanted, strict=True)}
            return column, _share_out([file], copies, taken)
    return None


def _renumbered(evidence: Evidence, file: LabelFile, found: Collection[Entry]) -> InputError | None:
    columns = sorted(evidence.pool.columns, key=lambda name: name != file.id and "id" not in name.lower())
    if not (renumbered := _by_other_cells(evidence, file, found, columns, set())):
        return None
    return InputError(
        f"The rows of {file.name} are in the pool, but column {renumbered[0]!r} has changed in them, as when "
        f"ids are renumbered. To find them by their other cells, add {as_typed({'ignore': renumbered[0]})}."
    )


def match_by_key(
    pool: Table, files: list[LabelFile], unkeyed: Collection[str], ignored: Collection[str], taken: set[int]
) -> dict[Entry, int]:
    """Return the row of each entry whose key is in the pool.

    `unkeyed` are the columns that keys leave out in this run, and `taken` rows that have a label already.
    """
    copies: dict[Entry, list[int]] = {}
    wanted = {entry.key for file in files for entry in file.entries}
    searched: dict[Keys, list[Found]] = {}  # Serves every file.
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
                searched[form] = form.search(wanted)
            found = form.search(wanted, shown_cells(left)) if by_cells else searched[form]
            rows_of = _rows_by_key(found)
            copies |= {entry: rows_of[entry.key] for entry in left if entry.key in rows_of}
            left = [entry for entry in left if entry not in copies]
    return _share_out(files, copies, taken)


def _still_in_place(pool: Table, entries: list[Entry], form: Keys) -> dict[Entry, list[int]]:
    spots = {e: e.position for e in entries if e.position is not None and e.position < len(pool)}
    found = form.of(list(spots.values())) if spots else []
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
            place = -unplaced[entry.key] if entry.position is None else entry.position
            claims[entry.key, place].append(entry)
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


def _rows_gone(pool: Table, file: LabelFile, gone: list[Entry], none_found: bool) -> InputError:
    if file.id is not None and all(entry.id for entry in gone):
        cause = f"Column {file.id!r} of the pool has no such id. Correct the ids, or delete those lines."
    elif (paths := pool.image_paths) and all(entry.shown.get(paths) for entry in gone):
        names, present = [entry.shown[paths] for entry in gone], set(pool.column(paths))
        cause = f"Their photos were edited or deleted: {listing(names)}. Restore them, or delete those lines."
        if not present.isdisjoint(names):
            cause += f" To follow edited photos by name, add {as_typed({'id': paths})}."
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
        f"{first_few(entry.place for entry in gone)}. {cause}"
    )
