"""Numbers and truth values as spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np

from peekproof.files.cells import MISSING, TwoWayCells, plain, refuse_cells, shown
from peekproof.stats.arrays import Floats

Decimal = Literal["point", "comma"]

_POINT, _COMMA = "with a decimal point", "with a decimal comma"
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero"], 1.0)
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso"], 0.0)
_SIGN = re.compile(r" ?([$€£¥₹%]) ?")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
# With a decimal point. Groups are of three digits, or of two and then three as in India.
_NUMBER = re.compile(
    r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?"
    r"|[+-]?[1-9](?:\d{0,2}([, '’])\d{3}(?:\1\d{3})*|\d?(?:,\d\d)+,\d{3})(?:\.\d*)?",
    re.ASCII,
)
_SWAP_MARKS = str.maketrans(".,", ",.")
_DROP_GROUPS = str.maketrans("", "", ", '’")


class Numbers(TwoWayCells):
    """Reads a column as floats. A missing value (empty, NA, null) is NaN; 85% is 0.85.

    In a file that commas separate, `1.234` has a decimal point unless its column shows otherwise.
    """

    conventions = (_POINT, _COMMA)

    def __init__(self, decimal: Decimal | None = None) -> None:
        super().__init__({"point": _POINT, "comma": _COMMA, None: None}[decimal])
        self._first_sign: tuple[str, str] | None = None

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Floats:
        text = "\n".join(cells)
        values = self._read_bare(cells, text)
        if values is None:
            values = np.array(self._read_each(cells, lines, name), dtype=np.float64)
            self._check_signs(cells, values, lines, name)
        elif self._first_sign is None or self._first_sign[0]:
            self._check_signs(cells, values, lines, name)
        return values

    def _read_bare(self, cells: Sequence[str], text: str) -> Floats | None:
        """The quick way, for digits with at most the column's own decimal mark."""
        if "_" in text or ("." in text and self._convention != _POINT):
            return None
        if self._convention == _COMMA:
            cells = [cell.replace(",", ".") for cell in cells]
        empty = cells.count("")
        if not empty and len(text) == 2 * len(cells) - 1 and (digits := text[::2]).isdigit():
            with suppress(UnicodeError):  # Right and wrong, or a rating: one digit a cell.
                return (np.frombuffer(digits.encode("ascii"), np.uint8) - ord("0")).astype(float)
        with suppress(ValueError):
            filled = [cell or "nan" for cell in cells] if empty else cells
            values = np.fromiter(map(float, filled), np.float64, len(cells))
            if np.isfinite(values).sum() + empty == len(cells):
                return values
        return None

    def _check_signs(
        self, cells: Sequence[str], values: Floats, lines: Sequence[int], name: str
    ) -> None:
        """Dollars do not add to euros, nor 85% to 85."""
        for index in np.flatnonzero(np.abs(values) > 0).tolist():
            cell = cells[index]
            sign = "".join(_SIGN.findall(plain(cell)))
            self._first_sign = self._first_sign or (sign, cell)
            if sign != self._first_sign[0]:
                why = f"is not in the unit of {shown(self._first_sign[1])}. Use one for the column."
                refuse_cells(name, [(lines[index], cell, why)])

    def parse(self, text: str, convention: str) -> float | None:
        if text in _TRUTH:
            return _TRUTH[text]
        percent = "%" in text
        text = _SIGN.sub("", text, count=1).replace("−", "-")
        if negative := _NEGATIVE.fullmatch(text):
            text = "-" + (negative[1] or negative[2])
        if convention == _COMMA:
            text = text.translate(_SWAP_MARKS)
        if not _NUMBER.fullmatch(text) or (percent and "e" in text):
            return None
        value = float(text.translate(_DROP_GROUPS) + ("e-2" if percent else ""))
        return value if math.isfinite(value) else None

    def parse_either(self, text: str) -> float | None:
        """For a cell whose column has not been settled: with a decimal point if it can be."""
        readings = (self.parse(text, convention) for convention in self.conventions)
        return next((value for value in readings if value is not None), None)

    def presume(self, text: str) -> str | None:
        return _POINT if self._separator == "," and "." in text else None

    def explain(self, text: str, ambiguous: bool) -> str:
        if not ambiguous:
            return "is not a finite number. Write one, or leave the cell empty if there is none."
        return (
            f"is {self.parse(text, _POINT):g} {_POINT} and {self.parse(text, _COMMA):g} {_COMMA}, "
            "and no other cell says which. Set the option `decimal` to point or comma."
        )


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a truth value or a mark for a missing one, and so no name."""
    text = plain(cell)
    return text in MISSING or Numbers().parse_either(text) is not None
