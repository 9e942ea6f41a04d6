"""Numbers as people write them: 1,234.5, 1.234,5, (12), 12-, $5, 5%, 3 kg."""

import re
import unicodedata

_CURRENCY = "$€£¥₹₩₽₺₪¢"
_CELL = re.compile(
    rf"(?P<before>[-+]?)(?:(?P<currency>[A-Z]{{0,2}}[{_CURRENCY}]) ?(?P<between>[-+]?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]{1,3})?(?P<after>-?)"
    rf"(?: ?(?P<unit>[%{_CURRENCY}]|°?[^\W\d_]{{1,6}}(?:/[^\W\d_]{{1,3}})?|°| [cmk]?m[23]))?"
)
# Groups of three digits, or of two as in India.
_GROUPED = r"[1-9][0-9]{{0,2}}(?:([{0}' ])[0-9]{{3}}(?:\1[0-9]{{3}})*|(?:{1}[0-9]{{2}})+{1}[0-9]{{3}})"
_DIGITS = {
    ".": re.compile(rf"(?:[0-9]*|{_GROUPED.format(',', ',')})(?:\.[0-9]*)?"),
    ",": re.compile(rf"(?:[0-9]*|{_GROUPED.format('.', ' ')})(?:,[0-9]+)?"),
}
_PLAIN = {mark: str.maketrans(mark, ".", other + "' ") for mark, other in (".,", ",.")}
_LOOKALIKES = str.maketrans("−–’", "--'")


def _match(text: str) -> re.Match[str] | None:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    found = _CELL.fullmatch(text)
    signs = found and found["before"] + (found["between"] or "") + found["after"]
    return None if signs and len(signs) > 1 else found


def possible_marks(text: str) -> str:
    """Return the decimal marks under which `text` is a number: "", ".", "," or ".,".

    A number that reads the same under both, such as 12, gives "=".
    """
    if not (found := _match(text)):
        return ""
    digits = found["digits"]
    marks = "".join(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    if marks == ".," and found["exponent"]:  # Nobody groups thousands before an exponent.
        marks = "".join(mark for mark in marks if mark in digits)
        return marks or "="
    return "=" if marks and "." not in digits and "," not in digits else marks


def read_number(text: str, decimal: str = ".") -> tuple[float, str] | None:
    """Return the value and its unit, or None. `decimal` decides only where both marks make sense."""
    if not (found := _match(text)):
        return None
    digits = found["digits"]
    marks = [mark for mark in (decimal, ".", ",") if _DIGITS[mark].fullmatch(digits)]
    if not marks:
        return None
    mark = next((mark for mark in marks if mark in digits), marks[0]) if found["exponent"] else marks[0]
    value = float(digits.translate(_PLAIN[mark]) + (found["exponent"] or ""))
    if "-" in (found["before"], found["between"], found["after"]):
        value = -value
    unit = (found["currency"] or "") + (found["unit"] or "").strip()
    return (value / 100, "") if unit == "%" else (value, unit)


def is_currency(unit: str) -> bool:
    return bool(unit) and unit[-1] in _CURRENCY
