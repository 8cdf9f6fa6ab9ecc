"""CSV as people save it: with any separator, a title, or empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

from peekproof.files.cells import plain
from peekproof.files.numbers import is_value
from peekproof.files.opener import File
from peekproof.files.table import CHUNK_ROWS, Chunk, Table, refusal

_SEPARATORS = ",;\t|"
_BLOCK_CHARACTERS = 2**17
_HEAD_LINES = 100
_HEAD_CHARACTERS = 200_000
_STACKED_LINES = 3
_LINE_BREAK = re.compile(r"\r\n?|\n")
_LETTER = re.compile(r"[^\W\d]")
_REMARK = re.compile(r"# |```|sep=")


class CsvTable(Table):
    """The header is the early row that has most of the `expected` names.

    Failing that it is the first row that spans the table, so a title above it is passed over.
    """

    counted_in = "line"

    def __init__(self, file: File, expected: Collection[str] = ()) -> None:
        self._file = file
        with file.lines() as lines:
            head = _head(lines)
        names = {plain(name) for name in expected}
        headers = [_find_header(head, separator, names) for separator in _SEPARATORS]
        _, self.separator, self.header_line, self.header = max(headers, key=lambda h: h.merit)
        above = "".join(head[: self.header_line - 1])
        if stacked := _stacked_header(head, self.separator):
            self.header_line, self.header, above = _STACKED_LINES, stacked, head[0]
        self.headings = [" ".join(above.replace(self.separator, " ").split())]

    def chunks(self) -> Iterator[Chunk]:
        with self._file.lines() as text:
            above = islice(text, self.header_line - 1, None)
            ((_, _, line),) = self._records(above, self.header_line, 1)
            while block := text.read(_BLOCK_CHARACTERS) + text.readline():
                if (columns := self._split(block)) and self._is_tidy(columns):
                    yield Chunk(range(line, line := line + len(columns[0])), columns)
                    continue
                own = list(io.StringIO(block, newline=""))
                for lines, rows, after in self._records(chain(own, text), line, len(own)):
                    line = after
                    yield from self._chunk(lines, rows)

    def _split(self, block: str) -> list[list[str]] | None:
        """The columns of full rows that need no parser, in half of the time that one takes."""
        mark, stride = self.separator, len(self.header) + 1
        block = block.replace("\r\n", "\n") if "\r" in block else block
        if '"' in block or "\r" in block or len(block) > 2 * _BLOCK_CHARACTERS:
            return None
        flat = block.replace("\n", f"{mark}\n{mark}")
        if " " in flat and f"{mark} " in mark + flat:
            return None
        cells, rows = flat.split(mark), (len(flat) - len(block)) // 2
        if cells.pop() or len(cells) != rows * stride:
            return None
        is_full = cells[stride - 1 :: stride].count("\n") == rows
        return [cells[at::stride] for at in range(stride - 1)] if is_full else None

    def _records(
        self, text: Iterator[str], first: int, count: int
    ) -> Iterator[tuple[Sequence[int], list[list[str]], int]]:
        """Some rows at a time, until `count` lines are read: their lines, they, and the next."""
        reader = _reader(text, self.separator, strict=True)
        while (left := count - reader.line_num) > 0:
            start, rows = first + reader.line_num, list[list[str]]()
            try:
                rows.extend(islice(reader, min(left, CHUNK_ROWS)))
            except csv.Error as error:
                raise refusal(
                    _starts(start, rows)[-1],
                    f"A quote is out of place or a cell is too long ({error}). "
                    'Inside quotes, write a quote as "".',
                ) from None
            lines = range(start, first + reader.line_num)
            yield lines if len(lines) == len(rows) else _starts(start, rows)[:-1], rows, lines.stop

    def _chunk(self, lines: Sequence[int], rows: list[list[str]]) -> Iterator[Chunk]:
        columns = list(zip(*rows, strict=False))
        if set(map(len, rows)) != {len(self.header)} or not self._is_tidy(columns):
            lines, rows = self._tidy(lines, rows)
            columns = list(zip(*rows, strict=True))
        if rows:
            yield Chunk(lines, columns)

    def _is_tidy(self, columns: Sequence[Sequence[str]]) -> bool:
        return all(map(str.strip, columns[0])) and self.header[0] not in columns[0]

    def _tidy(
        self, lines: Sequence[int], rows: list[list[str]]
    ) -> tuple[list[int], list[list[str]]]:
        width = len(self.header)
        kept = {}
        for line, row in zip(lines, rows, strict=True):
            cells = _trim(row)
            # Files that were joined end to end repeat their header.
            if not cells or cells == ["```"] or (cells == self.header and _has_words(cells)):
                continue
            if len(row) < width or len(cells) > width:
                raise refusal(
                    line,
                    f"The row has {len(row)} cells but the header, on line {self.header_line}, "
                    f"has {width}. Put quotes around a cell that holds {self.separator!r}, keep "
                    "the separators of empty cells, name every column, and delete notes.",
                )
            kept[line] = row[:width]
        return list(kept), list(kept.values())


class _Header(NamedTuple):
    merit: tuple[int, ...]
    separator: str
    line: int
    names: list[str]


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for number, line in enumerate(islice(lines, _HEAD_LINES), start=1):
        if len(line) > _HEAD_CHARACTERS:
            raise refusal(number, f"A line may hold {_HEAD_CHARACTERS:,} characters.")
        head.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    return head


def _find_header(head: list[str], separator: str, expected: set[str]) -> _Header:
    rows: dict[int, list[str]] = {}
    reader, line = _reader(iter(head), separator, strict=False), 1
    with suppress(csv.Error):
        for row in reader:
            if (cells := _trim(row)) and not (len(cells) == 1 and _REMARK.match(cells[0])):
                rows[line] = cells
            line = reader.line_num + 1
    if not rows:
        return _Header((), separator, 0, [])
    matches = {line: len(expected & set(map(plain, row))) for line, row in rows.items()}
    line = max(matches, key=matches.__getitem__)
    if not matches[line]:
        line = _first_spanning_row(rows)
    names = rows[line]
    fitting = sum(1 < len(row) <= len(names) for below, row in rows.items() if below >= line)
    # Decimal commas also split rows evenly, but leave them under no header of words.
    # After an unnamed index, even `yes` and `no` are names.
    has_words = any(_is_word(name) or (name.isalpha() and not names[0]) for name in names[:100])
    merit = (matches[line], has_words, fitting, -line, len(names))
    return _Header(merit, separator, line, names)


def _stacked_header(head: list[str], separator: str) -> list[str] | None:
    """pandas saves a pivot under three rows: its values, its columns, and its index's names."""
    try:
        top, middle, index = map(_trim, _reader(iter(head[:_STACKED_LINES]), separator, False))
    except (csv.Error, ValueError):
        return None
    keys = len(index)
    spans, columns = top[keys:], middle[keys:]
    # A name that spans several columns is repeated, or in a workbook left out.
    is_spanning = 0 < len(set(spans) - {""}) < len(columns) and spans[0] and not any(top[:keys])
    if not (is_spanning and index and all(map(_is_word, index)) and all(columns)):
        return None
    if len(set(spans) - {""}) > 1:
        over = (next(filter(None, spans[at::-1])) for at in range(len(columns)))
        columns = [f"{name}_{span}" for name, span in zip(columns, over, strict=True)]
    return index + columns


def _first_spanning_row(rows: dict[int, list[str]]) -> int:
    width = Counter(map(len, reversed(rows.values()))).most_common(1)[0][0]
    # The first column may go unnamed, as a data frame's index does.
    spanning = [line for line, row in rows.items() if len(row) >= width and all(row[1:width])]
    # "# " begins a remark if names follow it, and otherwise the header itself, as in NumPy's files.
    named = next((line for line in spanning if not rows[line][0].startswith("# ")), None)
    first = named if named and _has_words(rows[named]) else min(spanning or rows)
    if not _has_words(rows[first]):
        # Rows that lack their last cells can hide the width; a row of data is never a title.
        return min(line for line, row in rows.items() if len(row) > 1 or line == first)
    return first


def _has_words(cells: list[str]) -> bool:
    return all(_is_word(cell) for cell in cells[:100] if cell)


def _is_word(cell: str) -> bool:
    return bool(_LETTER.search(cell)) and not is_value(cell)


def _reader(lines: Iterator[str], separator: str, strict: bool) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _trim(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _starts(start: int, rows: list[list[str]]) -> list[int]:
    """The line on which each row begins, and then the line after the last."""
    heights = (1 + len(_LINE_BREAK.findall(",".join(row))) for row in rows)
    return list(accumulate(heights, initial=start))
