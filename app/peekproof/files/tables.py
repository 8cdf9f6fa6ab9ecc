"""One file or several as one table, with the rows that `where` keeps."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from operator import itemgetter
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from peekproof.errors import InvalidInputError
from peekproof.files.cells import MISSING, Cells, UndecidedError, listed, plain, shown
from peekproof.files.formats import TableSource, naming, table_of
from peekproof.files.opener import File
from peekproof.files.table import CHUNK_ROWS, Chunk, Table, refusal

K = TypeVar("K")
Progress = Callable[[str, float], None]

FILE, ROW = "@file", "@row"
"""In place of a column: the file that a row is in, and its place there."""
UNNAMED = "Unnamed: "
"""Before its position, the name of a column with none, as in pandas."""

# Lines of later files are counted on from a multiple of this, so that a line tells its file.
LINES_A_FILE = 10**12
_TOTAL = re.compile(r"(grand )?totals?:?|(sum|summe|average|avg|mean):?")
_CONDITION = re.compile(r"(.+?)(!?=)=?(.*)", re.DOTALL)


class Column(NamedTuple):
    """Where some cells are found in a chunk's columns, and how they are read."""

    name: str
    pick: Callable[[Sequence[Sequence[str]]], Sequence[str]]
    cells: Cells


class _Part(NamedTuple):
    name: str
    table: Table
    file: File | None


class Tables:
    """Columns of one name, in any letter case, are one column. It is empty where a file lacks it.

    Several files also have the column `@file`: the part of each one's name that tells it apart.
    """

    rows_are = "rows"
    """What to call them, if they are not the file's own."""

    def __init__(self, parts: Sequence[_Part]) -> None:
        self._parts = parts
        self.several = len(parts) > 1
        self.header = list(parts[0].table.header)
        self._places = [list(range(len(self.header)))]
        for part in parts[1:]:
            self._places.append(self._merge(part.table.header))
        self.header = [name or f"{UNNAMED}{at}" for at, name in enumerate(self.header)]
        self.header += [FILE] * self.several
        self._labels = _labels([part.name for part in parts])
        self.headings = [text for part in parts for text in part.table.headings if text]
        self.file_names = [PurePath(part.file.name).name for part in parts if part.file]
        self.notes = [note for part in parts for note in part.table.notes]
        self.is_log = all(part.table.is_log for part in parts)
        self.conditions: dict[tuple[int, bool], set[str]] = defaultdict(set)
        """By a column and whether they are wanted, the cells that `where` names."""
        self._spared: dict[tuple[int, bool], Callable[[Chunk], Sequence[bool]]] = {}
        self.left_out = 0

    @classmethod
    def open(
        cls,
        sources: list[TableSource],
        expected: Collection[str],
        sheet: str | None,
        cleanup: ExitStack,
    ) -> "Tables":
        parts = []
        for number, source in enumerate(sources, 1):
            file = source if isinstance(source, File) else None
            name = ((file and file.name) or f"table {number}") if len(sources) > 1 else ""
            with naming(name):
                parts.append(_Part(name, table_of(source, expected, sheet, cleanup), file))
        return cls(parts)

    @classmethod
    def of(cls, table: Table) -> "Tables":
        return cls([_Part("", table, None)])

    def keep_only(self, where: str | Sequence[str] | None) -> None:
        for condition in [where] if isinstance(where, str) else where or ():
            if not (match := _CONDITION.fullmatch(condition)):
                raise InvalidInputError(
                    "The option `where` takes COLUMN=VALUE or COLUMN!=VALUE, "
                    f"not {shown(condition)}."
                )
            self.conditions[self.require(match[1].strip()), match[2] == "="].add(plain(match[3]))

    def spare(self, picked: Callable[[Chunk], Sequence[bool]], beside: Collection[int]) -> None:
        """Conditions on a file with a column of `beside` pass over picked rows' empty cells.

        Not so a condition that is about empty cells.
        """
        shared = {at for places in self._places if set(beside) & set(places) for at in places}
        for (at, wanted), named in self.conditions.items():
            if at in shared and "" not in named:
                self._spared[at, wanted] = picked

    def meet(self, *positions: int) -> bool:
        """Whether one file has all of these columns."""
        return any(set(positions) <= set(places) for places in self._places)

    def find(self, name: str, *, nested: bool = False) -> int | None:
        """The position of the column so named, in any letter case unless one matches exactly.

        With `nested`, `revenue` also finds `properties.revenue`.
        """
        titles, wanted = list(enumerate(self.header)), plain(name)
        found = (
            [at for at, title in titles if title == name]
            or [at for at, title in titles if plain(title) == wanted]
            or [at for at, title in titles if nested and plain(title).endswith(f".{wanted}")]
        )
        if len(found) > 1:
            raise InvalidInputError(
                f"Two columns are named {shown(name)}: {self.names(found)}. Rename one."
            )
        return found[0] if found else None

    def require(self, name: str) -> int:
        if (at := self.find(name, nested=True)) is not None:
            return at
        close = get_close_matches(plain(name), map(plain, self.header[:1000]), n=1)
        hint = f"Did you mean {shown(close[0])}? " if close else ""
        raise InvalidInputError(f"No column is named {shown(name)}. {hint}{self.described}")

    def names(self, positions: Sequence[int]) -> str:
        return listed([self.header[at] for at in positions])

    @property
    def described(self) -> str:
        return f"The header has {listed(self.header)}."

    @property
    def left_out_notes(self) -> list[str]:
        return [f"Rows left out by `where`: {self.left_out:,}."] if self.left_out else []

    def place(self, line: int) -> str:
        name, table, _ = self._parts[line // LINES_A_FILE]
        return f"{name and name + ', '}{table.counted_in} {line % LINES_A_FILE}"

    @cached_property
    def sample(self) -> list[list[str]]:
        """Each column's cells in the first rows of every file."""
        sample: list[list[str]] = [[] for _ in self.header]
        share = max(CHUNK_ROWS // len(self._parts), 20)
        for index, part in enumerate(self._parts):
            rows = (
                row for chunk, _ in self._kept(index) for row in zip(*chunk.columns, strict=True)
            )
            with naming(part.name, part.table.counted_in):
                for cells, more in zip(
                    sample, zip(*islice(rows, share), strict=True), strict=False
                ):
                    cells += more
        if not sample[0]:
            cause = "that `where` keeps" if self.conditions else "below its header"
            raise InvalidInputError(f"The file has no rows {cause}. {self.described}")
        return sample

    def column(self, at: int, cells: Cells) -> Column:
        return Column(self.header[at], itemgetter(at), cells)

    def levels(self, at: int, most: int = 20) -> list[str]:
        """The first different cells of a column, without the empty one."""
        found: dict[str, str] = {}
        for _, read in self.read({at: self.column(at, Cells())}):
            found = {plain(cell): cell for cell in dict.fromkeys(read[at]) if cell} | found
            if len(found) >= most:
                break
        return sorted(found.values())[:most]

    def read(
        self, columns: Mapping[K, Column], on_progress: Progress | None = None
    ) -> Iterator[tuple[Sequence[int], dict[K, Any]]]:
        """The rows in order, a chunk at a time: their lines, and each column as it was read."""
        self.left_out = 0
        for index, (name, table, file) in enumerate(self._parts):
            for column in columns.values():
                column.cells.begin(table.separator)
            offset, last = index * LINES_A_FILE, None
            with naming(name, table.counted_in):
                for chunk, left_out in self._kept(index):
                    self.left_out += left_out
                    if chunk.lines:
                        read = {key: self._read(index, c, chunk) for key, c in columns.items()}
                        last = chunk
                        yield [line + offset for line in chunk.lines] if index else chunk[0], read
                    if on_progress:
                        done = index + (file.share_read if file else 0)
                        on_progress("Reading", done / len(self._parts))
                if last:
                    _refuse_a_summary(last)

    def _read(self, index: int, column: Column, chunk: Chunk) -> Any:
        name, pick, reader = column
        cells = pick(chunk.columns)
        with suppress(UndecidedError):
            return reader.read(cells, chunk.lines, name)
        reader.decide((pick(columns), lines) for (lines, columns), _ in self._kept(index))
        return reader.read(cells, chunk.lines, name)

    def _kept(self, index: int) -> Iterator[tuple[Chunk, int]]:
        """A file's chunks under the shared header, each with how many rows were left out of it."""
        places = self._places[index]
        conditions = [item for item in self.conditions.items() if item[0][0] in places]
        conditions += [item for item in self.conditions.items() if self.header[item[0][0]] == FILE]
        for chunk in self._parts[index].table.chunks():
            size = len(chunk.lines)
            if self.several:
                own, empty = dict(zip(places, chunk.columns, strict=True)), [""] * size
                columns = [own.get(at, empty) for at in range(len(self.header) - 1)]
                chunk = Chunk(chunk.lines, [*columns, [self._labels[index]] * size])
            for (at, wanted), named in conditions:
                cells = chunk.columns[at]
                passes = {cell: (plain(cell) in named) == wanted for cell in set(cells)}
                kept = [passes[cell] for cell in cells]
                if picked := self._spared.get((at, wanted)):
                    unset = {cell for cell in passes if plain(cell) in MISSING - named}
                    rows = zip(kept, picked(chunk), cells, strict=True)
                    kept = [keep or (spared and cell in unset) for keep, spared, cell in rows]
                chunk = chunk.keep(kept)
            yield chunk, size - len(chunk.lines)

    def _merge(self, names: list[str]) -> list[int]:
        free = {plain(name): at for at, name in enumerate(self.header)}
        places = []
        for name in names:
            places.append(free.pop(plain(name), len(self.header)))
            self.header += [name] * (places[-1] == len(self.header))
        return places


def _refuse_a_summary(last: Chunk) -> None:
    label = next((cells[-1] for cells in last.columns if cells[-1].strip()), "")
    if _TOTAL.fullmatch(plain(label)):
        raise refusal(last.lines[-1], f"The row {shown(label)} sums up the others: delete it.")


def _labels(names: list[str]) -> list[str]:
    """The names without the words that they all begin or end with: `old` of `samples-old.jsonl`."""
    words = [re.split(r"([/\\_-]|\.(?!\d))", name) for name in names]
    start = len(os.path.commonprefix(words))  # noqa: RUF071
    end = len(os.path.commonprefix([each[start:][::-1] for each in words]))  # noqa: RUF071
    labels = ["".join(each[start : len(each) - end]) for each in words]
    if all(label and not label[0].isdigit() for label in labels):
        return labels
    stems = [PurePath(name).stem for name in names]
    return stems if len(set(stems)) == len(stems) else names
