"""Whether a treatment that was converting has all but stopped, as when a deploy breaks it.

The days before would hide that in the totals, so two CUSUMs start afresh at any conversion. One
compares it with the control, and bounds the false alarms. The other compares it with its own past,
so that a mail to the control, or a lull in the traffic, is no collapse.
"""

from math import e, log

import numpy as np

from peekproof.looks.state import Collapse
from peekproof.stats.arrays import Bools, Floats

# A collapse leaves one in so many of the conversions that are tolerated.
_FALL = 50
# A rate swings with the hour, so a variant need keep only this share of its own.
_OF_ITS_OWN = 0.5
# The sums are kept in whole numbers, so that batching cannot round them differently.
_SCALE = 1024


def collapses(
    before: Collapse, counts: Floats, odds: float, kept: float, alpha: float
) -> tuple[Bools, Bools, Collapse]:
    """At each look: whether a collapse is proven, and whether one that was is still not over.

    `counts` has three rows: the treatment's units, the control's conversions and the treatment's.
    `odds` is the treatment's share over the control's, and `kept` what it must keep of its rate.
    """
    earlier = np.column_stack([before.counts or counts[:, 0], counts[:, :-1]])
    units, theirs, own = (counts - earlier).clip(0)
    beside = (theirs + own) * log((1 + odds * kept) / (1 + odds * kept / _FALL))
    expected = units * _OF_ITS_OWN * earlier[2] / np.maximum(earlier[0], 1)
    moves = np.stack([beside, expected * (1 - 1 / _FALL)]) - own * log(_FALL)
    totals = np.rint(moves * _SCALE).cumsum(axis=1) + np.array(before.sums)[:, None]
    sums = totals - np.minimum.accumulate(totals, axis=1).clip(max=0)
    evidence = sums.min(axis=0) / _SCALE
    # A start after the nth conversion gets a share of alpha. These shares add up to 1.
    starts = counts[2] + 1 + e
    proven = evidence >= np.log(starts * np.log(starts) ** 2 / alpha)
    latest = np.maximum.accumulate(np.arange(1, len(proven) + 1) * (proven | (evidence == 0)))
    lasts = np.append(before.lasts, proven)[latest]
    return proven, lasts, Collapse(counts[:, -1].tolist(), sums[:, -1].tolist(), bool(lasts[-1]))
