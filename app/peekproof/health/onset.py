"""Tells a fault that began after a decision, as a rollout does, from one that was there before."""

import numpy as np
from msgspec import Struct
from scipy.special import chdtri, xlogy

from peekproof.stats.arrays import Bools, Ints

# The counts are noted each time that the units have grown by an eighth, from so many on.
_GROWTH, _FIRST, _MOST_NOTES = 8, 32, 32
# The level at which the counts changed. It is low because the best of many moments is taken.
_CHANGE_ALPHA = 1e-4


class Note(Struct, array_like=True):
    """The counts as they stood at so many units."""

    units: int
    tally: dict[str, list[int]]
    failing: bool


def steps_to_note(notes: list[Note], units: Ints) -> list[int]:
    """Given the units at each step, which fall only as people are merged."""
    units = np.maximum.accumulate(units)
    steps: list[int] = []
    last = notes[-1].units if notes else 0
    while True:
        step = int(units.searchsorted(last + max(last // _GROWTH, _FIRST)))
        if step == len(units):
            return steps
        steps.append(step)
        last = int(units[step])


def keep(notes: list[Note], new: Note) -> None:
    """A long fault keeps only its first note and its latest, so its onset is never crowded out."""
    if new.failing and [note.failing for note in notes[-2:]] == [True, True]:
        notes.pop()
    notes[:] = [*notes, new][-_MOST_NOTES:]


def began_after(
    decided: int, units: list[int], holds: Bools, cells: Ints, analysed: Ints | None
) -> bool:
    """Whether a symptom that holds now began no sooner than the last note before `decided` units.

    There is a row for each of the notes' `units`, then one for the present. `cells` are counts
    that grow in fixed proportions while nothing changes, so a fault that was always there leaves
    them in step. The onset is the note whose two sides a likelihood ratio test best tells apart.
    A fault that can sway a look at once gives its `analysed` units, and must begin a note later.
    """
    sound = np.flatnonzero(~holds)
    if not len(sound):
        return False
    found = int(sound[-1]) + 1
    before = cells[:found]
    table = np.stack([before, np.maximum(cells[found] - before, 0)]).astype(np.float64)
    rows, columns = table.sum(axis=2, keepdims=True), table.sum(axis=0, keepdims=True)
    expected = rows * columns / np.maximum(rows.sum(axis=0), 1)
    change = 2 * (xlogy(table, table) - xlogy(table, expected)).sum(axis=(0, 2))
    onset = int(change.argmax())
    after = onset + 1 == len(units) or units[onset + 1] >= decided
    if analysed is not None:
        after = onset > 0 and analysed[onset - 1] >= decided
    return bool(after and change[onset] > chdtri(cells.shape[1] - 1, _CHANGE_ALPHA))
