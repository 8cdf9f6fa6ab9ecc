"""Reads a warehouse's sums of products."""

from collections.abc import Sequence
from math import isfinite, sqrt

import numpy as np

from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.design.registration import Registration
from peekproof.design.summable import products
from peekproof.units.outcomes import ArmTotals, GroupTotals

NO_UNITS = GroupTotals(n=0)

# A variance this small beside the mean square is rounding error: the value is constant.
_CONSTANT = 1e-13
# Sums of cubes lose the cube of this ratio in precision, which leaves them 3 digits or so.
_FURTHEST_IN_SDS = 10_000
# How far rounding may take a figure past what is possible.
_SLACK = 1e-3


def groups_of(registration: Registration, arm: ArmTotals) -> list[GroupTotals]:
    """All of a variant's units, then those of each segment's levels, in the registered order."""
    given = arm.segments or {}
    return [
        arm,
        *(
            given.get(name, {}).get(level, NO_UNITS)
            for name, levels in registration.segments.items()
            for level in levels
        ),
    ]


def described(group: GroupTotals, name: str) -> GroupTotals:
    """One value's mean, variance and skewness, in whichever form they were given."""
    if not group.sums:
        return group
    if not group.n:
        return NO_UNITS
    n, (offset, spread, lean) = group.n, _moments(group, name)
    mean = (group.shift or {}).get(name, 0.0) + offset
    if n == 1 or spread <= 0:
        return GroupTotals.model_construct(n=n, mean=mean, variance=0.0)
    skewness = lean / spread / sqrt(spread)
    return GroupTotals.model_construct(
        n=n, mean=mean, variance=spread * n / (n - 1), skewness=skewness
    )


def lies_within(group: GroupTotals, name: str, sds: float) -> bool:
    """Whether the mean is so near its `shift` that the value's powers do not cancel."""
    offset, spread, _ = _moments(group, name)
    return offset * offset <= sds * sds * spread


def flaw_in_sums(group: GroupTotals, names: Sequence[str]) -> str | None:
    """Why no values could have these sums, or why they are too imprecise to use."""
    sums, wanted = group.sums or {}, products(names)
    if sums.keys() != wanted.keys():
        if unknown := [key for key in sums if key not in wanted]:
            return f"Unknown sum {unknown[0]!r:.110}: give exactly {list(wanted)}."
        return f"These `sums` are missing: {[key for key in wanted if key not in sums]}."
    if not set(names).issuperset(group.shift or {}):
        return f"A `shift` is for the values {list(names)}."
    if any(abs(sums[k]) > group.n * (2 * MAX_MAGNITUDE) ** len(t) for k, t in wanted.items()):
        return f"The `sums` are too large for {group.n:,} values within ±{MAX_MAGNITUDE:g}."
    if not group.n:
        return None
    for name in names:
        offset, spread, _ = _moments(group, name)
        if spread < -_SLACK * offset * offset:
            return f"No values have these sums: {f'{name}*{name}'!r} is too small for {name!r}."
        if spread and not lies_within(group, name, _FURTHEST_IN_SDS):
            return (
                f"{name!r} varies so little for its size that its sums have lost the variance. "
                "Take a number near its mean off every value, and give that number in `shift`."
            )
        skewness = described(group, name).skewness or 0.0
        if not isfinite(skewness) or abs(skewness) > sqrt(group.n) + 1:
            return f"No values have these sums: check {'*'.join([name] * 3)!r}."
    if not _has_possible_correlations(group, names):
        return "No values have these sums: the products of two values imply a correlation above 1."
    return None


def _moments(group: GroupTotals, name: str) -> tuple[float, float, float]:
    """The mean less the `shift`, and the second and third central moments."""
    first, second, third = ((group.sums or {})["*".join([name] * k)] / group.n for k in (1, 2, 3))
    spread = second - first * first
    if abs(spread) <= _CONSTANT * second:
        return first, 0.0, 0.0
    return first, spread, third - 3 * first * spread - first * first * first


@np.errstate(all="ignore")
def _has_possible_correlations(group: GroupTotals, names: Sequence[str]) -> bool:
    sums = group.sums or {}
    raw = np.zeros((len(names), len(names)))
    for key, term in products(names).items():
        if len(term) == 2:
            raw[term] = raw[term[::-1]] = sums[key] / group.n
    means = np.array([sums[name] / group.n for name in names])
    # A constant's covariances are rounding error, which is small beside its size.
    sds = np.sqrt([_moments(group, name)[1] or raw[at, at] or 1.0 for at, name in enumerate(names)])
    correlations = (raw - np.outer(means, means)) / sds / sds[:, None]
    return bool(np.isfinite(correlations).all() and np.linalg.eigvalsh(correlations)[0] > -_SLACK)
