"""Finds a unit's number from its key, without an index on disk.

An index on random keys dirties a page for every new unit, which costs more than all the rest of
ingestion. Instead each process keeps 8 bytes a unit: the start of its key, then its number. These
are only hints. The unit's row confirms them, so an erased or expired unit needs no invalidation.
"""

from hashlib import sha256
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from peekproof.store.prefixes import Prefixes, unfilled

_Words = NDArray[np.uint64]

_NUMBER = np.uint64(0xFFFF_FFFF)
_GROWTH = 8
_SHORT_RUN = 2048
_BLOCK = 2**21

# The writer and assignment each have a directory. Their full blocks are alike, and kept once.
_blocks = WeakValueDictionary[bytes, _Words]()


class Directory:
    """Sorted runs, merged as they grow so that few need searching and none is costly to merge."""

    def __init__(self) -> None:
        self.size = 0
        """Every unit with a lower number has been added."""
        self.unfilled: Prefixes = np.zeros(0, np.uint32)
        """Those of the last units, which are in no full page yet."""
        self._blocks: list[_Words] = []
        self._runs: list[_Words] = []
        """Of the units after the last full block."""

    def add(self, prefixes: Prefixes) -> None:
        """Takes those of the next units."""
        self.unfilled = unfilled(self.unfilled, prefixes, self.size + len(prefixes))
        while len(prefixes):
            room = _BLOCK - self.size % _BLOCK
            self._add_to_block(prefixes[:room])
            prefixes = prefixes[room:]

    def candidates(self, sought: Prefixes) -> list[int]:
        """The numbers of all units with one of these prefixes."""
        wanted = np.left_shift(sought, 32, dtype=np.uint64)
        wanted.sort()
        found: set[int] = set()
        for run in (*self._blocks, *self._runs):
            prefixes, at = wanted, run.searchsorted(wanted)
            while (hits := (run.take(at, mode="clip") ^ prefixes) <= _NUMBER).any():
                hits &= at < len(run)
                prefixes, at = prefixes[hits], at[hits]
                found.update((run[at] & _NUMBER).tolist())
                at += 1
        return sorted(found)

    def _add_to_block(self, prefixes: Prefixes) -> None:
        # In place: the allocator would keep the memory of a second array.
        run = np.arange(self.size, self.size + len(prefixes), dtype="<u8")
        run.view("<u4")[1::2] = prefixes
        run.sort()
        self.size += len(prefixes)
        full = self.size % _BLOCK == 0
        while self._runs and (full or len(self._runs[-1]) < len(run) * _GROWTH + _SHORT_RUN):
            run = np.concatenate((self._runs.pop(), run))
            run.sort(kind="stable")
        if full:
            self._blocks.append(_blocks.setdefault(sha256(run.data).digest(), run))
        else:
            self._runs.append(run)
