"""Holds and sorts more rows than fit in memory."""

import pickle
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
from msgspec import msgpack
from numpy.typing import ArrayLike

from peekproof.stats.arrays import Ints

_BYTES_IN_MEMORY = 16 * 2**20
_RUN = 50_000
_BLOCK = 500
_FEWEST_BLOCKS = 20


class Tape:
    """Blocks of any data. Past a size they go to a file with no name, which no crash leaves."""

    def __init__(self) -> None:
        self._blocks: list[bytes | range] = []
        """Each one itself, or its place in the file."""
        self._file: IO[bytes] | None = None
        self._size = 0

    def write(self, block: Any) -> int:
        """Gives the block's number. All writing comes before any reading."""
        packed = pickle.dumps(block)
        self._size += len(packed)
        if self._size <= _BYTES_IN_MEMORY:
            self._blocks.append(packed)
        else:
            file = self._file = self._file or TemporaryFile()  # noqa: SIM115
            self._blocks.append(range(start := file.tell(), start + file.write(packed)))
        return len(self._blocks) - 1

    def read(self, number: int) -> Any:
        if isinstance(block := self._blocks[number], range):
            assert self._file
            self._file.seek(block.start)
            block = self._file.read(len(block))
        return pickle.loads(block)

    def __iter__(self) -> Iterator[Any]:
        return map(self.read, range(len(self._blocks)))

    def close(self) -> None:
        self._blocks.clear()
        if self._file:
            self._file.close()


class Part(NamedTuple):
    """Some rows, column by column: the whole numbers that they are sorted by, and the rest."""

    keys: Ints
    numbers: Ints
    columns: Sequence[list[Any]]

    @property
    def size(self) -> int:
        return len(self.keys[0])

    def cut(self, start: int, end: int | None) -> "Part":
        columns = [column[start:end] for column in self.columns]
        return Part(self.keys[:, start:end], self.numbers[:, start:end], columns)


class Sorter:
    """Takes rows in any order, and then gives them back sorted. No two may have the same keys."""

    def __init__(self, columns: Any = tuple[()]) -> None:
        """`columns` is their type: a tuple of lists."""
        self._tape, self._decode = Tape(), msgpack.Decoder(columns).decode
        self._held: list[Part] = []
        self._firsts: list[tuple[list[int], int]] = []
        """Each block's least keys, and its number."""
        self._runs = self._stored = self.count = 0
        self.close = self._tape.close

    def add(
        self, keys: Sequence[ArrayLike], *columns: list[Any], numbers: Sequence[Ints] = ()
    ) -> None:
        """Columns of whole `numbers` are far quicker than others."""
        table = np.array([*keys, *numbers], np.int64)
        if (part := Part(table[: len(keys)], table[len(keys) :], columns)).size:
            self._held.append(part)
            self.count += part.size
        if self.count - self._stored >= _RUN:
            self._store_run()

    def __iter__(self) -> Iterator[Part]:
        """Reads blocks in the order of their least keys. What precedes the next one is ready."""
        if self._held:
            self._store_run()
        firsts, rest = sorted(self._firsts), list[Part]()
        # Up to a block of each run is left over, and sorted again.
        group = max(self._runs, _FEWEST_BLOCKS)
        for end in range(group, len(firsts) + group, group):
            part = _sorted([*rest, *(self._block(n) for _, n in firsts[end - group : end])])
            ready = part.size
            if end < len(firsts):
                ready = bisect_left(part.keys.T, firsts[end][0], key=np.ndarray.tolist)
            rest = [part.cut(ready, None)]
            yield part.cut(0, ready)

    def _store_run(self) -> None:
        run, self._held = _sorted(self._held), []
        for start in range(0, run.size, _BLOCK):
            keys, numbers, columns = run.cut(start, start + _BLOCK)
            number = self._tape.write((keys, numbers, msgpack.encode(columns)))
            self._firsts.append((keys[:, 0].tolist(), number))
        self._runs, self._stored = self._runs + 1, self.count

    def _block(self, number: int) -> Part:
        keys, numbers, columns = self._tape.read(number)
        return Part(keys, numbers, self._decode(columns))


def _sorted(parts: Sequence[Part]) -> Part:
    keys = np.concatenate([part.keys for part in parts], axis=1)
    order = np.lexsort(keys[::-1])
    columns = zip(*(part.columns for part in parts), strict=True)
    cells = (np.fromiter(chain.from_iterable(pieces), object, len(order)) for pieces in columns)
    numbers = np.concatenate([part.numbers for part in parts], axis=1).take(order, axis=1)
    return Part(keys[:, order], numbers, [column[order].tolist() for column in cells])
