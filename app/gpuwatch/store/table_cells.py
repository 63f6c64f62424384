"""What one cell of a table can mean."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

_BLANKS = {"", "-", "--", "–", "—", "?", "n/a", "n.a.", "#n/a", "na", "none", "null"}
_LONGEST_NUMBER = 60
_CELL = re.compile(
    r"(?P<sign>[+-]?)(?P<digits>[.,]?[0-9][0-9.,]*)(?P<exponent>[eE][+-]?[0-9]+)?"
    r" ?(?P<unit>%|(?:[^\W\d_]|/)(?:[^\W\d_]|[/ .])*)?"
)
_GROUP_GAP = re.compile(r"(?<=[0-9])[ '’_](?=[0-9]{3}(?![0-9]))")
# Groups of two are the Indian style: 12,34,567.
_WITH_POINT = re.compile(r"([1-9][0-9]{0,2}(,[0-9]{2,3})*,[0-9]{3}|[0-9]*)(\.[0-9]*)?")
_FORMULA_GUARD = re.compile(r"^'(?=[-=+@\t\r\n])")
_SWAP_MARKS = str.maketrans(".,", ",.")


@dataclass(frozen=True)
class Numeral:
    """A cell's value if the decimal mark is a point, and if it is a comma; None if it cannot be."""

    with_point: float | None
    with_comma: float | None
    unit: str

    @property
    def values(self) -> set[float]:
        """One value, or two for the likes of 1,234."""
        return {value for value in (self.with_point, self.with_comma) if value is not None}


def is_blank(cell: str) -> bool:
    """Whether the cell is empty, or says that there is no value."""
    return cell.lower() in _BLANKS


def without_formula_guard(cell: str) -> str:
    """Less the apostrophe that keeps a spreadsheet from running the text."""
    return _FORMULA_GUARD.sub("", cell)


@lru_cache(maxsize=4096)
def numeral(cell: str) -> Numeral | None:
    """The cell as a finite number with an optional unit after it, or None."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    text = unicodedata.normalize("NFKC", cell).replace("−", "-")
    text = text.removeprefix("=").strip("'\" ")  # how spreadsheets keep a number as text
    match = _CELL.fullmatch(_GROUP_GAP.sub("", text))
    if match is None:
        return None

    def value(digits: str) -> float | None:
        if not _WITH_POINT.fullmatch(digits) or (match["exponent"] and "," in digits):
            return None
        number = float(match["sign"] + digits.replace(",", "") + (match["exponent"] or ""))
        return number if math.isfinite(number) else None

    with_point = value(match["digits"])
    with_comma = value(match["digits"].translate(_SWAP_MARKS))
    found = Numeral(with_point, with_comma, match["unit"] or "")
    return found if found.values else None


def is_plain_number(cell: str) -> bool:
    """Whether it is a number with no unit, and so surely no name such as `99%` or `7b`."""
    found = numeral(cell)
    return found is not None and not found.unit


def count_numerals(cells: Iterable[str]) -> int:
    return sum(numeral(cell) is not None for cell in cells)
