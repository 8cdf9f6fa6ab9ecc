"""Bounds a transaction by the values that it moves, which the size of a request does not tell.

One shared outcome may reach many experiments, and one exposure or link may bring a person's many
values to each.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from peekproof.units.links import Person
from peekproof.units.records import Unit

VALUES_A_TURN = 4000


def values_of(person: Person, outcomes: Mapping[bytes, int], units: Mapping[bytes, Unit]) -> int:
    """Those that a person has among the stored outcomes, and in an experiment's units."""
    count = 0
    for key in person:
        count += outcomes.get(key, 0)
        if unit := units.get(key):
            count += unit.stored_apart or len(unit.timed or ())
    return count


def portions(weights: Sequence[Sequence[int]]) -> list[int]:
    """Takes the values that each item of each job moves. Says how many of its items go now.

    The lightest jobs go whole, so that they never wait for a heavy one to finish. Of the others
    the oldest goes in part, so that it does finish.
    """
    totals, counts, room = list(map(sum, weights)), list(map(len, weights)), VALUES_A_TURN
    if sum(totals) <= room:
        return counts
    heavy = []
    for at in sorted(range(len(totals)), key=totals.__getitem__):
        if (room := room - totals[at]) < 0:
            counts[at] = 0
            heavy.append(at)
    oldest = min(heavy)
    counts[oldest] = max(1, bisect_right(list(accumulate(weights[oldest])), VALUES_A_TURN))
    return counts
