"""How each variant's figure grows with the time since exposure."""

from typing import NamedTuple

import numpy as np

from peekproof.looks.cohort_series import WindowedSeries
from peekproof.stats.arrays import Bools


class MeanAtAge(NamedTuple):
    age: int
    mean: float
    units: int
    """Those that have reached this age."""


def curves_of(series: WindowedSeries) -> list[list[MeanAtAge]]:
    """For each variant, a point for each stage that some of its units have finished.

    A stage adds its mean gain among the units that have finished it, so young units do not drag
    the curve down. Nothing is weighted or adjusted, and there is no interval: it is for reading.
    """
    finished = [series.finished(at) for at in range(1, series.estimator.samples)]
    control = np.logical_or.reduce(finished)
    return [_curve(series, variant, own) for variant, own in enumerate([control, *finished])]


def _curve(series: WindowedSeries, variant: int, finished: Bools) -> list[MeanAtAge]:
    layout, sums = series.estimator.layout, series.table.sums[:, :, 0, variant]
    rows = [layout.row(column) for column in range(layout.stages * layout.outcomes)]
    gains = np.diff(sums[rows].reshape(layout.stages, layout.outcomes, -1), axis=0, prepend=0)
    points, totals = [], np.zeros(layout.outcomes)
    for age, gain, cohorts in zip(series.estimator.ages, gains, finished, strict=True):
        if not (units := int(sums[0, cohorts].sum())):
            break
        totals += gain[:, cohorts].sum(axis=1) / units
        top, bottom = [*totals.tolist(), 1.0][:2]
        if bottom:
            points.append(MeanAtAge(age, top / bottom, units))
    return points
