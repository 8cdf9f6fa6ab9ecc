"""Biases that the data cannot prove, but of which they show a trace.

Each is told only beside a result that it may have made, or one that is still undecided. They never
hold back a look.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.rule import Rule
from peekproof.health.aliases import uneven_links
from peekproof.health.checks import Health
from peekproof.health.grading import FLATTERED, SLIGHTED, Symptom, split_text, warning
from peekproof.health.pulses import Pulse
from peekproof.health.symptoms import Symptoms
from peekproof.looks.monitor import Monitor
from peekproof.looks.results import Result
from peekproof.looks.threshold import Threshold
from peekproof.stats.arrays import Ints
from peekproof.units.effects import Count, Counter
from peekproof.units.layout import Layout
from peekproof.units.records import Head

# A bias matters if it may be this share of a result's lead.
_MATERIAL = 0.5
# For the tests of a sketch, which are one-sided and not sequential.
_PROVEN_Z = 3.5
# The widest of a sketch's buckets, as a share of its values.
_BUCKET = 0.01


def traces(
    layout: Layout, rule: Rule, head: Head, health: Health, monitor: Monitor, results: list[Result]
) -> Iterator[Symptom]:
    registration = layout.registration
    if monitor.blind or registration.kind != "independent":
        return
    metrics = {metric.key: (at, metric) for at, metric in enumerate(registration.metrics)}
    alarms = {(watch.metric.key, registration.variants[at]) for watch, at, _ in monitor.alarms()}
    for result in results:
        own = _Comparison(layout, rule, health, monitor, *metrics[result.metric], result)
        yield from own.skipped_steps(head, alarmed=(result.metric, result.variant) in alarms)
        if result.difference:
            yield from own.censored_values()
            yield from own.coarse_buckets()
            yield from own.doubled_values()
            yield from own.unseen_values()


@dataclass(frozen=True)
class _Comparison:
    layout: Layout
    rule: Rule
    health: Health
    monitor: Monitor
    position: int
    metric: Metric
    result: Result

    def skipped_steps(self, head: Head, *, alarmed: bool) -> Iterator[Symptom]:
        """A funnel counts nobody who takes a short cut to its last step."""
        if not self.metric.steps:
            return
        last, depths = self.metric.steps[-1], head.depths.get(self.position, {})
        whole = np.array([depths.get(at, {}).get(len(self.metric.steps), 0) for at in self._pair])
        reached = self._having(last)
        skipped, exposed = (reached - whole).clip(0), self._counts(Count.EXPOSED)
        if not exposed.all():
            return
        gap = np.diff(skipped / exposed)[0]
        if (
            self._matters(gap, so_far=np.diff(whole / exposed)[0])
            and self._differs(skipped, reached)
            and self._differs(skipped, exposed)
        ):
            # Where the treatment's units are the ones left out, its alarm may be false.
            explains = alarmed and self.result.verdict == "continue" and gap * self.metric.sign > 0
            yield self._symptom(
                "skipped_steps",
                -gap,
                f"More units of {self._names[int(gap > 0)]} reach {last!r} without the steps "
                f"before it ({split_text(skipped)}), and {self.metric.key} counts none of them. "
                + "That may be all that set off the alarm. " * bool(explains)
                + f"If it lets people skip a step, judge by {last!r} alone.",
                ("worse", "continue") if explains else ("worse",),
            )

    def censored_values(self) -> Iterator[Symptom]:
        """A quantile sees neither the values that were never sent, nor past a timeout."""
        if not (share := self.metric.quantile):
            return
        arms = self.monitor.distributions(self.position, self._pair[1])
        if not all(len(values.buckets) for _, values in arms):
            return
        key, sign, own = self.metric.key, self.metric.sign, arms[1][1]
        if lost := self._fewer_units():
            # The same quantile, had those been the worst (Lee 2009).
            worst = (share - lost * (sign > 0)) / (1 - lost) if lost < 1 else inf
            ends = own.quantiles(np.array([share, worst])) if 0 < worst < 1 else [0, inf]
            if self._matters(ends[1] - ends[0]):
                yield self._symptom(
                    "censored_values",
                    sign,
                    f"{lost:.1%} fewer of {self._names[1]}'s units have any value of {key}. If "
                    "theirs would be the worst, as abandoned loads are, the quantile flatters it. "
                    "Send such a load as a timeout.",
                )
        # A limit on the good side, such as five stars, hides no harm.
        side = -sign
        for at, (_, values) in enumerate(arms):
            if (limit := values.limit(share, side)) is None:
                continue
            shares = [each.share_from(limit, side) for _, each in arms]
            pooled, error = sum(shares) / 2, sum(1 / each.worth(share) for _, each in arms)
            if shares[at] - shares[1 - at] > _PROVEN_Z * sqrt(pooled * (1 - pooled) * error):
                yield self._symptom(
                    "censored_values",
                    -side if at else side,
                    f"{self._names[at]}'s quantile of {key} sits at a limit, such as a timeout, "
                    f"which {shares[at]:.1%} of its values reach, against {shares[1 - at]:.1%}. "
                    "The quantile cannot show that: judge by the rate of such values.",
                )

    def coarse_buckets(self) -> Iterator[Symptom]:
        """An earlier rule took a bucket's values to lie evenly in it."""
        if self.metric.quantile and not self.rule.doubts_buckets:
            detail = (
                f"The result for {self.metric.key} rests on a gap of under 1% of its size, which "
                "is finer than this experiment can tell. Register it again."
            )
            decided = self.result.verdict in ("better", "safe", "worse")
            fine = self._matters(_MATERIAL * _BUCKET * (self.result.control.mean or 0))
            yield warning("censored_values", decided and fine, detail).doubting(
                [self.metric.key], [self.result.variant], [self.result.verdict]
            )

    def doubled_values(self) -> Iterator[Symptom]:
        for name in () if self.metric.is_binary or self.metric.quantile else self.metric.inputs:
            position = self.layout.named[name].position
            for symptom in self._now.echoes(name, position):
                echoed = self._counts(Count.ECHOED.of(position))
                gap = np.diff(echoed / self._counts(Count.EXPOSED))[0]
                bias = -gap if name == self.metric.denominator else gap
                yield self._symptom(
                    symptom.check, bias * symptom.holds[-1], symptom.detail(), ("worse",)
                )

    def unseen_values(self) -> Iterator[Symptom]:
        """Looks allow for what links probably reveal. This asks what they may at most."""
        linked, exposed = self._counts(Count.LINKED), self._counts(Count.EXPOSED)
        if not linked.any() or self.metric.role == "secondary":
            return
        leeway, most = self.monitor.leeway(self.position, self._pair[1]), inf
        if self.rule.calendar and self.metric.window != "none":
            most = leeway.most if leeway else 0
        either_way = self.metric.kind.sketched or self.metric.denominator
        flatters = either_way or self.metric.sign * np.diff(linked / exposed)[0] > 0
        if flatters and self._matters(most):
            uneven = uneven_links(self._now, self.rule)
            yield uneven.doubting([self.metric.key], [self.result.variant], FLATTERED)

    def _symptom(
        self, check: str, bias: float, detail: str, harms: tuple[str, ...] = ()
    ) -> Symptom:
        """`bias` has the sign of what it adds to the difference. `harms` are the verdicts of harm
        that it doubts too; with none, the trace may itself be the harm."""
        flatters = bias * self.metric.sign > 0
        holds = bias and self.result.verdict not in (
            (*SLIGHTED, "worse") if flatters else FLATTERED
        )
        verdicts = FLATTERED if flatters else SLIGHTED + harms
        symptom = warning(check, holds, detail)
        return symptom.doubting([self.metric.key], [self.result.variant], verdicts)

    def _matters(self, bias: float, so_far: float = 0) -> bool:
        """`so_far` stands in for the difference until there is an estimate."""
        metric, result = self.metric, self.result
        difference = result.difference.estimate if result.difference else so_far
        threshold = Threshold.of(metric.margin, -metric.sign) if metric.margin else Threshold()
        lead = difference - threshold.difference(result.control.mean or 0)
        return bool(abs(bias) > _MATERIAL * abs(lead))

    def _fewer_units(self) -> float:
        """By what share fewer of the treatment's units have any value, if that is proven.

        Fewer values for each unit say nothing: a shorter checkout needs fewer loads.
        """
        (name,) = self.metric.inputs
        if not self.layout.named[name].watched:
            return 0
        exposed = self._counts(Count.EXPOSED)
        pulse = self._pulse(name)
        # Zeros are not counted by unit. Where a unit may have several, they must prove no loss.
        zeros = (pulse.zeros + pulse.blanks).sum(axis=0)[self._pair] * [not pulse.repeats.any(), 1]
        having = np.minimum(self._having(name) + zeros, exposed)
        control, treatment = having / exposed
        proven = treatment < control and self._differs(exposed - having, exposed)
        return float(1 - treatment / control) if proven else 0

    def _having(self, name: str) -> Ints:
        """The units with that value in their windows. Where those are not counted, its values."""
        value = self.layout.named[name]
        if not value.watched:
            return self._counts(value.heard)
        having: Ints = self._pulse(name).firsts.sum(axis=0)[self._pair]
        return having

    def _pulse(self, name: str) -> Pulse:
        position = self.layout.named[name].position
        return self.health.state.pulses.of(position, len(self.layout.variants))

    def _differs(self, part: Ints, whole: Ints) -> bool:
        return bool(self._now.share_differs(part[None], whole[None])[0])

    def _counts(self, counter: Counter) -> Ints:
        return np.array(self.health.count(counter))[self._pair]

    @property
    def _now(self) -> Symptoms:
        return Symptoms(self.rule.health, lambda counter: self._counts(counter)[None])

    @property
    def _pair(self) -> list[int]:
        return [0, self.layout.variants[self.result.variant]]

    @property
    def _names(self) -> tuple[str, str]:
        return self.layout.registration.variants[0], self.result.variant
