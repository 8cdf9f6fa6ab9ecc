"""Columns that stay text: ids, variants and segment levels."""

import re
from collections import Counter
from collections.abc import Sequence

from peekproof.files.cells import MISSING, Cells, plain, refuse_cells, shown

_MAX_LENGTH = 256
_NO_ID = frozenset({"", "NULL", "null", "\\N", "NaN", "nan", "<NA>", "#N/A", "(not set)"})
_ROUNDED = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")


class Identifiers(Cells):
    """Ids as they are written, so that 042 is not 42. A missing one is None."""

    def __init__(self, required: bool) -> None:
        self._required = required

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Sequence[str | None]:
        ids = list(map(str.strip, cells))
        complete, longest = _NO_ID.isdisjoint(ids), max(map(len, ids))
        if (self._required and not complete) or "+" in "".join(ids) or longest > _MAX_LENGTH:
            faults = zip(lines, ids, (self._fault(id, name) for id in ids), strict=True)
            refuse_cells(name, [(line, cell, fault) for line, cell, fault in faults if fault])
        return ids if complete else [None if cell in _NO_ID else cell for cell in ids]

    def _fault(self, cell: str, name: str) -> str | None:
        if self._required and cell in _NO_ID:
            return (
                "is no id, and every row needs one. Fill it in, or leave such rows out: set the "
                f"option `where` to {shown(f'{name}!={cell}')}."
            )
        if len(cell) > _MAX_LENGTH:
            return f"is longer than {_MAX_LENGTH} characters."
        if _ROUNDED.fullmatch(cell):
            return "is an id that a spreadsheet has rounded. Export the column again, as text."
        return None


class LabelCells(Cells):
    """Registered names, in any letter case. Others are kept as they are, to be refused later."""

    def __init__(self, names: list[str]) -> None:
        self._names = set(names)
        clashes = Counter(map(plain, names))
        # "none" is a likely name for a group, and so must not pass for an empty cell.
        self._spellings: dict[str, str | None] = dict.fromkeys(MISSING - {"none"} - set(clashes))
        self._spellings |= {plain(name): name for name in names if clashes[plain(name)] == 1}

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> list[str | None]:
        labels = {cell: self._label(cell) for cell in set(cells)}
        return list(map(labels.__getitem__, cells))

    def _label(self, cell: str) -> str | None:
        text = cell if cell in self._names else cell.strip()
        return text if text in self._names else self._spellings.get(plain(text), text)


def loosely(id: str) -> str:
    """An id without what an export may change: its letter case, leading zeros, and a `.0`."""
    return id.lower().removesuffix(".0").lstrip("0")
