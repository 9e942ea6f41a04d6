"""Labels that a program holds: a Series, dict or frame of them by id, and the shapes that `tell` takes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nucal.errors import InputError, listing, unknown_name
from nucal.labels.files import LabelFile, from_sheet
from nucal.labels.labels import Labels
from nucal.labels.picks import KEY, LABEL, ROW, label_heading, loosely, property_in
from nucal.labels.reading import Reading
from nucal.labels.sheets import Sheet
from nucal.labels.values import CANNOT_LABEL, OWNER, trimmed
from nucal.models.targets import is_blank, label_list
from nucal.tables.reading import is_frame
from nucal.tables.table import Table

NAME = "`labels`"


def read_label_frame(source: Any, reading: Reading) -> list[LabelFile]:
    """Match a frame by its keys or its column of ids. Else its index holds the ids, as in a Series."""
    frame, pool, id = _as_frame(source, reading), reading.pool, reading.id
    if frame.empty:
        return []
    if {KEY, loosely(id or KEY)}.isdisjoint(map(loosely, frame.columns)):
        if id is not None and id in pool.columns:
            frame = frame.assign(**{id: frame.index})
        elif (index := getattr(pool.index, "name", None)) in frame.columns and index != frame.index.name:
            positions = _positions(frame.set_index(index).index, pool)
            id, frame = ROW, frame.drop(columns=index).assign(**{ROW: positions})
        elif ROW in frame.columns and frame.index.tolist() == list(range(len(frame))):
            id = ROW  # Picks whose index was reset.
        else:
            id, frame = ROW, frame.assign(**{ROW: _positions(frame.index, pool)})
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    file = from_sheet(Sheet(NAME, records, is_frame=True), replace(reading, id=id))
    typed = (name for name, heading in file.headings.items() if frame[heading].dtype == "category")
    return [replace(file, categorical=frozenset(typed))]


def _as_frame(source: Any, reading: Reading) -> Any:
    import pandas as pd

    if isinstance(source, Mapping):
        source = pd.Series(source, dtype=object)
    frame = source if hasattr(source, "iloc") else source.to_pandas()
    if frame.ndim == 2:
        return frame.rename(columns=str)
    if any(isinstance(label, Mapping) for label in frame):
        lines = [
            {label_heading(str(name)): value for name, value in label.items()}
            if isinstance(label, Mapping)
            else {LABEL: label}
            for label in frame
        ]
        return pd.DataFrame(lines, frame.index, dtype=object)
    return frame.to_frame(label_heading(frame.name if frame.name in reading.property_names else ""))


def _positions(ids: Any, pool: Table) -> Any:
    """With no column of ids, they are the values of the pool's pandas index, or else positions."""
    import pandas as pd

    index = pd.RangeIndex(len(pool)) if pool.index is None else pool.index
    if not index.is_unique:
        raise InputError(
            f"The pool's index repeats {listing(index[index.duplicated()].unique())}, so it cannot say which "
            "row a label is for. Call reset_index() on the pool, or name a column of ids with --id."
        )
    positions = index.get_indexer(ids)
    if (lost := ids[np.flatnonzero(positions < 0)]).size:
        what = f"positions from 0 to {len(pool) - 1}" if pool.index is None else "in the pool's index"
        raise InputError(
            f"The index of {NAME} holds {listing(lost)}, which are not {what}. "
            "If they are from a column of ids, name it with --id."
        )
    return positions


def listed(given: Any) -> Any:
    """Let one row or label stand for a list of one."""
    if not _is_several(given):
        return [given[()] if isinstance(given, np.ndarray) else given]
    return given


def contradiction(row: int, old: Any, new: Any, who: str = OWNER) -> InputError:
    return InputError(
        f"Row {row} has the label {old!r}{f' from {who!r}' * bool(who)}, and is now given {new!r}. "
        "To correct it, pass replace=True."
    )


def labellers_of(rows: list[int], who: Any) -> list[str]:
    """Return the labeller of each row, from one name or a name for each. None is the owner."""
    if who is None:
        return [OWNER] * len(rows)
    given = list(who) if _is_several(who) else [who] * len(rows)
    names = ["" if is_blank(name) else trimmed(str(name)) for name in given]
    if len(names) != len(rows) or not all(names):
        raise InputError("`who` takes a labeller's name, or one for each row. Leave it out for a ruling.")
    if twice := [pair for pair, count in Counter(zip(rows, names, strict=True)).items() if count > 1]:
        raise InputError(f"Row {twice[0][0]} is given twice for {twice[0][1]!r}. Keep one of those answers.")
    return names


def categorical_columns(given: Any) -> set[str]:
    """Return the columns of a frame whose type is categorical, or "" for such a Series."""
    kinds = {"": given.dtype} if hasattr(given, "dtype") else getattr(given, "dtypes", {})
    named = kinds.items() if hasattr(kinds, "items") else ()
    return {property_in(str(name)) or str(name) for name, kind in named if str(kind) == "category"}


def by_property(labels: Labels, given: Any, count: int) -> list[dict[str, Any]]:
    """Return what each of `count` rows is given, by property, or else under ""."""
    if not (labels.properties or labels.has_tags):
        each = [given] if isinstance(given, Mapping | set | frozenset) else listed(given)
        if isinstance(each, list) and each and isinstance(each[0], Mapping | set | frozenset):
            raise InputError(
                "A row takes one label here, so give a flat list of them. For dicts of properties open the "
                "campaign with --properties, and for sets of tags with --tags."
            )
        return [{"": label} for label in label_list(each, count)]
    each = _one_for_each_row(labels, given, count)
    if len(each) != count:
        raise InputError(f"There are {len(each):,} labels for {count:,} rows. Give one for each, in order.")
    if labels.has_tags:
        return [{"": frozenset(tags) if _is_several(tags) else tags} for tags in each]
    return [_properties(labels.properties, label) for label in each]


def _is_several(given: Any) -> bool:
    return np.iterable(given) and not isinstance(given, str | bytes)


def _one_for_each_row(labels: Labels, given: Any, count: int) -> list[Any]:
    if is_frame(given):
        given = given if hasattr(given, "iloc") else given.to_pandas()
        if given.ndim == 2:
            given = {name: column.tolist() for name, column in given.items()}
        elif count == 1 and set(given.index) <= set(labels.properties):
            given = given.to_dict()
    if isinstance(given, Mapping):
        if labels.has_tags:
            raise InputError("Give each row's tags as a set, a list or text such as 'a; b'.")
        if not given or not all(map(_is_several, given.values())):
            return [given]
        if (lengths := set(map(len, given.values()))) != {count}:
            raise InputError(f"There are {listing(lengths)} labels for {count:,} rows. Give one for each.")
        return [dict(zip(given, line, strict=True)) for line in zip(*given.values(), strict=True)]
    if not _is_several(given) or isinstance(given, set | frozenset):
        return [given]
    each = list(given)
    return [each] if count == 1 != len(each) and not any(map(_is_several, each)) else each


def _properties(names: tuple[str, ...], label: Any) -> dict[str, Any]:
    if not isinstance(label, Mapping):
        is_for_all = not _is_several(label) and (is_blank(label) or trimmed(str(label)) == CANNOT_LABEL)
        values = [label] * len(names) if is_for_all else list(listed(label))
        if len(values) != len(names) or isinstance(label, set | frozenset):
            raise InputError(f"The properties are {listing(names)}. Give a dict by name, not {label!r}.")
        label = dict(zip(names, values, strict=True))
    given = [property_in(str(name)) or str(name) for name in label]
    if unknown := [name for name in given if name not in names]:
        raise unknown_name("property", unknown[0], names)
    return dict(zip(given, label_list(list(label.values()), len(given)), strict=True))
