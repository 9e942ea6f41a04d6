"""What a column's name suggests about it."""

import re

_ID_WORDS = {"id", "uuid", "guid", "uid", "identifier", "rowid", "userid", "isbn", "sku"}
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "ref", "reference", "code", "serial", "pk"}
_COUNTER_WORDS = {
    *("index", "idx", "row", "rownames", "line", "record", "entry", "obs", "observation", "unnamed"),
    *("sample", "case", "item", "subject", "patient", "participant", "respondent", "customer", "user"),
    *("ticket", "invoice", "account", "column"),
}
_LABELS = {"label", "labels", "target", "class", "y", "outcome", "response", "truth", "gold", "annotation"}


def _words(name: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return re.findall(r"[^\W\d_]+", parted.lower()) or [""]


def names_an_id(name: str) -> bool:
    words = _words(name)
    return words[0] in _ID_WORDS or words[-1] in _ID_WORDS


def names_a_serial(name: str) -> bool:
    """As "order_no" does; but so does "reynolds_number", so the values must agree."""
    return _words(name)[-1] in _SERIAL_WORDS


def names_a_counter(name: str) -> bool:
    return names_a_serial(name) or _words(name)[-1] in _COUNTER_WORDS


def names_a_row(name: str) -> bool:
    """As "index", "Unnamed: 0" and "ticket_no" do, which no measurement is called."""
    words = _words(name)
    if names_a_serial(name):
        return len(words) == 1 or words[-2] in _COUNTER_WORDS | _SERIAL_WORDS | {"order", "phone"}
    return words in (["index"], ["idx"], ["row"], ["rownames"], ["unnamed"], ["nucal", "row"])


def names_a_label(name: str) -> bool:
    words = _words(name)
    return (len(words) == 1 and words[0] in _LABELS) or words[-1] in ("label", "labels", "target", "truth")
