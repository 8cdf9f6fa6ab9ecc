"""What every format is read as: a header, and rows of text a chunk at a time."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from peekproof.errors import Fault, InvalidInputError

# So few rows die before the garbage collector looks at them, which doubles the speed.
CHUNK_ROWS = 500


class Chunk(NamedTuple):
    lines: Sequence[int]
    """The line of the file on which each row begins, or the row's number if it has no lines."""
    columns: Sequence[Any]

    def keep(self, kept: Sequence[object]) -> "Chunk":
        if all(kept):
            return self
        return Chunk(
            list(compress(self.lines, kept)), [list(compress(c, kept)) for c in self.columns]
        )


class Table:
    header: list[str]
    headings: Sequence[str] = ()
    """Its sheet's name, and what stands above the header."""
    separator = ","
    counted_in = "row"
    notes: Sequence[str] = ()
    is_log = False
    """Whether an evaluation tool wrote it, so that a run that broke has no score."""

    def chunks(self) -> Iterator[Chunk]:
        """The rows below the header, without the empty ones, as often as it is called."""
        raise NotImplementedError


def chunk_of(lines: Sequence[int], columns: Iterable[Iterable[object]]) -> Iterator[Chunk]:
    """Typed cells as text: one chunk, or none if every row is empty."""
    texts = [[cell if type(cell) is str else text_of(cell) for cell in c] for c in columns]
    chunk = Chunk(lines, texts).keep(list(map(any, zip(*texts, strict=True))))
    if chunk.lines and texts:
        yield chunk


def text_of(cell: object) -> str:
    """A typed cell as a CSV file would hold it."""
    if isinstance(cell, float | np.float32):
        if not cell.is_integer():
            return str(cell) if cell == cell else ""
        # A column of whole ids turns into floats once it has a gap. Large ones lose digits then,
        # and in the form 9e+15 are refused as rounded.
        exact = abs(cast(float, cell)) < (2**53 if isinstance(cell, float) else 2**24)
        return str(int(cell)) if exact else np.format_float_scientific(cell, trim="-")
    if isinstance(cell, date):
        return cell.isoformat()
    return "" if cell is None else str(cell)


def refusal(line: int, detail: str) -> InvalidInputError:
    return InvalidInputError(
        "The file cannot be read as a table.", [Fault(location=f"line {line}", detail=detail)]
    )
