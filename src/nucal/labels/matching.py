"""Finding each label's row in a pool that may have changed. A label gets its own row or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, islice, product
from typing import Any, TypeAlias

from nucal.labels.files import REMARKS, Entry, LabelFile, whole_number
from nucal.labels.keys import Cells, Found, Keys
from nucal.labels.picks import KEY, LABEL, ROW, read_yes_no
from nucal.labels.reading import Reading
from nucal.labels.spreadsheets import Lookup, fits, fragility, says_nothing
from nucal.labels.values import CANNOT_LABEL, Answer, class_of, trimmed
from nucal.messages import InputError, as_typed, first_few, listing, plural
from nucal.tables.notation import possible_marks, possible_orders
from nucal.tables.reading import read_table
from nucal.tables.table import Table, fold_name
from nucal.tables.writing import unescape

Matches: TypeAlias = dict[Entry, int]  # The row of each.

_FEW_ROWS = 50
_RARE = 0.01
_LIKE_LABELS = re.compile(r"(?<![a-z])(label|class|category|tag|answer|decision|verdict)(s|es)?(?![a-z])")
_MOST_TRIES = 12  # Each may cost a pass over the pool.
_MOST_RENAMINGS = 8
_TRIAL_ROWS = 100
# Earlier releases took some first lines for a header, and split some files at the wrong mark.
_EARLIER_READINGS: list[dict[str, Any]] = [{"header": True}, *({"separator": mark} for mark in ",; \x1f")]


class ReadOtherwiseError(InputError):
    """Picks fit the pool only if it is read with the options `reading`."""

    reading: dict[str, Any]


class Matcher:
    """Finds rows by key or else by id, and checks each against the cells that the file shows of it.

    `taken` are the rows that have a label already. What the user should know is added to `notes`.
    """

    def __init__(self, reading: Reading, taken: set[int], notes: list[str]) -> None:
        self._reading, self._pool, self._taken, self._notes = reading, reading.pool, taken, notes
        self._unkeyed = set(reading.unkeyed)  # And any column that turns out to have been renumbered.
        self._lookup = cache(lambda name: Lookup(self._pool.column(name)))  # A pass, so only in doubt.
        self._cells: dict[int, dict[str, str]] = {}

    def match(self, files: list[LabelFile]) -> dict[LabelFile, Matches]:
        """Return the rows of each file's entries, in the file's order. Stop unless each label's is sure."""
        by_key = _by_key(self._reading, files, self._taken)
        return {file: self._match(file, by_key) for file in files}

    def _match(self, file: LabelFile, by_key: Matches) -> Matches:
        found = {entry: by_key[entry] for entry in file.entries if entry in by_key}
        if renumbered := self._by_other_cells(file, found, self._reading.ignored):
            column, found = renumbered
            self._unkeyed.add(column)
            self._notes.append(f"Column {column!r} has changed, so {file.name} was matched without it.")
        self._check_keys(file, found)
        self._check_characters(file, found)
        self._notes += _moves(file, found)
        try:
            found = found | self._by_id(file, [e for e in file.entries if e.id and e not in found])
        except InputError as misfit:
            raise self._renumbered(file, found) or misfit from None
        gone = [entry for entry in file.entries if entry not in found]
        lost = [e for e in gone if any(label.text != CANNOT_LABEL for label in e.labels.values())]
        if (lost or (gone and not found)) and not file.sheet.is_unseen:
            error = _read_otherwise(self._reading, file) or self._renumbered(file, found)
            raise error or _rows_gone(self._pool, file, lost or gone, not found)
        state = "Kept" if file.sheet.is_unseen else "Unlabelled"
        self._note(f"{state} in {file.name}, and no longer in the pool", gone)
        return {entry: found[entry] for entry in file.entries if entry in found}

    def _by_other_cells(
        self, file: LabelFile, found: Matches, columns: Iterable[str]
    ) -> tuple[str, Matches] | None:
        """If most keys are lost because one of `columns` was renumbered, find every row by its other cells.

        A line's key vouches for the cells that it shows, and those are then hashed without that column.
        """
        entries = [entry for entry in file.entries if entry.key]
        if 2 * len(found) >= len(entries) or not (shown := _shown_cells(entries)):
            return None
        if Keys(self._pool, frozenset(self._unkeyed)).of_cells(shown) != [entry.key for entry in entries]:
            return None
        like_ids = {name for name, own in shown.items() if len(set(own) - {""}) == len(own)} - self._unkeyed
        for column in islice(filter(like_ids.__contains__, columns), _MOST_TRIES):
            keys = Keys(self._pool, frozenset([*self._unkeyed, column]))
            wanted = keys.of_cells(shown)
            rows = _rows_by_key(keys.search(set(wanted)))
            # Rows that have little but that column to tell them apart cannot be found without it.
            if rows.keys() == set(wanted) and 2 * sum(len(rows[key]) == 1 for key in wanted) > len(wanted):
                copies = {entry: rows[key] for entry, key in zip(entries, wanted, strict=True)}
                return column, _share_out([file], copies, self._taken)
        return None

    def _renumbered(self, file: LabelFile, found: Matches) -> InputError | None:
        columns = sorted(self._pool.columns, key=lambda name: name != file.id and "id" not in name.lower())
        renumbered = self._by_other_cells(file, found, columns)
        return renumbered and InputError(
            f"The rows of {file.name} are in the pool, but column {renumbered[0]!r} has changed, as when ids "
            f"are renumbered. To find them by their other cells, add {as_typed({'ignore': renumbered[0]})}."
        )

    def _by_id(self, file: LabelFile, entries: list[Entry]) -> Matches:
        """Return the row of each entry whose id is in the pool. The id `ROW` is the position."""
        if not entries or file.id is None or file.id not in self._pool.columns:
            positions = {entry: whole_number(entry.id) for entry in entries}
            found = {e: row for e, row in positions.items() if row is not None and row < len(self._pool)}
            return self._checked(file, found, ())
        ids = [cell.strip() for cell in self._pool.column(file.id)]
        exact, lookup = _rows_by_key(enumerate(ids)), Lookup(ids, of_ids=True)
        # A file in which 007 has its zeros can be trusted to mean 7 by 7.
        spared = {fragility(entry.id) for entry in file.entries if entry.id in exact} - {""}
        found, guessed = {}, []
        for entry in entries:
            same = exact.get(entry.id) or exact.get(unescape(entry.id), [])
            rows = same if same and fragility(entry.id) else sorted(lookup.rows(entry.id).union(same))
            chosen = rows
            if len(rows) > 1:
                fitting = self._having(entry, self._telling(entry, file.id), set(rows))
                trusted = [row for row in fitting or rows if row in same or fragility(ids[row]) not in spared]
                chosen = fitting if len(fitting) == 1 else trusted
                if len(chosen) != 1 or chosen not in (same, fitting):
                    raise InputError(
                        f"The {entry.where} fits {len(rows):,} rows of the pool: rows {listing(rows)} (from "
                        f"0), with the ids {listing(ids[row] for row in rows)}. Give each row an id of its "
                        "own. If a spreadsheet has changed the ids, put them back as text, or add the rows' "
                        "other cells as the pool has them."
                    )
            if chosen:
                found[entry] = chosen[0]
                guessed += [entry] * (rows != same or len(rows) > 1)
        if taken := first_few((f"{e.id!r} as {ids[found[e]]!r} (row {found[e]})" for e in guessed), 3):
            self._notes.append(f"Some ids in {file.name} are respelt, or fit several rows. Took {taken}.")
        # Zeros that pad every id to one width can be put back without doubt.
        is_padded = len(set(map(len, ids))) == 1 and all(cell.isdigit() and len(cell) < 16 for cell in ids)
        return self._checked(file, found, {e for e in guessed if not (is_padded and e.id.isdigit())})

    def _check_keys(self, file: LabelFile, rows: Matches) -> None:
        """A key outweighs cells that were typed over, but not cells that have come from other rows."""
        misfits = self._misfits(rows, None)
        for name in dict.fromkeys(chain(*misfits.values())):
            wrong = [entry for entry in misfits if name in misfits[entry]]
            originals = Lookup(self._cells[rows[entry]][name] for entry in wrong)
            claimed: set[int] = set()
            for entry in wrong:
                claimed.add(min(originals.rows(entry.shown[name]) - claimed, default=-1))
            if len(claimed - {-1}) >= 0.8 * len(wrong):
                raise _parted(file, f"column {name!r} is not in the same order as {KEY}")
        images = self._pool.images and self._pool.images.name  # Its key follows a file that is renamed.
        misfits = {entry: names for entry, names in misfits.items() if names != [images]}
        unlike = [e for e, names in misfits.items() if 2 * len(names) >= len(self._telling(e, None))]
        for entry in unlike:
            rivals, is_whole = self._rivals(entry, misfits[entry], None)
            if is_whole and 0 < len(rivals) <= 1 + _RARE * len(self._pool):
                raise _parted(file, f"{entry.place} has row {rows[entry]}'s key but row {rivals[0]}'s cells")
        self._note(f"Matched by {KEY}, though their cells in {file.name} are not the pool's", unlike)

    def _check_characters(self, file: LabelFile, rows: Matches) -> None:
        """A CSV file that is not Unicode has a ? for each character that it cannot hold, in labels too."""
        texts = [label.text for entry in rows for label in entry.labels.values()]
        if not (any("??" in text for text in texts) or texts.count(CANNOT_LABEL) == len(texts) > 2):
            return
        for entry, row in rows.items():
            for name, own in self._cells.get(row, {}).items():
                if not own.isascii() and entry.shown.get(name, "").count("?") > own.count("?"):
                    raise InputError(
                        f"{file.name} was saved in an encoding that has turned its characters into ?, as in "
                        f"{entry.place}, and its labels with them. Save it again as CSV UTF-8 or as xlsx."
                    )

    def _checked(self, file: LabelFile, rows: Matches, guesses: Collection[Entry]) -> Matches:
        """A row that differs from what was labelled was edited, unless another fits or nothing is alike."""
        misfits, displaced = self._misfits(rows, file.id), 0
        is_by_position = file.id not in self._pool.columns
        what = "the rows seem to have moved" if is_by_position else "the ids seem to have been renumbered"
        # A column that is the same on every line, such as the day of labelling, tells no rows apart.
        lines = [entry.shown for entry in file.entries]
        alike = {name for name in file.own if len(lines) > 2 and len({line[name] for line in lines}) == 1}
        for entry, names in misfits.items():
            if alike.issuperset(names):
                continue
            rivals, is_whole = self._rivals(entry, names, file.id)
            displaced += bool(rivals)
            # One digit in a user's own file may fit a row by chance.
            is_weighty = entry.key or sum(len(entry.shown[n]) for n in self._telling(entry, file.id)) > 2
            if (is_whole and len(rivals) == 1 and is_weighty) or displaced > max(2, len(lines) / 2):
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
        self._note(f"Edited since {file.name} was written, and matched by id", edited)
        return rows

    def passed_over(self, file: LabelFile, rows: Matches, answers: list[Answer]) -> Iterator[str]:
        """Yield a warning for each column in which rows that have no label seem to have been given one."""
        labelled = {answer.row for answer in answers}
        classes = {class_of(answer.label.text) for answer in answers}
        typed: dict[str, dict[Entry, str]] = defaultdict(dict)
        for entry, row in rows.items():
            own, shown = self._cells.get(row, {}), entry.shown
            said = {name: cell for name, cell in shown.items() if name in own and not says_nothing(cell)}
            changed = [(name, cell) for name, cell in said.items() if not fits(cell, own[name])]
            for name, cell in [*entry.asking.extras, *changed]:
                if trimmed(cell) and name not in self._unkeyed:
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

    def _note(self, what: str, entries: list[Entry]) -> None:
        if entries:
            self._notes.append(f"{what}: {_named(entries)}.")

    def _telling(self, entry: Entry, id: str | None) -> list[str]:
        moot = {id, *self._unkeyed, *self._pool.vector_columns}
        return [name for name, cell in entry.shown.items() if name not in moot and not says_nothing(cell)]

    def _fetch(self, rows: Collection[int]) -> None:
        if new := sorted(set(rows) - self._cells.keys()):
            lines = (dict(zip(self._pool.columns, line, strict=True)) for line in self._pool.cells(new))
            self._cells.update(zip(new, lines, strict=True))

    def _misfits(self, rows: Matches, id: str | None) -> dict[Entry, list[str]]:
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
        return all(len(self._lookup(n).rows(entry.shown[n])) > 1 + _RARE * len(self._pool) for n in agreeing)


def _by_key(reading: Reading, files: list[LabelFile], taken: set[int]) -> Matches:
    """Return the row of each entry whose key is in the pool. The cheapest ways to look come first."""
    wanted = {entry.key for file in files for entry in file.entries}
    searched = cache(lambda form: form.search(wanted))  # Serves every file.

    def in_place(form: Keys, entries: list[Entry]) -> dict[Entry, list[int]]:
        spots = {e: e.position for e in entries if e.position is not None and e.position < len(reading.pool)}
        keys = form.of(list(spots.values()))
        return {entry: [spots[entry]] for entry, key in zip(spots, keys, strict=True) if key == entry.key}

    def alike(form: Keys, entries: list[Entry]) -> dict[Entry, list[int]]:
        return _copies(entries, form.search(wanted, _shown_cells(entries)) if entries[0].shown else [])

    def anywhere(form: Keys, entries: list[Entry]) -> dict[Entry, list[int]]:
        return _copies(entries, searched(form))

    copies: dict[Entry, list[int]] = {}
    for file in files:
        left = [entry for entry in file.entries if entry.key]
        forms = _key_forms(reading, file, left) if left else []
        for look, form in product((in_place, alike, anywhere), forms):
            if left := [entry for entry in left if entry not in copies]:
                copies |= look(form, left)
    return _share_out(files, copies, taken)


def _copies(entries: list[Entry], found: Iterable[Found]) -> dict[Entry, list[int]]:
    rows = _rows_by_key(found)
    return {entry: rows[entry.key] for entry in entries if entry.key in rows}


def _rows_by_key(found: Iterable[Found]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, key in found:
        rows[key].append(row)
    return rows


def _share_out(files: list[LabelFile], copies: dict[Entry, list[int]], taken: set[int]) -> Matches:
    """Give entries that were different copies of one row different copies again, while there are any."""
    claims: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for file in files:
        unplaced: Counter[str] = Counter()
        for entry in filter(copies.__contains__, file.entries):
            unplaced[entry.key] += entry.position is None
            place = -unplaced[entry.key] if entry.position is None else entry.position
            claims[entry.key, place].append(entry)
    taken = taken | {rows[0] for rows in copies.values() if len(rows) == 1}
    found: Matches = {}
    for _, entries in sorted(claims.items()):
        rows = copies[entries[0]]
        taken.add(row := next((row for row in rows if row not in taken), rows[0]))
        found |= dict.fromkeys(entries, row)
    return found


def _key_forms(reading: Reading, file: LabelFile, entries: list[Entry]) -> list[Keys]:
    """Return the ways in which these keys of a file may have been made, if columns or flags have changed.

    These are only guesses at where to look, the likeliest first: a row is found only if its hash is its key.
    """
    pool = reading.pool
    added = [name for name in pool.columns if name not in (*file.own, *pool.vector_columns)]
    omissions = islice(dict.fromkeys(_omissions(reading, entries, set(added))), _MOST_TRIES)
    renamings = list(islice(_renamings(reading, added, file.spare), _MOST_RENAMINGS))
    forms = [*(Keys(pool, without) for without in omissions), *renamings]
    if respelt := tuple(  # Either the pool's names were tidied, or the file's.
        (name, heading)
        for name, heading in file.own.items()
        if fold_name(heading) not in (fold_name(reading.headings.get(name, name)), fold_name(name))
    ):
        forms += [replace(form, former_names=form.former_names + respelt) for form in (forms[0], *renamings)]
    if pool.images:
        forms.append(replace(forms[0], by_path=True))
    reread = _read_the_other_way(entries[:_TRIAL_ROWS], forms[0])
    return [replace(form, reread=reread) for form in forms]


def _shown_cells(entries: list[Entry]) -> Cells:
    return {name: [unescape(entry.shown[name]) for entry in entries] for name in entries[0].shown}


def _omissions(reading: Reading, entries: list[Entry], added: set[str]) -> Iterator[frozenset[str]]:
    """Yield the sets of columns that the keys may have been made without.

    Blank cells add nothing to a key, so a column that was added or filled in since is such a column.
    """
    shown, ignored = entries[0].shown, reading.ignored
    filled_in = [name for name in ignored if any(not entry.shown.get(name, "").strip() for entry in entries)]
    candidates = [name for name in shown if all(read_yes_no(entry.shown[name]) for entry in entries)]
    changing = {name for name in reading.unkeyed if name not in candidates}
    extras = [set(), added if shown else set(), set(filled_in), *({name} for name in filled_in)]
    yield frozenset(reading.unkeyed)
    yield frozenset()
    for extra in [*extras, added.union(filled_in) if shown else set(), set(ignored)]:
        yield frozenset(changing | extra)
        yield from (frozenset({*changing, *extra, name}) for name in candidates)


def _renamings(reading: Reading, added: list[str], spare: list[str]) -> Iterator[Keys]:
    """Pair the pool's new names with the file's old ones, in order. A new name left over is a new column."""
    added = [name for name in added if name not in reading.unkeyed]
    for count in range(min(len(added), len(spare)), 0, -1):
        for new in combinations(added, count):
            without = frozenset({*reading.unkeyed, *added}.difference(new))
            for old in combinations(spare, count):
                yield Keys(reading.pool, without, tuple(zip(new, old, strict=True)))


def _read_the_other_way(entries: list[Entry], form: Keys) -> frozenset[str]:
    """Tell, by the file's own cells and keys, in which columns 01/02/2024 or 1.234 has changed its meaning.

    A column that is no feature may be in doubt when picks are written, until new rows or a flag settle it.
    """
    shown, wanted = _shown_cells(entries), {entry.key for entry in entries}
    dates = [name for name, texts in shown.items() if "both" in map(possible_orders, texts)]
    numbers = [name for name, texts in shown.items() if ".," in map(possible_marks, texts)]
    if not (dates or numbers):
        return frozenset()
    singles = ([name] for name in dates + numbers)
    guesses = dict.fromkeys(map(frozenset, chain([[], dates, numbers, dates + numbers], singles)))
    scores = {}
    for guess in islice(guesses, _MOST_TRIES):
        scores[guess] = len(wanted.intersection(replace(form, reread=guess).of_cells(shown)))
        if scores[guess] == len(wanted):
            break
    return max(scores, key=scores.__getitem__)


def _read_otherwise(reading: Reading, file: LabelFile) -> InputError | None:
    pool: Any = reading.pool
    keyed = sum(bool(entry.key) for entry in file.entries)
    if not (keyed and pool.columns and pool.path and pool.path.is_file()):
        return None
    for options in _EARLIER_READINGS if file.spare else _EARLIER_READINGS[:1]:
        with suppress(InputError):
            other = read_table(pool.path, replace(pool.options, **options))
            if len(_by_key(replace(reading, pool=other), [file], set())) == keyed:
                error = ReadOtherwiseError(
                    f"The picks in {file.name} were made while {pool.name} was read with "
                    f"{as_typed(options)}, so it is read that way again, as {plural(len(other), 'row')}."
                )
                error.reading = options
                return error
    return None


def _named(entries: list[Entry]) -> str:
    return first_few(entry.place for entry in entries)


def _moves(file: LabelFile, rows: Matches) -> list[str]:
    moved = [(entry.position, row) for entry, row in rows.items() if entry.position not in (None, row)]
    note = f"Rows of {file.name} have moved in the pool, and {KEY} found {len(moved):,} again."
    if {old for old, _ in moved} == {new for _, new in moved}:
        note += (
            " They have only traded places with each other. Unless you moved them, some of that file's "
            "columns were sorted without the rest, and its labels are beside the wrong keys: undo that sort."
        )
    return [note] if moved else []


def _parted(file: LabelFile, sign: str) -> InputError:
    return InputError(
        f"In {file.name}, {sign}, as happens when only some columns are sorted. Its labels could land on the "
        f"wrong rows. Undo that; or, if the labels are still beside the right ids, delete {KEY} and {ROW} "
        "and match with --id."
    )


def _rows_gone(pool: Table, file: LabelFile, gone: list[Entry], none_found: bool) -> InputError:
    cause = "They were removed or edited, or this is another pool. Restore them, or delete those lines."
    if file.id is not None and all(entry.id for entry in gone):
        cause = f"Column {file.id!r} of the pool has no such id. Correct the ids, or delete those lines."
    elif (paths := pool.image_paths) and all(entry.shown.get(paths) for entry in gone):
        names = [entry.shown[paths] for entry in gone]
        cause = f"Their photos were edited or deleted: {listing(names)}. Restore them, or delete those lines."
        if not set(names).isdisjoint(pool.column(paths)):
            cause += f" To follow edited photos by name, add {as_typed({'id': paths})}."
    elif not pool.columns:
        cause += f" If only their precision has changed, match by position with --id {ROW}."
    elif file.spare and none_found:
        cause += f" The pool has no column {listing(file.spare)}. If it had, put that back, or use --id."
    else:
        cause += " To follow edited rows, use --id. If a column was added or filled in, --ignore it."
    count = f"{len(gone):,} of the {len(file.entries):,} rows"
    return InputError(f"{count} of {file.name} are gone from the pool: {_named(gone)}. {cause}")
