"""A quantile within cohorts. It weighs units as a mean does, but keeps a sketch of their values."""

from collections.abc import Sequence

import numpy as np

from peekproof.design.calendar import Calendar
from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks.bounds import finite
from peekproof.looks.cohort_estimator import CohortEstimator, Figure, Moment
from peekproof.looks.cohort_table import CohortTable
from peekproof.looks.results import Observed
from peekproof.looks.state import Sample, StoredCohorts
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments
from peekproof.stats.quantiles import SUMMARY_SIZE, Quantiles, summaries
from peekproof.stats.sketch import Distribution, Sketch
from peekproof.units.outcomes import Outcomes

# A cohort's sketch takes about as much room as so many sums, so a quantile keeps fewer cohorts.
_SUMS_A_SKETCH, _MOST_COHORTS = 2000, 64


class SketchTable(CohortTable):
    """Of its sums, it fills only the counts of units."""

    sketch: Sketch
    share: float

    def store(self) -> None:
        super().store()
        self._stored.sketch = self.sketch.dump()

    def add(self, rows: Outcomes, *, counts: bool = True, sums: bool = True) -> None:
        if counts:
            super().add(rows, sums=False)
        if sums and len(rows.step):
            row, group = self._groups_of(rows)
            cohort = self.starts.searchsorted(self._start_of(rows.time[row]))
            sample = group * self.sample(1, 0) + rows.variant[row]
            self.sketch = self.sketch.plus(sample, cohort, rows.values[row], rows.sign[row])

    def plain(self, cohorts: Bools, group: int, variant: int) -> Observed:
        units, values = self.values(cohorts, group, variant)
        return Observed(n=units, mean=finite(values.quantiles(np.array([self.share]))[0]))

    def values(self, cohorts: Bools, group: int, variant: int) -> tuple[int, Distribution]:
        """Those cohorts' units, and their values, unweighted."""
        values = self.sketch.distribution(self.sample(group, variant), cohorts.astype(float))
        return int(self.sums[0, cohorts, group, variant].sum()), values

    def sample(self, group: int, variant: int) -> int:
        return group * int(self.shift.shape[2]) + variant

    def _regroup(self, moved: Ints, added: Ints) -> None:
        super()._regroup(moved, added)
        to = self.starts.searchsorted(moved)
        if (to != np.arange(len(to))).any():
            self.sketch = self.sketch.regrouped(to)


class QuantileEstimator(CohortEstimator):
    """An arm's figures are followed by its quantile's summary."""

    figures = len(Figure) + SUMMARY_SIZE

    def __init__(
        self, registration: Registration, metric: Metric, rule: Rule, calendar: Calendar
    ) -> None:
        super().__init__(registration, metric, rule, calendar)
        self.sums_a_cell, self.most_cohorts = _SUMS_A_SKETCH, _MOST_COHORTS
        self._doubts_buckets = rule.doubts_buckets

    def table(self, stored: StoredCohorts, levels: list[int], most: int) -> CohortTable:
        assert self.metric.quantile
        table = SketchTable(stored, self.layout, levels, self.samples, most)
        table.sketch = Sketch.load(stored.sketch, clustered=self.metric.window != "none")
        table.share = self.metric.quantile
        return table

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        control, treatment = (sample.sums[len(Figure) :] for sample in samples)
        assert self.metric.quantile
        return Quantiles(control, treatment, self.min_units, self.metric.quantile)

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        few = any(sample[Figure.UNITS] < self.min_units for sample in samples)
        return super().lacking(samples) if few and self.span(samples[0]) is not None else None

    def _estimate(
        self,
        figures: Floats,
        table: CohortTable,
        moment: Moment,
        counts: Floats,
        weights: list[Floats],
    ) -> tuple[Floats, Floats]:
        assert isinstance(table, SketchTable)
        (each,), (weight,) = counts, weights
        units = figures[Figure.WORTH] = np.nan_to_num(1 / (each * weight * weight).sum(axis=0))
        for group, treatment, look in np.ndindex(units.shape[1:]):
            sketch = moment.sketches[look] if moment.sketches else table.sketch
            place = slice(None), group, treatment, look
            arms = [
                sketch.distribution(table.sample(group, variant), own)
                for variant, own in zip((0, treatment + 1), weight[:, *place].T, strict=True)
            ]
            summary = summaries(arms, units[place].tolist(), table.share, self._doubts_buckets)
            figures[len(Figure) :, *place], figures[Figure.CARRIERS, *place] = summary, summary[1]
        return (np.zeros((0, *units.shape[-2:])),) * 2
