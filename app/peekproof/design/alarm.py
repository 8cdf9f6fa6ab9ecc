"""The harm alarm's rule, which is the same for every experiment."""

from peekproof.design.metric import Effect
from peekproof.design.registration import Design
from peekproof.stats.arrays import Floats
from peekproof.stats.mixture import multiplier

ALARM_ALPHA = 0.01
_FOR_COLLAPSES = 0.1
TOLERATED_LOSS = Effect(relative=0.1)
"""On a primary metric. A guardrail has its margin."""

# The mixture is as wide as the standard error from this many units in each variant.
_PRIOR_UNITS = 8


def alarm_alpha(design: Design, *, collapse: bool = False) -> float:
    """Each watched comparison's share: for its totals, or for a `collapse` part-way."""
    watched = sum(metric.role != "secondary" for metric in design.metrics)
    alpha = ALARM_ALPHA * (_FOR_COLLAPSES if collapse else 1 - _FOR_COLLAPSES)
    return alpha / (watched * (len(design.variants) - 1))


def alarm_boundary(information: Floats, alpha: float) -> Floats:
    """The z of harm at which it sounds, given n₀n₁/(n₀ + n₁)."""
    return multiplier(information * 2 / _PRIOR_UNITS, alpha, sides=1)


def sketch_stride(count: int) -> int:
    """A quantile is read when its count of values is a multiple of this: 8 times a doubling."""
    return 1 << max(count.bit_length() - 4, 4)
