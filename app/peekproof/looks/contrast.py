"""One treatment against the control, on one metric, over all units or in one segment level."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from peekproof.design.metric import Metric
from peekproof.design.rule import Rule
from peekproof.looks.estimator import Estimator
from peekproof.looks.leeway import Leeway
from peekproof.looks.question import Question
from peekproof.looks.results import Segment
from peekproof.looks.state import Schedule, Standing

PLANNED_Z = 3.0
"""With no `mde`, the gain that matters is so many standard errors of the planned sample."""


class Awaited(NamedTuple):
    """A value that has not come for the units that should have it."""

    words: str
    since: int = 0
    """Looks up to this time lacked nothing."""
    flatters: bool = False
    """Whether the treatment looks better without it."""


@dataclass(slots=True)
class Contrast:
    rule: Rule
    metric: Metric
    variant: str
    segment: Segment | None
    question: Question
    estimator: Estimator
    schedule: Schedule
    standing: Standing
    even_share: float | None
    """For a segment: its units at the plan, were all levels equally common."""
    one_of_several: bool = False
    """Whether it is a primary comparison that a win on another primary metric must wait for."""
    mended: bool = True
    """False while an earlier release's log must give what it gave then."""
    unheard: str | None = None
    """A windowed value of its that has never come, so that its zeros may mean nothing."""
    unsent: Awaited | None = None
    leeway: Leeway | None = None

    @property
    def deciding(self) -> bool:
        return self.metric.role != "secondary" and self.segment is None

    @property
    def over(self) -> bool:
        """Whether its final look is past."""
        return self.rule.next_look(self.schedule.taken) is None

    @property
    def p_value(self) -> float:
        pairs = zip(self.question.claims, self.standing.evidence, strict=False)
        return min(self.rule.p_value(claim.boundary, most) for claim, most in pairs)

    def forget_gains(self, since: int) -> None:
        """Figures since then were flattered, so a win must be earned again on the mended ones.

        Nor may those be compared with the earlier figures: the values that come would read as a
        turn in the latest units.
        """
        standing, ruling = self.standing, self.standing.ruling
        standing.waypoints = ()
        if ruling and ruling.verdict in ("better", "safe") and ruling.at > since:
            standing.ruling = standing.kept = None
            standing.evidence, standing.seen, standing.cleared = (-inf, -inf), 0.0, False

    def spent(self, standing: Standing) -> float:
        """The share of its alpha that it had spent at that point."""
        return self.question.claims[0].boundary.spent(standing.fraction, standing.least_se)
