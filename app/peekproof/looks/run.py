"""A contrast's looks in one run of steps, and the decisions that they give."""

from collections.abc import Sequence
from copy import copy
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from peekproof.looks.bounds import bounds_at, intersect
from peekproof.looks.contrast import PLANNED_Z, Contrast
from peekproof.looks.estimator import RunningSample
from peekproof.looks.question import Claim
from peekproof.looks.state import LatestLook, Ruling, Sample, Standing
from peekproof.looks.threshold import Threshold
from peekproof.looks.timetable import Timetable
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.evidence import Evidence

_BEFORE_THE_END = 1 - 1e-9


class Milestone(NamedTuple):
    """A scheduled look, or a decision if it has a ruling."""

    step: int
    standing: Standing
    z: float
    boundary: float
    ruling: Ruling | None


class Interim(NamedTuple):
    samples: list[Sample]
    standing: Standing


class Steps(NamedTuple):
    """At each step of a run: its time, and the metric's analysed units over all variants."""

    at: Ints
    units: Floats


class _Test(NamedTuple):
    """One claim at each look. `z` counts in its favour."""

    claim: Claim
    z: Floats
    critical: Floats
    evidence: Floats


class Run:
    """One contrast through one run of steps.

    The statistics of all its looks are computed at once. The standing is then brought forward from
    one notable look to the next, so that it is the same at each however the steps were batched.
    """

    def __init__(
        self,
        contrast: Contrast,
        running: list[RunningSample],
        table: Timetable,
        clock: Steps,
        adjust: bool,
    ) -> None:
        self._contrast, self._standing = contrast, contrast.standing
        self._running, self._table, self._clock, self._adjust = running, table, clock, adjust
        self.milestones: list[Milestone] = []
        self._done = 0
        self._notable: list[tuple[int, _Test | None]] = []
        self._positions = self._look_positions()
        self._steps = table.steps.take(self._positions)
        if len(self._steps):
            self._fraction = table.fraction.take(self._positions)
            self._held = table.held.take(self._positions)
            samples = [sample.at(self._steps) for sample in running]
            self._pace = self._fraction
            if contrast.even_share:
                # A level that appears late starts afresh, so it needs the early boundary.
                own = sum(map(contrast.estimator.size, samples)) / contrast.even_share
                self._pace = np.minimum(self._fraction, own)
            self._evidence: Evidence = contrast.estimator.evidence(samples)
            self._tests = self._test(contrast.question.claims)
            self._notable = self._find_notable()
            self._clears = self._rules_out_loss()

    def through(self, step: int) -> None:
        """Take every look up to and including `step`."""
        end = int(self._steps.searchsorted(step, side="right"))
        while self._notable and self._notable[0][0] < end:
            look, crossed = self._notable.pop(0)
            self._absorb(look + 1, decides=crossed is not None)
            if crossed:
                self._decide(look, crossed)
            else:
                self._record(look)
        self._absorb(end, decides=False)

    def interim(self, step: int) -> Interim:
        self.through(step)
        return Interim([sample.sample(step) for sample in self._running], copy(self._standing))

    def _look_positions(self) -> Ints:
        """The scheduled looks and, if every unit is a look, the steps that bring a new unit."""
        table, latest = self._table, self._standing.latest
        if table.lifts and self._contrast.rule.continuous and latest and latest.held:
            return np.zeros(1, np.int64)
        last = sum(sample.moments.n[-1] for sample in self._running)
        if not self._contrast.rule.continuous or last == self._standing.seen:
            return np.array(list(table.scheduled), np.int64)
        units = np.sum([sample.n for sample in self._running], axis=0).take(table.steps)
        fresh = units > np.concatenate(([self._standing.seen], units[:-1]))
        fresh[list(table.scheduled)] = True
        return np.flatnonzero(fresh)

    def _test(self, claims: Sequence[Claim]) -> list[_Test]:
        se, leeway, tests = self._evidence.se, self._contrast.leeway, list[_Test]()
        z = claims[0].threshold.z(self._evidence)
        for claim in claims:
            if not (tests and claim.boundary is tests[-1].claim.boundary):
                critical = self._table.critical(claim.boundary, self._positions, self._pace, se)
            favour = claim.side * z
            slack = leeway.slack(self._evidence, claim.side, critical) if leeway else 0.0
            evidence = claim.boundary.evidence(favour - slack, critical, self._pace, se)
            usable = self._evidence.ready & ~np.isnan(evidence)
            if claim.verdict != "worse":
                usable &= ~self._held
            if self._contrast.unheard:
                usable &= np.any(self._evidence.means, axis=0)
            tests.append(_Test(claim, favour, critical + slack, np.where(usable, evidence, -inf)))
        return tests

    def _futility(self, claim: Claim) -> _Test:
        """What the wait for `min_duration` kept it from spending is spent on the looks after."""
        if self._contrast.estimator.timed:
            since = self._standing.since or self._first_free(slice(None))
            claim = claim._replace(boundary=claim.boundary.starting_at(since))
        (test,) = self._test([claim])
        if not self._contrast.metric.is_binary:
            return test
        # A rate that has only ever been 0, or 1, is more likely miswired than unmoved.
        control, treatment = self._evidence.means
        flat = (control == treatment) & ((control == 0) | (control == 1))
        return test._replace(evidence=np.where(flat, -inf, test.evidence))

    def _usable(self, looks: slice) -> Bools:
        return np.asarray(np.any([test.evidence[looks] > -inf for test in self._tests], axis=0))

    def _first_free(self, looks: slice) -> float:
        """The fraction at the first of these looks that can declare more than harm, or 0."""
        free = self._usable(looks) & ~self._held[looks]
        return float(self._fraction[looks][free.argmax()]) if free.any() else 0.0

    def _rules_out_loss(self) -> Bools:
        """At each look, whether a loss as large as the gain that matters is ruled out."""
        contrast, gain = self._contrast, self._tests[0]
        if not (contrast.one_of_several and contrast.rule.calendar) or self._standing.cleared:
            return np.zeros(len(self._steps), bool)
        if mde := contrast.metric.mde:
            z = gain.claim.side * Threshold.of(mde, -gain.claim.side).z(self._evidence)
        else:
            z = gain.z + PLANNED_Z * np.sqrt(self._fraction)
        return (gain.evidence > -inf) & (z >= gain.critical)

    def _find_notable(self) -> list[tuple[int, _Test | None]]:
        """The scheduled looks, and the crossings that change the verdict, in order."""
        notable: list[tuple[int, _Test | None]] = [
            (int(self._positions.searchsorted(position)), None)
            for position in self._table.scheduled
        ]
        ruling, futility = self._standing.ruling, self._contrast.question.futility
        if ruling is None or ruling.verdict == "futile":
            final = _first_crossing(self._tests)
            if ruling is None and futility:
                futile = _first_crossing([self._futility(futility)])
                if futile and (not final or futile[0] < final[0]):
                    notable.append(futile)
            if final:
                notable.append(final)
        return sorted(notable, key=lambda item: item[0])

    def _absorb(self, end: int, *, decides: bool) -> None:
        looks, standing = slice(self._done, end), self._standing
        if end <= self._done:
            return
        self._done = end
        step = self._steps[end - 1]
        # Once a silence ends, the same units need another look.
        if not self._contrast.schedule.silent:
            standing.seen = float(
                sum(sample.moments.n[sample.column[step]] for sample in self._running)
            )
        fraction = float(self._fraction[looks].max())
        if self._positions[end - 1] + 1 < self._table.over_from or not self._contrast.over:
            fraction = min(fraction, _BEFORE_THE_END)
        standing.fraction = max(standing.fraction, fraction)
        usable = self._usable(looks)
        look = end - 1 - int(usable[::-1].argmax())
        if not usable[look - looks.start]:
            return
        standing.since = standing.since or self._first_free(looks)
        se = float(self._evidence.se[looks].min(where=usable, initial=inf))
        standing.cleared |= bool(self._clears[looks].any())
        standing.least_se = min(standing.least_se, se)
        most = [float(test.evidence[looks].max()) for test in self._tests] + [-inf]
        standing.evidence = max(standing.evidence[0], most[0]), max(standing.evidence[1], most[1])
        # A held look gives no bound that would amount to the verdict which it cannot give.
        held = bool(self._held[look]) and not (decides or standing.ruling)
        critical = {
            test.claim.side: float(test.critical[look])
            for test in self._tests
            if not held or test.claim.verdict == "worse"
        }
        standing.latest = LatestLook(
            [sample.sample(int(self._steps[look])) for sample in self._running],
            (critical.get(1, inf), critical.get(-1, inf)),
            *_reading(self._tests[0], look),
            held,
        )

    def _record(self, look: int) -> None:
        standing, usable = self._standing, any(t.evidence[look] > -inf for t in self._tests)
        if usable and standing.latest and self._fraction[look] >= 1:
            now = bounds_at(self._evidence, look, standing.latest.critical)
            standing.kept = intersect(standing.kept, now)
        z, boundary = _reading(self._tests[0], look)
        step = int(self._steps[look])
        self.milestones.append(
            Milestone(step, copy(standing), z if usable else inf, boundary, None)
        )

    def _decide(self, look: int, test: _Test) -> None:
        standing, step = self._standing, int(self._steps[look])
        assert standing.latest is not None
        now = bounds_at(self._evidence, look, standing.latest.critical)
        size, relative = test.claim.threshold
        if test.claim.verdict != "futile" and (relative or not size):
            now = replace(now, lift_side=(size, inf) if test.claim.side > 0 else (-inf, size))
        standing.kept = intersect(now, standing.kept or now)
        control = float(self._evidence.means[0][look])
        difference = float(self._evidence.difference[look])
        standing.ruling = Ruling(
            verdict=test.claim.verdict,
            units=int(self._clock.units[step]),
            at=int(self._clock.at[step]),
            control=control,
            difference=difference,
            bounds=standing.kept,
            p_value=self._contrast.p_value,
            adjusted=self._adjusted(look, test, control, difference),
            span=self._contrast.estimator.span(standing.latest.samples[0]),
            se=float(self._evidence.se[look]),
        )
        reading = _reading(test, look)
        self.milestones.append(Milestone(step, copy(standing), *reading, standing.ruling))

    def _adjusted(self, look: int, test: _Test, control: float, difference: float) -> float | None:
        position, z = int(self._positions[look]), float(test.z[look])
        if not self._adjust or position >= self._table.over_from or z <= 0:
            return None
        moment = self._table.look(position, float(self._evidence.se[look]))
        moment = moment._replace(since=self._standing.since)
        tested = test.claim.threshold.difference(control)
        return tested + (difference - tested) * test.claim.boundary.adjusted(z, moment) / z


def _first_crossing(tests: list[_Test]) -> tuple[int, _Test] | None:
    firsts = [(int((test.evidence >= 0).argmax()), test) for test in tests]
    crossings = [(look, test) for look, test in firsts if test.evidence[look] >= 0]
    return min(crossings, key=lambda crossing: crossing[0], default=None)


def _reading(test: _Test, look: int) -> tuple[float, float]:
    """The look's z, signed like treatment minus control, and the size that it has to reach."""
    return float(test.claim.side * test.z[look]), float(test.critical[look])
