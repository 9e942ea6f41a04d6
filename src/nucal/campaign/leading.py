"""Which single label leads a round or a search, when rows have several."""

import logging
from dataclasses import replace
from typing import Any

from nucal.errors import InputError, listing
from nucal.labels.columns import loosely
from nucal.labels.labels import Labels
from nucal.labels.picks import as_cell

log = logging.getLogger("nucal")


def leading_labels(
    labels: Labels, find: Any, named: list[str], *, must_be_single: bool = False
) -> tuple[Labels, Any]:
    """Return single labels, and what to find among them.

    Each set of tags counts as a class, unless one tag is sought. Properties take turns, round by round:
    those that the user `named`, or else all that the files have.
    """
    if labels.has_tags:
        tag = None if find is None else str(find).strip().casefold()
        values = {
            row: as_cell(tags) if tag is None else tag if tag in map(str.casefold, tags) else f"not {tag}"
            for row, tags in labels.values.items()
        }
        return replace(labels, values=values, has_tags=False, task="classification", reason=""), tag
    wanted = set(map(loosely, named))
    parts = {name: part for name, part in labels.split().items() if not wanted or loosely(name) in wanted}
    if len(parts) > 1 and (find is not None or must_be_single):
        raise InputError(
            f"This takes one label for each row, but there are the properties {listing(parts)}. "
            "Name just one with --properties."
        )
    names = [name for name, part in parts.items() if part.values] or list(parts)
    name = names[labels.rounds % len(names)]
    if len(parts) > 1:
        log.info(f"The properties take turns, round by round; this one goes by {name!r}.")
    return parts[name], find
