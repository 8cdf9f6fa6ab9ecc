"""What was tried and shipped in a period, and what that has gained."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from peekproof.design.fields import Reply
from peekproof.impact.gains import Gain, gains_of
from peekproof.impact.trials import Trial
from peekproof.timing import from_micros
from peekproof.units.records import State
from peekproof.verdicts.verdict import Verdict

# With fewer comparisons to learn from, the prior still weighs on the total.
_FEW = 30

Uncounted = Literal["taken_back", "invalid", "no_result"]


class Period(NamedTuple):
    """From `start` up to, but not including, `end`."""

    start: int | None = None
    end: int | None = None

    def meets(self, first: int, last: int) -> bool:
        return (self.start is None or self.start <= last) and (self.end is None or first < self.end)


class Tried(Reply):
    key: str
    state: State
    verdict: Verdict
    began_at: datetime


class Shipped(Reply):
    key: str
    variant: str
    at: datetime
    verdict: Verdict
    observed: Gain | None = None
    """The experiment's own estimates, with no bounds. A winner's are too large."""
    expected: Gain | None = None
    """With the winner's curse taken out, and 95% intervals."""
    uncounted: Uncounted | None = None
    """Why it is not in the total."""


class Impact(Reply):
    metric: str
    total: Gain | None
    """Of the shipped changes that count, with the winner's curse taken out and 95% intervals."""
    observed: Gain | None
    """The same total of the experiments' own estimates, which overstates it."""
    learnt_from: int
    """How many comparisons, up to the period's end, showed what effects are usual."""
    cautions: list[str]
    shipped: list[Shipped]
    """The treatments that everyone was first served in the period, latest first."""
    tried: list[Tried]
    """The experiments on this metric that had data in the period, or were shipped in it."""


def usual_metrics(trials: Sequence[Trial]) -> list[str]:
    """Every metric's key, led by those that are most often primary."""
    uses: Counter[str] = Counter()
    for trial in trials:
        uses.update({key: metric.role == "primary" for key, metric in trial.metrics.items()})
    return sorted(uses, key=lambda key: (-uses[key], key))


def impact_of(trials: Sequence[Trial], metric: str, period: Period) -> Impact:
    before = Period(end=period.end)
    known = [t for t in trials if metric in t.metrics and before.meets(t.began, t.began)]
    rolled_out = sorted(
        (
            (trial, rollout)
            for trial in trials
            if (rollout := trial.rollout)
            and metric in trial.metrics
            and period.meets(rollout.at, rollout.at)
        ),
        key=lambda pair: -pair[1].at,
    )
    shipped, counted = [], []
    for trial, (variant, at, taken_back) in rolled_out:
        row = Shipped(key=trial.key, variant=variant, at=from_micros(at), verdict=trial.verdict)
        shipped.append(row)
        if taken_back:
            row.uncounted = "taken_back"
        elif variant not in trial.measured[metric]:
            row.uncounted = "invalid" if trial.verdict == "invalid" else "no_result"
        else:
            counted.append((trial, row))
    impact = Impact(
        metric=metric,
        total=None,
        observed=None,
        learnt_from=sum(len(trial.measured[metric]) for trial in known),
        cautions=[],
        shipped=shipped,
        tried=[
            Tried(key=t.key, state=t.state, verdict=t.verdict, began_at=from_micros(t.began))
            for t in known
            if period.meets(t.began, t.ended)
        ],
    )
    if counted:
        _add_gains(impact, known, counted)
    return impact


def _add_gains(
    impact: Impact, known: Sequence[Trial], counted: Sequence[tuple[Trial, Shipped]]
) -> None:
    observed, expected = gains_of(known, impact.metric, [(t, row.variant) for t, row in counted])
    for (_, row), seen, shrunk in zip(counted, observed.each, expected.each, strict=True):
        row.observed, row.expected = seen, shrunk
    impact.observed, impact.total = observed.total, expected.total
    first, *others = (trial.metrics[impact.metric].measure for trial, _ in counted)
    if any(measure != first for measure in others):
        impact.observed.difference = impact.total.difference = None
    impact.cautions = list(_cautions(impact, [trial for trial, _ in counted]))


def _cautions(impact: Impact, counted: Sequence[Trial]) -> Iterator[str]:
    if impact.learnt_from < _FEW:
        yield (
            "Few experiments have measured this metric, so the total leans on the assumption that "
            "most ideas do little. Trust its interval more than its estimate."
        )
    if impact.total and not impact.total.difference:
        yield (
            "The shipped experiments define this metric differently, so only their lifts are "
            "combined."
        )
    if impact.total and not impact.total.lift:
        yield "A control's mean may not be above zero, so the lifts cannot be compounded."
    if targeted := [trial.key for trial in counted if trial.targeted]:
        yield (
            "These enrolled only an audience, so they moved the overall figure by less than is "
            f"counted: {', '.join(targeted)}."
        )
