"""The harm alarm: whether a treatment is doing clearly worse so far, windows open or not.

Randomisation gives both variants' units the same ages, so their values so far compare at any
moment. Each deciding comparison is tested against a tolerated loss with a one-sided normal mixture
(`stats.mixture`), and for a `collapse`. They share `ALARM_ALPHA`, which is no part of the
experiment's alpha.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peekproof.design.alarm import TOLERATED_LOSS, alarm_alpha, alarm_boundary
from peekproof.design.fields import duration_micros
from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.looks.bursts import Bursts
from peekproof.looks.collapse import collapses
from peekproof.looks.estimator import Estimator, RunningSample, estimator_of
from peekproof.looks.feed import Feed
from peekproof.looks.posted import sample_of
from peekproof.looks.results import Figures
from peekproof.looks.state import AlarmState, Collapse
from peekproof.looks.threshold import Threshold
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.units.outcomes import NO_OUTCOMES, ArmTotals, Outcomes

# A variant this many standard errors short of its share is lagging, and its values may be too.
_LAGGING = 3.0
# Fewer buyers may spend more, so their share tells only if the amount has moved this many times.
_PLUNGE = 4
# Every unit is a look until there are about this many; then as many looks for each doubling.
_LOOKS = 1024
_NO_TEST = np.zeros(0), np.zeros(0, bool)


class AlarmChange(NamedTuple):
    step: int
    variant: str
    sounds: bool


class Watch:
    """One deciding metric's values so far, and its alarms."""

    def __init__(self, registration: Registration, metric: Metric, state: AlarmState) -> None:
        self.metric, self.state, self._registration = metric, state, registration
        self._grace = duration_micros(registration.grace)
        tolerated = metric.margin or TOLERATED_LOSS
        self._threshold = Threshold.of(tolerated, -metric.sign)
        self._estimators = self._watched(bool(tolerated.relative))
        self._alpha = alarm_alpha(registration) / len(self._estimators)
        converts = (metric.is_binary or len(self._estimators) > 1) and metric.sign > 0
        can_collapse = converts and tolerated.relative and registration.kind == "independent"
        self._kept = 1 - (tolerated.relative or 0) if can_collapse else 0
        state.samples = state.samples or [[e.empty()] * e.samples for e in self._estimators]

    def figures(self, treatment: int) -> Figures:
        estimator, samples = self._estimators[0], self.state.samples[0]
        return estimator.observed([samples[at] for at in estimator.positions(treatment)])

    @property
    def buyers(self) -> float | None:
        """The share of the units that have any amount, if that is watched."""
        if not self._estimators[1:]:
            return None
        _, units, buyers = np.sum(self.state.samples[1], axis=0)
        return float(buyers / max(units, 1))

    def has_collapsed(self, treatment: int) -> bool:
        return self.state.collapses.get(treatment, Collapse()).lasts

    def replace(self, totals: list[ArmTotals]) -> None:
        self.state.samples = [[sample_of(self._estimators[0], arm) for arm in totals]]

    def observe(self, feed: Feed, position: int, paused: Collection[int]) -> Iterator[AlarmChange]:
        """The alarm of a `paused` treatment stays as it was: its units no longer meet it."""
        running, steps = self._extend(feed, position)
        bursts = self._bursts(feed, position, steps, running[0])
        middle = bursts.middle if bursts else 0.5
        for treatment in paused:
            self.state.waits.pop(treatment, None)
            self.state.collapses.get(treatment, Collapse()).counts = []
        treatments = range(1, len(self._registration.variants)) if len(steps) else self.state.waits
        for treatment in sorted(set(treatments).difference(paused)):
            pairs = [
                [samples[at] for at in estimator.positions(treatment)]
                for estimator, samples in zip(self._estimators, running, strict=True)
            ]
            looks = self._looks(pairs[0], steps)
            proof, clears = self._test(treatment, pairs, looks, middle) if len(looks) else _NO_TEST
            if bursts:
                looks, proof, clears = bursts.delay(treatment, feed, self._grace, proof, clears)
            yield from self._changes(treatment, looks, proof, clears, feed.at)

    def _bursts(
        self, feed: Feed, position: int, steps: Ints, samples: list[RunningSample]
    ) -> Bursts | None:
        """Only where a unit counts before its values come can they be missed."""
        if self.metric.window == "none" or self.metric.kind.sketched:
            return None
        return Bursts(self.state, feed.changes.get(position, NO_OUTCOMES), steps, samples)

    def _watched(self, relative: bool) -> list[Estimator]:
        registration = self._registration
        plain = self.metric.model_copy(update={"covariate": None, "denominator_covariate": None})
        watched = [plain]
        # An amount's long tail hides a dead checkout for a while; the share that buys does not.
        if plain.type == "mean" and relative and registration.kind == "independent":
            watched.append(plain.model_copy(update={"type": "binary"}))
        return [estimator_of(registration, each, registration.sample_size or 0) for each in watched]

    def _extend(self, feed: Feed, position: int) -> tuple[list[list[RunningSample]], Ints]:
        """Each estimator's samples through the feed, and the steps that bring it news."""
        windowed, outcomes = self.metric.window != "none", len(self.metric.outcomes)
        rows = feed.changes.get(position, NO_OUTCOMES) if windowed else feed.outcomes[position]
        end = rows.values.shape[1] - self.metric.adjusters.columns if len(rows.step) else None
        rows = replace(rows, values=rows.values[:, end - outcomes if end and windowed else 0 : end])
        running = []
        for at, estimator in enumerate(self._estimators):
            own = replace(rows, values=(rows.values > 0).astype(float)) if at else rows
            running.append(self._extended(estimator, at, own, feed))
            self.state.samples[at] = [sample.sample(-1) for sample in running[-1]]
        if self._registration.kind == "totals":
            return running, np.zeros(1, np.int64)
        return running, np.flatnonzero(np.bincount(rows.step))

    def _extended(
        self, estimator: Estimator, at: int, rows: Outcomes, feed: Feed
    ) -> list[RunningSample]:
        if self.metric.window == "none":
            return estimator.extend(self.state.samples[at], rows, len(feed))
        return estimator.amend(self.state.samples[at], feed.exposures, rows, len(feed))

    def _looks(self, pair: list[RunningSample], steps: Ints) -> Ints:
        if self.metric.window != "none" or self._registration.kind == "totals":
            return steps
        units = np.sum([sample.n[steps] for sample in pair], axis=0).astype(np.int64)
        return steps.compress(units % 2 ** np.frexp(units // _LOOKS)[1] == 0)

    def _test(
        self, treatment: int, pairs: list[list[RunningSample]], looks: Ints, middle: Floats | float
    ) -> tuple[Floats, Bools]:
        """The z of any proven harm, which a collapse makes infinite; and where all is tolerable."""
        samples = [[sample.at(looks) for sample in pair] for pair in pairs]
        n0, n1 = samples[0][0].n, samples[0][-1].n
        shares, paired = self._registration.shares, len(samples[0]) == 1
        share = 0.5 if paired else shares[treatment] / (shares[0] + shares[treatment])
        keeps_up = (n1 - share * (n0 + n1)) ** 2 <= _LAGGING**2 * share * (1 - share) * (n0 + n1)
        boundary = alarm_boundary(n0 * n1 / (n0 + n1), self._alpha)
        evidences = [e.evidence(own) for e, own in zip(self._estimators, samples, strict=True)]
        control, difference = evidences[0].means[0], evidences[0].difference
        size, relative = self._threshold
        excess = -self.metric.sign * (difference - size * (abs(control) if relative else 1))
        amounts, *buyers = (
            np.where(each.ready, -self.metric.sign * self._threshold.z(each), 0)
            for each in evidences
        )
        plunged = ((control + difference) / control) ** self.metric.sign <= 1 / _PLUNGE
        z = np.fmax(amounts, buyers[0] * plunged) if buyers else amounts
        # A variant that is short of units lacks the latest values too, so part of a gap proves
        # nothing. That part is larger the later in the stream the values have come.
        ratio = n1 * (1 - share) / (n0 * share)
        leader = abs(control + difference * (ratio > 1))
        # A final value may drift, and then a mean near 0 is no measure of what is lacking.
        leader += abs(difference) * (self.metric.window == "none")
        lacking = (np.maximum(ratio, 1 / ratio) - 1) * middle / (1 - middle) * leader
        z = z * np.where(keeps_up, 1, (1 - lacking / excess).clip(0, 1))
        proof, clears = np.where((z >= boundary) & (excess > 0), z, 0.0), excess < 0
        if self._kept <= 0:
            return proof, clears
        converted = np.rint(np.nan_to_num(np.multiply(evidences[-1].means, [n0, n1])))
        proven, lasts, self.state.collapses[treatment] = collapses(
            self.state.collapses.get(treatment, Collapse()),
            np.vstack([n1, converted]),
            share / (1 - share),
            self._kept,
            alarm_alpha(self._registration, collapse=True),
        )
        return np.where(proven, np.inf, proof), clears & ~lasts

    def _changes(
        self, treatment: int, looks: Ints, proof: Floats, clears: Bools, at: Ints
    ) -> Iterator[AlarmChange]:
        """Once it has ended, the totals need more proof than ever: outcomes may come in lumps."""
        since, peaks, totals = self.state.since, self.state.peaks, np.nan_to_num(proof, posinf=0)
        most = np.maximum.accumulate(np.append(peaks.get(treatment, 0.0), totals))
        sounds, start, peaks[treatment] = proof > most[:-1], 0, float(most[-1])
        while (found := np.flatnonzero((clears if treatment in since else sounds)[start:])).size:
            start += int(found[0])
            if since.pop(treatment, None) is None:
                since[treatment] = int(at[looks[start]])
            variant = self._registration.variants[treatment]
            yield AlarmChange(int(looks[start]), variant, treatment in since)
