"""The winner rule: from each comparison's verdict to the experiment's."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from peekproof.design.registration import Registration
from peekproof.health.grading import Claim
from peekproof.looks.results import Result

Verdict = Literal["invalid", "better", "worse", "futile", "inconclusive", "continue"]


@dataclass(frozen=True)
class Treatment:
    """One treatment's deciding results."""

    primaries: list[Result]
    guardrails: list[Result]

    @property
    def gains(self) -> list[Result]:
        return [result for result in self.primaries if result.verdict == "better"]

    @property
    def harms(self) -> list[Result]:
        return [result for result in self.primaries + self.guardrails if result.verdict == "worse"]

    @property
    def unproven_guardrails(self) -> list[Result]:
        return [result for result in self.guardrails if result.verdict != "safe"]

    @property
    def unproven(self) -> list[Result]:
        """What a gain must wait for."""
        return self.unproven_guardrails + [r for r in self.primaries if r.holds_back_win]

    @property
    def wins(self) -> bool:
        return bool(self.gains) and not self.harms and not self.unproven

    @property
    def is_out(self) -> bool:
        return bool(self.harms) or all(result.verdict == "futile" for result in self.primaries)


def treatments_of(registration: Registration, results: list[Result]) -> dict[str, Treatment]:
    return {
        variant: Treatment(
            [r for r in results if r.variant == variant and r.role == "primary"],
            [r for r in results if r.variant == variant and r.role == "guardrail"],
        )
        for variant in registration.variants[1:]
    }


def decide(
    registration: Registration,
    results: list[Result],
    *,
    over: bool,
    withdrawn: Collection[str] = (),
) -> tuple[Verdict, str | None]:
    """The verdict and the winner, if the data are sound. `over`: no planned look is to come."""
    treatments = treatments_of(registration, results)
    sign = next(metric.sign for metric in registration.metrics if metric.role == "primary")

    def gain(variant: str) -> float:
        difference = treatments[variant].primaries[0].difference
        return sign * difference.estimate if difference else float("-inf")

    if winners := [variant for variant, treatment in treatments.items() if treatment.wins]:
        return "better", max(winners, key=gain)
    if all(treatment.harms for treatment in treatments.values()):
        return "worse", None
    left = [own for variant, own in treatments.items() if variant not in withdrawn]
    if all(treatment.is_out for treatment in left or treatments.values()):
        return "futile", None
    return ("inconclusive" if over else "continue"), None


def harms_among(results: list[Result]) -> list[Result]:
    """Those that are `worse`. A segment's adds nothing where the same is proven over all units."""
    worse = [result for result in results if result.verdict == "worse"]
    overall = {(result.variant, result.metric) for result in worse if not result.segment}
    return [r for r in worse if not (r.segment and (r.variant, r.metric) in overall)]


def grounds_of(results: list[Result], winner: str | None) -> list[Result]:
    """The results that the verdict rests on."""
    return [r for r in results if r.role != "secondary" and winner in (None, r.variant)]


def undermined_by(
    doubted: Collection[Claim],
    treatments: dict[str, Treatment],
    verdict: Verdict,
    winner: str | None,
) -> list[str]:
    """The treatments on which the advice would be otherwise, were those claims wrong."""

    def doubts(results: list[Result]) -> list[bool]:
        return [(r.metric, r.variant, r.verdict) in doubted for r in results]

    def rests_on_them(name: str, own: Treatment) -> bool:
        if own.harms:
            return all(doubts(own.harms))
        if name == winner:
            return any(doubts(own.primaries + own.guardrails))
        # What doubts a `continue` cannot wait for a verdict.
        if any((r.metric, name, "continue") in doubted for r in own.primaries + own.guardrails):
            return True
        return verdict in ("futile", "inconclusive") and any(
            doubts([r for r in own.primaries if r not in own.gains] + own.unproven_guardrails)
        )

    return [name for name, own in treatments.items() if rests_on_them(name, own)]


def rivals_of(registration: Registration, results: list[Result], winner: str | None) -> list[str]:
    """The treatments that are not out, and may yet gain more than the winner is thought to."""
    if winner is None:
        return []
    treatments = treatments_of(registration, results)
    gain = treatments.pop(winner).gains[0]
    sign = next(metric.sign for metric in registration.metrics if metric.key == gain.metric)
    expected = gain.forecast_difference or gain.difference

    def may_beat(treatment: Treatment) -> bool:
        change = next(r.difference for r in treatment.primaries if r.metric == gain.metric)
        best = (change.upper if sign > 0 else change.lower) if change else None
        return best is None or expected is None or sign * best > sign * expected.estimate

    return [name for name, own in treatments.items() if not own.is_out and may_beat(own)]
