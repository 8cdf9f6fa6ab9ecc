"""A class for each metric type in each design: which sums it keeps, and what evidence they give."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks.bounds import finite
from peekproof.looks.results import Figures, Observed
from peekproof.looks.state import Sample
from peekproof.stats import means
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.bounded import BoundedPairs, extent
from peekproof.stats.evidence import Evidence
from peekproof.stats.moments import Moments, accumulate, monomials
from peekproof.stats.rates import PairedRates, Rates
from peekproof.stats.studentized import Estimate, Studentized
from peekproof.stats.worst_case import DEEP
from peekproof.units.outcomes import GroupTotals, Outcomes


class RunningSample(NamedTuple):
    """One sample through a run of steps."""

    moments: Moments
    column: Ints
    """The column of the moments that holds after each step."""

    @property
    def n(self) -> Floats:
        return self.moments.n.take(self.column)

    def at(self, steps: Ints) -> Moments:
        return self.moments.take(self.column.take(steps))

    def sample(self, step: int) -> Sample:
        return [*self.moments.shift.tolist(), *self.moments.sums[:, self.column[step]].tolist()]


class Estimator:
    """Keeps a sample for each variant: the sums of its columns' products, up to some `degree`."""

    degree = 3
    timed = False
    """Whether it knows when units were exposed."""
    paired = False
    doubts_tails = False
    """As `Rule.doubts_tails`."""

    def __init__(self, registration: Registration, metric: Metric, sample_size: int) -> None:
        self.metric, self._shares, self._size = metric, registration.shares, sample_size
        self.columns = len(metric.outcomes) + metric.adjusters.columns
        self.samples = len(registration.variants)
        self.min_units = int(min(max(sample_size * min(self._shares) / 2, 5), 10))

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        raise NotImplementedError

    def _of_two_means(self, estimate: Estimate) -> Studentized:
        own = means.with_unshared_tail(estimate) if self.doubts_tails else estimate
        return Studentized(own, self.min_units)

    def evidence_of(self, looks: Sequence[Sequence[Sample]]) -> Evidence:
        """The evidence of stored samples, which need not be of successive looks."""
        tables = np.array(looks).transpose(1, 2, 0).copy()
        return self.evidence([Moments(t[: self.columns], t[self.columns :]) for t in tables])

    def summary(self, totals: GroupTotals) -> Sample:
        """A warehouse's figures as a sample."""
        raise NotImplementedError

    def empty(self) -> Sample:
        return [0.0] * (self.columns + len(monomials(self.columns, self.degree)))

    def count(self, sample: Sample) -> int:
        return int(sample[self.columns])

    def size(self, sample: Moments) -> Floats:
        """The finished units that a sample is worth."""
        return sample.n

    def span(self, sample: Sample) -> float | None:
        """How long a time the comparison's exposures cover, if that is known."""
        return None

    def closed_only(self, sample: Sample) -> bool:
        """Whether open windows are left out because the variants' timing differs."""
        return False

    def lacking(self, samples: Sequence[Sample]) -> str | None:
        """What there are too few of, if the evidence would not say it well."""
        return None

    def positions(self, treatment: int) -> list[int]:
        """The samples that compare this variant with the control."""
        return [0, treatment]

    def share(self, treatment: int) -> float:
        """The share of all units that those samples hold."""
        return self._shares[0] + self._shares[treatment]

    def planned(self, treatment: int) -> float:
        """A comparison's n₀n₁/(n₀ + n₁) at the planned sample."""
        control, own = self._shares[0], self._shares[treatment]
        return self._size * control * own / (control + own)

    def information(self, counts: Sequence[Floats], treatment: int) -> Floats:
        """The share of that which it has with these `counts`."""
        control, own = counts[0], counts[treatment]
        return control * own / np.maximum(control + own, 1) / self.planned(treatment)

    def units(self, counts: Sequence[Floats]) -> Floats:
        """The units over all variants, given each sample's."""
        return sum(counts[1:], counts[0])

    def split(self, rows: Outcomes) -> Iterator[tuple[Ints, Floats]]:
        """For each sample, the steps of its rows, and their columns."""
        for variant in range(self.samples):
            own = np.flatnonzero(rows.variant == variant)
            yield rows.step.take(own), rows.values.take(own, axis=0)

    def extend(self, samples: list[Sample], rows: Outcomes, length: int) -> list[RunningSample]:
        """Adds the rows, each at its step."""
        running = []
        for sample, (steps, values) in zip(samples, self.split(rows), strict=True):
            shift, sums = np.array(sample[: self.columns]), np.array(sample[self.columns :])
            # Counts are exact as they are.
            if len(steps) and not sums[0] and self.degree == 3:
                shift = values[0].astype(np.float64)
            table = accumulate(sums, values - shift, self.degree) if len(steps) else sums[:, None]
            column = np.bincount(steps, minlength=length).cumsum()
            running.append(RunningSample(Moments(shift, table), column))
        return running

    def amend(
        self, samples: list[Sample], exposures: Outcomes, changes: Outcomes, length: int
    ) -> list[RunningSample]:
        """The same for values that change: `exposures` move the count, and `changes` the rest."""
        running = []
        for variant, sample in enumerate(samples):
            sums, rows = np.array(sample[self.columns :]), changes.take(changes.variant == variant)
            table = accumulate(sums, rows.values.reshape(-1, self.columns), self.degree, rows.sign)
            table = table.take(np.bincount(rows.step, minlength=length).cumsum(), axis=1)
            own = exposures.variant == variant
            table[0] = (
                sums[0] + np.bincount(exposures.step[own], exposures.sign[own], length).cumsum()
            )
            running.append(RunningSample(Moments(np.zeros(self.columns), table), np.arange(length)))
        return running

    def constant(self, sample: Sample) -> RunningSample:
        """A stored sample, through one step."""
        shift, sums = np.array(sample[: self.columns]), np.array(sample[self.columns :])
        return RunningSample(Moments(shift, sums[:, None]), np.zeros(1, np.int64))

    @np.errstate(all="ignore")
    def observed(self, samples: Sequence[Sample]) -> Figures:
        """Each arm's plain figure, with no covariate."""
        arms = []
        for sample in samples:
            moments = self.constant(sample).moments
            top, *bottom = (moments.mean(at)[0] for at in range(len(self.metric.outcomes)))
            mean = finite(top / bottom[0] if bottom else top)
            arms.append(Observed(n=self.count(sample), mean=mean))
        return Figures(control=arms[0], treatment=arms[1])


class IndependentRate(Estimator):
    degree = 1

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        control, treatment = samples
        return Rates(control.n, control.sums[1], treatment.n, treatment.sums[1])

    def summary(self, totals: GroupTotals) -> Sample:
        return [0.0, float(totals.n), totals.n * (totals.mean or 0.0)]


class IndependentMean(Estimator):
    """A mean or a ratio of two, less what any covariate predicts."""

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        metric = self.metric
        ratio, always = bool(metric.denominator_covariate), metric.always_adjusts
        estimate = means.independent(
            samples[0], samples[1], len(metric.outcomes), ratio=ratio, always=always
        )
        return self._of_two_means(estimate)


class SummarisedMean(Estimator):
    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        return self._of_two_means(means.summarised(*samples))

    def summary(self, totals: GroupTotals) -> Sample:
        n = float(totals.n)
        squares = (totals.variance or 0.0) * max(n - 1, 0)
        skewness = nan if totals.skewness is None else totals.skewness
        cubes = skewness * squares * (squares / max(n, 1)) ** 0.5
        return [totals.mean or 0.0, n, 0.0, squares, cubes]


class _Paired(Estimator):
    """Keeps a sample for each treatment: the control's score, and the treatment's minus it."""

    paired = True

    def __init__(self, registration: Registration, metric: Metric, sample_size: int) -> None:
        super().__init__(registration, metric, sample_size)
        self.columns, self.samples = 2, self.samples - 1
        self.min_units = int(means.least_pairs(sample_size))

    def positions(self, treatment: int) -> list[int]:
        return [treatment - 1]

    def share(self, treatment: int) -> float:
        return 1

    def information(self, counts: Sequence[Floats], treatment: int) -> Floats:
        return counts[0] / self._size

    def units(self, counts: Sequence[Floats]) -> Floats:
        return counts[0]

    def split(self, rows: Outcomes) -> Iterator[tuple[Ints, Floats]]:
        control, *treatments = rows.values.reshape(-1, self.samples + 1).T
        for scores in treatments:
            yield rows.step, np.column_stack([control, scores - control])

    @np.errstate(all="ignore")
    def observed(self, samples: Sequence[Sample]) -> Figures:
        n, means = self.count(samples[0]), self.evidence_of([samples]).means
        control, treatment = (Observed(n=n, mean=finite(mean[0])) for mean in means)
        return Figures(control=control, treatment=treatment)


class PairedRate(_Paired):
    degree = 2

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        """Once a score is the share of several samples, the pairs are scores from 0 to 1."""
        n, control, net, squares, cross, changed = samples[0].sums
        lost = (changed - net) / 2
        rates = PairedRates(n, control - lost, lost, changed - lost)
        # Only 0 and 1 are their own squares.
        shares = (control != squares) | (net != 2 * cross + changed)
        return BoundedPairs(samples[0], (0, 1), shares, rates) if shares.any() else rates


class PairedMean(_Paired):
    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        return Studentized(means.paired(samples[0]), self.min_units)


class PairedScore(PairedMean):
    """Scores that may be bounded. Its last sums are those of `_excesses`."""

    def empty(self) -> Sample:
        return super().empty() + [0.0] * len(self._excesses(np.zeros((0, 1))))

    def extend(self, samples: list[Sample], rows: Outcomes, length: int) -> list[RunningSample]:
        excesses = self._excesses(rows.values)
        running = super().extend([sample[: -len(excesses)] for sample in samples], rows, length)
        sums = [
            np.append(before, own).cumsum()
            for before, own in zip(samples[0][-len(excesses) :], excesses, strict=True)
        ]
        return [
            RunningSample(Moments(moments.shift, np.vstack([moments.sums, *sums])), column)
            for moments, column in running
        ]

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        within, unbounded = samples[0].sums[-1] == 0, super().evidence(samples)
        if not within.any():
            return unbounded
        return BoundedPairs(samples[0], self.metric.score_range, within, unbounded)

    def _excesses(self, scores: Floats) -> list[Floats]:
        """For each pair, whether it lies outside the range."""
        low, high = self.metric.score_range
        return [((scores < low) | (scores > high)).astype(float).max(axis=1, initial=0)]


class PairedUnscaledScore(PairedScore):
    """Scores that can fall to 0. Once one is outside 0 to 1, the sample gives their ceiling."""

    def evidence(self, samples: Sequence[Moments]) -> Evidence:
        sample = samples[0]
        if not (outside := sample.sums[-1] > 0).any():
            return super().evidence(samples)
        (high, tailed), unbounded = extent(sample), PairedMean.evidence(self, samples)
        high = np.where(outside, high, 1)
        deep = np.sqrt(sample.sums[-2]) > DEEP * high
        within = ~deep | (sample.mean(0) > np.sqrt(sample.spread([1.0])[0] / sample.n))
        if not within.any():
            return unbounded
        return BoundedPairs(sample, (0, high), within, unbounded, outside & (tailed | deep))

    def _excesses(self, scores: Floats) -> list[Floats]:
        return [scores.min(axis=1, initial=0) ** 2, *super()._excesses(scores)]


_RATES: dict[str, type[Estimator]] = {
    "independent": IndependentRate,
    "paired": PairedRate,
    "totals": IndependentRate,
}
_MEANS = {"independent": IndependentMean, "paired": PairedMean, "totals": SummarisedMean}


def estimator_of(
    registration: Registration, metric: Metric, sample_size: int, rule: Rule | None = None
) -> Estimator:
    """With no `rule`, as for an alarm, it has none of the cautions that later rules added."""
    estimator = _kind(registration, metric, rule)(registration, metric, sample_size)
    estimator.doubts_tails = bool(rule and rule.doubts_tails)
    return estimator


def _kind(registration: Registration, metric: Metric, rule: Rule | None) -> type[Estimator]:
    if rule and rule.bounds_scores and registration.paired and not metric.is_rate:
        unscaled = rule.infers_ceilings and metric.may_fall_to_zero
        return PairedUnscaledScore if unscaled else PairedScore
    if registration.kind == "totals" and len(metric.outcomes) + metric.adjusters.columns > 1:
        return IndependentMean
    return (_RATES if metric.is_rate else _MEANS)[registration.kind]
