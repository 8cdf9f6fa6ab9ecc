"""Windowed values that have not come for the units that should have them.

A unit with no value counts 0, so one that is misnamed, or sent under another id, looks like a fact.
A 0 that is sent says that it is one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.health.counts import HealthState
from peekproof.health.grading import FLATTERED, SLIGHTED
from peekproof.health.pulses import Gap, Hours, Pulse
from peekproof.looks.contrast import Awaited
from peekproof.timing import from_micros
from peekproof.units.effects import Count
from peekproof.units.layout import Layout

# Fewer units with a value may be only tests, where its `baseline` predicts so many.
_SCARCE, _PREDICTED = 10, 50
_SEND = (
    "Send what is missing, all at once; if there really were none, send one 0 timed then, within "
    "the window of one of its units."
)


@dataclass(frozen=True, slots=True)
class Absence:
    position: int
    metric: Metric
    treatment: int
    name: str
    lacking: str | None = None
    """The variant that has never had the value; None if no variant has."""
    having: str = ""
    sent: int = 0
    """The other variant, and its values."""
    due: bool = False
    """Whether those predict many for the first."""

    @property
    def holds_back(self) -> bool:
        """Whether the result must wait for the value."""
        metric = self.metric
        if not self.lacking:
            # A guardrail's event may never happen, unless the plan says that it does.
            return metric.role == "primary" or bool(metric.baseline)
        # Only the plan can say that it is no new feature, which the control cannot have.
        if metric.sign > 0 and not metric.baseline:
            return False
        # An absolute margin can be met where hardly anything happens in either variant.
        return self.due or not (metric.margin and metric.margin.absolute)

    @property
    def awaited(self) -> Awaited:
        unit = f"a unit of {self.lacking}" if self.lacking else "an exposed unit"
        return Awaited(f"a value named {self.name!r} for {unit}")

    def detail(self, *, held: bool, blind: bool, near_miss: str | None) -> str:
        outcome = f"{self.metric.key} {'has no result' if held else 'may only look good'}"
        if not self.lacking:
            return (
                f"Values named {self.name!r} have come, but for no exposed unit since its "
                f"exposure, so {outcome}. Check their `unit` and their `time`; if "
                "nothing has happened yet, one 0 within an exposed unit's window shows that."
            )
        return (
            f"No value named {self.name!r} has come for {self.lacking}, "
            + ("" if blind else f"though {self.having} has had {self.sent:,}, ")
            + f"so {outcome}. "
            + (f"Events carry {near_miss!r}, which no metric reads. " if near_miss else "")
            + "Send its past values too. If it really never happens there, send one 0 within the "
            "window of one of its units."
        )


def absences(
    registration: Registration, count: Callable[[str], list[int]], few: int
) -> Iterator[Absence]:
    """Where less is better it is the treatment's silence that flatters it; else the control's."""
    exposed, variants = count(Count.EXPOSED), registration.variants
    for position, metric in enumerate(registration.metrics):
        for name in metric.inputs if metric.window != "none" else ():
            sent = count(Count.WINDOWED_VALUES.of(name))
            for treatment in range(1, len(variants)):
                quiet, other = (treatment, 0) if metric.sign < 0 else (0, treatment)
                place = position, metric, treatment, name
                if not any(sent) and metric.role != "secondary":
                    yield Absence(*place)
                elif sent[other] and not sent[quiet] and name != metric.denominator:
                    due = sent[other] * exposed[quiet] >= few * max(exposed[other], 1)
                    yield Absence(*place, variants[quiet], variants[other], sent[other], due)


@dataclass(frozen=True, slots=True)
class Shortfall:
    """A value that has come, but has since stopped for one variant, or is scarce in all."""

    position: int
    name: str
    variant: int | None
    awaited: Awaited | None
    """None if looks go on."""
    finding: str
    figures: str
    """What a blind test leaves out."""
    advice: str
    doubted: tuple[str, ...] = ()
    """The verdicts on its treatments that may not hold."""
    beside_a_win: bool = True
    """Whether it is told even where it can only have made a win smaller."""

    def treatments(self, variants: int) -> range:
        return range(self.variant, self.variant + 1) if self.variant else range(1, variants)


def shortfalls(layout: Layout, state: HealthState, alpha: float) -> Iterator[Shortfall]:
    registration, periods = layout.registration, state.periods
    variants = registration.variants
    for position, horizon in state.pulses.horizons.items() if periods.counts else ():
        metric = registration.metrics[position]
        for name in metric.inputs if metric.role != "secondary" else ():
            pulse = state.pulses.of(layout.named[name].position, len(variants))
            wanted = (metric.sign > 0) != (name == metric.denominator)
            for at, variant in enumerate(variants):
                lack = _Lack(position, name, at, variant, flatters=wanted != bool(at))
                gaps = list(pulse.gaps(at, periods, horizon, alpha))
                for gap in gaps[:1] + [later for later in gaps[1:] if not later.end]:
                    if not gap.vouched:
                        yield lack.stopped(gap)
                    # Where less is better, none at all is a gain.
                    elif at and metric.sign > 0:
                        yield lack.broken(gap)
                # One long gap is quiet in every hour.
                if not gaps and (hours := pulse.quiet_hours(at, periods, horizon, alpha)):
                    yield lack.daily(hours)
            if metric.is_binary and metric.baseline:
                (ended,) = periods.exposed_by(np.array([horizon - metric.window_end]))
                if ended.sum() * metric.baseline >= _PREDICTED and _is_scarce(pulse):
                    yield _scarce(position, name, pulse)


def _is_scarce(pulse: Pulse) -> bool:
    return pulse.firsts.sum() < _SCARCE and not (pulse.zeros.any() or pulse.blanks.any())


@dataclass(frozen=True, slots=True)
class _Lack:
    position: int
    name: str
    at: int
    variant: str
    flatters: bool
    """Whether it makes a treatment look better."""

    def stopped(self, gap: Gap) -> Shortfall:
        dead = self.at and not gap.end
        return Shortfall(
            *self._place,
            self._awaited(_when(gap), gap.start),
            self._finding(_when(gap)),
            f", though {gap.others:,} other units have",
            f"{self.variant} may be broken, or else its feed. {_SEND}"
            if dead
            else f"Either {self.variant} broke or its feed did. {_SEND}",
            (*FLATTERED, "futile", "continue") if dead else (),
        )

    def broken(self, gap: Gap) -> Shortfall:
        return Shortfall(
            *self._place,
            None,
            self._finding(_when(gap)),
            f", though {gap.others:,} other units have",
            f"A 0 confirms that there really were none, so {self.variant} seems to be broken. This "
            "stands until its values come again.",
            (*FLATTERED, "continue"),
        )

    def daily(self, hours: Hours) -> Shortfall:
        """A treatment may only act at certain hours, so a win in spite of them need not wait."""
        when = f"from {hours.first:02}:00 to {hours.until:02}:00 UTC"
        return Shortfall(
            *self._place,
            self._awaited(when, hours.since) if self.flatters else None,
            f"Day after day, {self._finding(when)}",
            ", though other units have",
            _SEND,
            () if self.flatters else SLIGHTED,
            beside_a_win=self.flatters,
        )

    @property
    def _place(self) -> tuple[int, str, int]:
        return self.position, self.name, self.at

    def _finding(self, when: str) -> str:
        return f"{self.variant} has had no value named {self.name!r} timed {when}"

    def _awaited(self, when: str, since: int) -> Awaited:
        words = f"a value named {self.name!r} for a unit of {self.variant}, timed {when}"
        return Awaited(words, since, self.flatters)


def _when(gap: Gap) -> str:
    start, end = (f"{from_micros(time or 0):%Y-%m-%d %H:%M}" for time in (gap.start, gap.end))
    when = f"between {start} and {end}" if gap.start else f"before {end}"
    return f"{when} UTC" if gap.end else f"after {start} UTC"


def _scarce(position: int, name: str, pulse: Pulse) -> Shortfall:
    return Shortfall(
        position,
        name,
        None,
        Awaited(f"more values named {name!r}"),
        f"Far fewer units have {name!r} in their window than the `baseline` predicts",
        f" (only {pulse.firsts.sum():,})",
        "Check that it is sent, with its exposure's `unit` or an alias, and its own `time`. If it "
        "really is so rare, send one 0 within an exposed unit's window.",
    )
