"""What every two-sample test returns."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

Ends = tuple[float, float]


@dataclass(frozen=True)
class Finding:
    """Treatment against control. `interval(alpha)` excludes zero just when `p_value < alpha`."""

    estimate: float
    statistic: float | None
    p_value: float | None
    interval: Callable[[float], Ends]
    degrees_of_freedom: float | None = None
    exact: bool = False
    obstacle: str | None = None
    """Why the data cannot bound the difference at any alpha."""


def unbounded(estimate: float, p_value: float | None, obstacle: str) -> Finding:
    return Finding(estimate, None, p_value, lambda _: (-inf, inf), obstacle=obstacle)


def identical() -> Finding:
    return unbounded(0.0, 1.0, "the scores are identical, so their difference has zero variance")


def crossing(excess: Callable[[float], float], at_zero: float, span: Ends, scale: float) -> float:
    """Where a rising function reaches zero within `span`, to a billionth of `scale`.

    `at_zero` stands for `excess(0)` and comes from the p-value itself, so that rounding cannot
    put a bound on the wrong side of zero: the root is positive just when `at_zero` is negative.
    """
    low, high = (0.0, span[1]) if at_zero < 0 else (span[0], 0.0)
    below = at_zero if low == 0 else excess(low)
    above = at_zero if high == 0 else excess(high)
    if below >= 0:
        return low
    if above <= 0:
        return high
    # Imported here because it takes longer to load than most comparisons take to run.
    from scipy.optimize import brentq

    tolerance = max(scale * 1e-9, 1e-300)
    root = brentq(lambda x: excess(x) if x else at_zero, low, high, xtol=tolerance, maxiter=2000)
    return max(root, tolerance) if at_zero < 0 else root
