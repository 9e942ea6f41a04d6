"""Whether text looks like SMILES, judged without RDKit."""

import re
from collections import Counter

_ATOM = r"Cl|Br|[BCNOPSFIbcnops*]|\[\d*[A-Za-z*][\w@+\-:]*\]"
_TOKEN = re.compile(rf"{_ATOM}|%\d\d|[\d()=#$:./\\-]")
_SMILES = re.compile(rf"(?=(?:{_ATOM}))(?:{_TOKEN.pattern})++")


def has_smiles_letters(text: str) -> bool:
    return bool(_SMILES.fullmatch(text))


def looks_like_smiles(text: str) -> bool:
    """Its branches and rings must close too, which those of a code such as C001 do not."""
    if not has_smiles_letters(text):
        return False
    counts = Counter(_TOKEN.findall(text))
    rings = [count for token, count in counts.items() if token[-1].isdigit()]
    atoms = sum(count for token, count in counts.items() if re.fullmatch(_ATOM, token))
    return counts["("] == counts[")"] and not any(count % 2 for count in rings) and atoms > sum(rings)
