"""Arithmetic that keeps equal things equal: in floats, 0.3 − 0.2 is not 0.7 − 0.6."""

import numpy as np

from peekproof.stats.arrays import Floats, Ints

NOISE = 4 * float(np.finfo(float).eps)


def differences(control: Floats, treatment: Floats) -> Floats:
    """Treatment minus control, with sizes that differ by rounding alone made equal."""
    raw = treatment - control
    noise = NOISE * np.maximum(np.abs(control), np.abs(treatment))
    moved = np.flatnonzero(np.abs(raw) > noise)
    moved = moved[np.argsort(np.abs(raw[moved]))]
    sizes, noise = np.abs(raw[moved]), noise[moved]
    is_new = np.ones(len(moved), bool)
    is_new[1:] = np.diff(sizes) > np.maximum(noise[1:], noise[:-1])
    gaps = np.zeros_like(raw)
    gaps[moved] = np.copysign(sizes[is_new][np.cumsum(is_new) - 1], raw[moved])
    return gaps


def mean(values: Floats) -> float:
    """Exact for constant values."""
    return float(values[0] if np.ptp(values) == 0 else values.mean())


def group_means(values: Floats, groups: Ints) -> Floats:
    """The mean of each of the groups 0, 1, 2…, with the rounding of its sum taken out."""
    sizes = np.bincount(groups)
    rough = np.bincount(groups, values) / sizes
    means: Floats = rough + np.bincount(groups, values - rough[groups]) / sizes
    # What is left of values that cancel would otherwise pass for a tiny score.
    means[np.abs(means) <= NOISE * np.bincount(groups, np.abs(values)) / sizes] = 0
    return means


def variance(values: Floats) -> float:
    """The sample variance; zero where the values differ by rounding alone."""
    if np.ptp(values) <= NOISE * np.abs(values).max():
        return 0.0
    return float(values.var(ddof=1))


def mean_difference(control: Floats, treatment: Floats) -> float:
    """The gap between two means; zero where it is rounding alone."""
    first, second = mean(control), mean(treatment)
    return 0.0 if abs(second - first) <= NOISE * abs(first) else second - first


def skewness(values: Floats) -> float:
    if not (spread := np.sqrt(variance(values))):
        return 0.0
    z = (values - values.mean()) / spread
    return float(np.mean(z * z * z))  # A power takes many times as long.
