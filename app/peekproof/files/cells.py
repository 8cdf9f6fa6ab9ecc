"""What a column of text means. A convention holds for a whole column, never row by row."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from peekproof.errors import MAX_FAULTS, Fault, InvalidInputError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nat", "null", "none", "\\n", "(not set)"})
_LISTED = 20


def plain(text: str) -> str:
    """Text without its letter case, its outer spaces and its typographic forms."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and with no control characters."""
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(shown, names[:_LISTED])) + more


def refuse_cells(name: str, faults: Sequence[tuple[int, str, str]]) -> None:
    """Raises if there are faults, each a line, a cell and the rest of a sentence about it."""
    if faults:
        raise InvalidInputError(
            f"Column {shown(name)} has cells that cannot be read.",
            [
                Fault(location=f"line {line}, column {shown(name)}", detail=f"{shown(cell)} {why}")
                for line, cell, why in faults[:MAX_FAULTS]
            ],
        )


class UndecidedError(Exception):
    """A cell reads two ways, and nothing so far has said which is meant."""


class Cells:
    """Reads one column, a chunk at a time. This base keeps the cells as trimmed text."""

    def begin(self, separator: str) -> None:
        """A file begins, which may have conventions of its own."""

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Any:
        return list(map(str.strip, cells))

    def decide(self, chunks: Iterable[tuple[Sequence[str], Sequence[int]]]) -> None:
        """Settles the column's convention from all of its cells and their lines."""


class TwoWayCells(Cells):
    """A column that is written in one of two conventions, such as day first or month first."""

    conventions: ClassVar[tuple[str, str]]

    def __init__(self, convention: str | None) -> None:
        self._asked = convention
        self.begin(",")

    def begin(self, separator: str) -> None:
        self._separator = separator
        self._convention = self._asked
        self._reason = "as was asked"
        self._surveyed = False

    def parse(self, text: str, convention: str) -> Any:
        """The value of a plain cell, or None if it has none under this convention."""
        raise NotImplementedError

    def presume(self, text: str) -> str | None:
        """The convention that custom gives an ambiguous cell when its column is silent."""
        raise NotImplementedError

    def explain(self, text: str, ambiguous: bool) -> str:
        """Why a cell cannot be read, and the fix."""
        raise NotImplementedError

    def decide(self, chunks: Iterable[tuple[Sequence[str], Sequence[int]]]) -> None:
        self._surveyed = True
        for cells, lines in chunks:
            for cell, line in dict(zip(cells, lines, strict=True)).items():
                if self._learn(self._readings(plain(cell)), cell, line):
                    return

    def _read_each(self, cells: Sequence[str], lines: Sequence[int], name: str) -> list[Any]:
        values: dict[str, Any] = {}
        faults = []
        for cell, line in zip(cells, lines, strict=True):
            if cell not in values:
                try:
                    values[cell] = self._read_one(cell, line)
                except ValueError as error:
                    faults.append((line, cell, str(error)))
        refuse_cells(name, faults)
        return [values[cell] for cell in cells]

    def _read_one(self, cell: str, line: int) -> Any:
        text = plain(cell)
        if text in MISSING:
            return None
        if self._convention and (value := self.parse(text, self._convention)) is not None:
            return value
        readings = self._readings(text)
        if not readings:
            raise ValueError(self.explain(text, ambiguous=False))
        if self._convention:
            raise ValueError(
                f"does not fit its column, which is read {self._convention} ({self._reason}). "
                "Write the whole column one way."
            )
        if self._learn(readings, cell, line) or len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if not self._surveyed:
            raise UndecidedError
        if convention := self.presume(text):
            self._convention, self._reason = convention, f"from {shown(cell)} on line {line}"
            return readings[convention]
        raise ValueError(self.explain(text, ambiguous=True))

    def _readings(self, text: str) -> dict[str, Any]:
        values = {convention: self.parse(text, convention) for convention in self.conventions}
        return {convention: value for convention, value in values.items() if value is not None}

    def _learn(self, readings: dict[str, Any], cell: str, line: int) -> bool:
        """A cell that only one convention can read settles the column."""
        if len(readings) == 1:
            self._convention = next(iter(readings))
            self._reason = f"from {shown(cell)} on line {line}"
        return len(readings) == 1
