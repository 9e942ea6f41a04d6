"""What a column's name suggests about it."""

import re

_ID_WORDS = {"id", "uuid", "guid", "uid", "identifier", "rowid", "userid", "isbn", "sku"}
_REGISTRIES = {"pmid", "pmcid", "issn", "orcid", "gtin", "mrn", "molregno", "seqn", "barcode"}
# Measurements have some of these names too: DOI is also a depth of invasion.
_ID_HINTS = {
    *("ids", "pmids", "pubmed", "pmc", "doi", "pui", "entrez", "accession"),
    *("ean", "upc", "asin", "ssn", "npi", "cik"),
}
_WORDS_IN_ID = (
    *("acid", "lipid", "fluid", "liquid", "solid", "humid", "valid", "rapid", "covid", "hybrid", "grid"),
    *("aid", "bid", "mid", "void", "roid", "noid", "loid", "oxid", "chlorid", "glycerid"),
)
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "ref", "reference", "code", "serial", "pk"}
_COUNTER_WORDS = {
    *("index", "idx", "row", "rownames", "line", "record", "entry", "obs", "observation", "unnamed"),
    *("sample", "case", "item", "subject", "patient", "participant", "respondent", "customer", "user"),
    *("ticket", "invoice", "account", "column"),
}
_NUMBERED = {"article", "document", "patent", "application", "registry", "catalog", "part", "covidence"}
_SPECTRAL_AXIS = re.compile(
    r"wave.?(length|num)|raman|chemical.shift|lambda|λ|2.?(theta|θ)|\bm/?z\b|^\W*(nm|[µμu]m|cm\W*[1¹]|1/cm)\W*$",
    re.IGNORECASE,
)
_TIMES = {"time", "timestamp", "t", "ts", "date", "year", "month", "week", "day", "hour", "epoch", "step"}
_LABELS = {"label", "labels", "target", "class", "y", "outcome", "response", "truth", "gold", "annotation"}


def _words(name: str) -> list[str]:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return re.findall(r"[^\W\d_]+", parted.lower()) or [""]


def names_an_id(name: str) -> bool:
    words = _words(name)
    return words[0] in _ID_WORDS or words[-1] in _ID_WORDS | _REGISTRIES


def may_name_an_id(name: str) -> bool:
    """As "CID", "tweetid" and "accession_no" do, but not "uricacid". The values must agree."""
    words = _words(name)
    last = words[-2] if len(words) > 1 and names_a_serial(name) else words[-1]
    if last in _ID_HINTS | _REGISTRIES or (last != words[-1] and last in _NUMBERED):
        return True
    return last.endswith("id") and not last.endswith(_WORDS_IN_ID)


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


def names_a_spectral_axis(name: str) -> bool:
    return bool(_SPECTRAL_AXIS.search(name))


def names_a_time(name: str) -> bool:
    return not _TIMES.isdisjoint(_words(name))
