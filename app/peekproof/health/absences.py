"""Windowed values that have never come for a comparison's units, where that flatters a treatment.

A unit with no value counts 0, so one that is misnamed, or sent under another id, looks like a fact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.units.effects import Count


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
    def awaited(self) -> str:
        unit = f"a unit of {self.lacking}" if self.lacking else "an exposed unit"
        return f"a value named {self.name!r} for {unit}"

    def detail(self, *, held: bool, blind: bool, near_miss: str | None) -> str:
        outcome = f"{self.metric.key} {'has no result' if held else 'may only look good'}"
        if not self.lacking:
            return (
                f"Values named {self.name!r} have come, but for no exposed unit since its "
                f"exposure, so {outcome}. Check their `unit` and their `time`; if "
                "nothing has happened yet, one 0 for an exposed unit shows that."
            )
        return (
            f"No value named {self.name!r} has come for {self.lacking}, "
            + ("" if blind else f"though {self.having} has had {self.sent:,}, ")
            + f"so {outcome}. "
            + (f"Events carry {near_miss!r}, which no metric reads. " if near_miss else "")
            + "If it really never happens there, send one 0 for a unit of it."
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
