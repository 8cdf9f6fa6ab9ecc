"""Columns of names as integers, so that a million rows can be grouped and paired by numpy."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, count

import numpy as np
from msgspec import msgpack

from peekproof.files.cells import Cells
from peekproof.stats.arrays import Ints


class Codes(Cells):
    """Reads each cell as the number of the first row that holds the same text."""

    def __init__(self) -> None:
        self.of: dict[str, int] = {}
        self._rows = 0

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Ints:
        start, self._rows = self._rows, self._rows + len(cells)
        with suppress(KeyError):
            return np.fromiter(map(self.of.__getitem__, cells), np.int64, len(cells))
        codes = map(self.of.setdefault, map(str.strip, cells), count(start))
        return np.fromiter(codes, np.int64, len(cells))


class Hashes(Cells):
    """For a column of which only the pattern matters: it keeps no text."""

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Ints:
        return np.fromiter(map(hash, cells), np.int64, len(cells))


class Ids(Hashes):
    """Hashes with their text packed away: a dictionary of a million ids is slow to fill."""

    def __init__(self) -> None:
        self._packed: list[tuple[int, bytes]] = []

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> Ints:
        ids = list(map(str.strip, cells))
        self._packed.append((len(ids), msgpack.encode(ids)))
        return super().read(ids, lines, name)

    def text(self, row: int) -> str:
        for size, packed in self._packed:
            if row < size:
                return str(msgpack.decode(packed)[row])
            row -= size
        raise IndexError(row)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(msgpack.decode(packed) for _, packed in self._packed)


def first_rows(hashes: Ints) -> Ints:
    """The codes that `Codes` would give, which unlike hashes are the same in every process."""
    if np.diff(np.sort(hashes)).all():
        return np.arange(len(hashes))
    order = np.argsort(hashes)
    ordered, codes = hashes[order], np.empty_like(order)
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    codes[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    return codes


def dense(values: Ints) -> Ints:
    """The codes 0, 1, 2… in the order of the values."""
    return np.unique(values, return_inverse=True)[1]


def combine(first: Ints, second: Ints) -> Ints:
    """One code for each distinct pair of codes."""
    return dense(first * (second.max() + 1) + second)


def distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def determines(first: Ints, second: Ints) -> bool:
    """Whether rows with the same code in `first` always have the same one in `second`."""
    latest = np.empty(first.max() + 1, np.int64)
    latest[first] = second
    return bool((latest[first] == second).all())


def occurrences(codes: Ints) -> Ints:
    """How many earlier rows have each row's code."""
    order = np.argsort(codes, kind="stable")
    earlier = np.empty_like(codes)
    earlier[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return earlier
