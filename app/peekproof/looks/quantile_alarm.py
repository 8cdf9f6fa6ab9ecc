"""The harm alarm of a quantile, which reads all values so far, windows open or not."""

from collections.abc import Sequence

import numpy as np

from peekproof.design.alarm import sketch_stride
from peekproof.looks.alarm import Watch
from peekproof.looks.bounds import finite
from peekproof.looks.estimator import Estimator, RunningSample
from peekproof.looks.feed import Feed
from peekproof.looks.results import Figures, Observed
from peekproof.looks.state import Sample
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments
from peekproof.stats.quantiles import SUMMARY_SIZE, Quantiles, summaries
from peekproof.stats.sketch import Sketch
from peekproof.units.outcomes import NO_OUTCOMES, Outcomes


class _Summaries(Estimator):
    def empty(self) -> Sample:
        return [0.0] * SUMMARY_SIZE

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        return Quantiles(samples[0].sums, samples[1].sums, self.min_units)


class QuantileWatch(Watch):
    """Of its stored samples, only the counts of units are kept up to date."""

    def figures(self, treatment: int) -> Figures:
        units, sketch = self._units(), self._sketch()
        table = self._summaries(sketch, units)
        means = Quantiles(table[:, [0]], table[:, [treatment]], 0).means
        control, own = (
            Observed(n=int(units[at]), mean=finite(mean[0]))
            for at, mean in zip((0, treatment), means, strict=True)
        )
        return Figures(control=control, treatment=own)

    def _watched(self, relative: bool) -> list[Estimator]:
        return [_Summaries(self._registration, self.metric, self._registration.sample_size or 0)]

    def _extend(self, feed: Feed, position: int) -> tuple[list[list[RunningSample]], Ints]:
        before, sketch = self._units(), self._sketch()
        if self.metric.window == "none":
            exposures = rows = feed.outcomes[position]
            due, count = np.zeros(len(rows.step), bool), (known := int(before.sum()))
            while (count := (count | sketch_stride(count) - 1) + 1) <= known + len(due):
                due[count - known - 1] = True
        else:
            exposures, rows = feed.exposures, feed.changes.get(position, NO_OUTCOMES)
            due = rows.sign == 0

        def units(step: int) -> Floats:
            own = slice(exposures.step.searchsorted(step, side="right"))
            return before + np.bincount(exposures.variant[own], exposures.sign[own], len(before))

        tables, start, steps = [np.zeros((SUMMARY_SIZE, len(before)))], 0, rows.step[due]
        for end, step in zip((np.flatnonzero(due) + 1).tolist(), steps, strict=True):
            sketch = _plus(sketch, rows.take(slice(start, start := end)))
            tables.append(self._summaries(sketch, units(step)))
        if len(rows.step):
            self.state.sketch = _plus(sketch, rows.take(slice(start, None))).dump()
        self.state.samples = [[[n] for n in units(len(feed)).tolist()]]
        column = steps.searchsorted(np.arange(len(feed)), side="right")
        arms = np.stack(tables, axis=-1).swapaxes(0, 1)
        return [[RunningSample(Moments(np.zeros(0), arm), column) for arm in arms]], steps

    def _looks(self, pair: list[RunningSample], steps: Ints) -> Ints:
        return np.unique(steps)

    def _units(self) -> Floats:
        return np.array([sample[0] for sample in self.state.samples[0]])

    def _sketch(self) -> Sketch:
        return Sketch.load(self.state.sketch, clustered=self.metric.window != "none")

    def _summaries(self, sketch: Sketch, units: Floats) -> Floats:
        assert self.metric.quantile
        arms = [sketch.distribution(variant, np.ones(1)) for variant in range(len(units))]
        return summaries(arms, units.tolist(), self.metric.quantile)


def _plus(sketch: Sketch, rows: Outcomes) -> Sketch:
    return sketch.plus(rows.variant, 0, rows.values, rows.sign) if len(rows.step) else sketch
