"""Which result leads, the plain figures beside its estimate, and what a reader must know of it."""

from collections.abc import Iterator
from typing import NamedTuple

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.looks.results import Figures, Result
from peekproof.timing import DAY
from peekproof.verdicts.status import Status
from peekproof.web import wording


class Plain(NamedTuple):
    label: str
    meaning: str
    figures: Figures


class Span(NamedTuple):
    """How long a time the analysed exposures cover, and must cover, in days."""

    so_far: float
    least: float

    @property
    def short(self) -> bool:
        return self.so_far < self.least


def lead_of(status: Status) -> int:
    """The position of the result that best explains the experiment's verdict, or its harm."""
    alarmed = {(alarm.variant, alarm.metric) for alarm in status.alarms}

    def weight(position: int) -> tuple[bool, ...]:
        result = status.results[position]
        return (
            result.role != "secondary",
            result.variant == status.winner,
            result.verdict == status.verdict != "continue",
            (result.variant, result.metric) in alarmed,
            result.verdict == "worse",
            result.role == "primary",
        )

    return max(range(len(status.results)), key=weight)


def plain_figures(metric: Metric, result: Result) -> Iterator[Plain]:
    """Only those that say something which the estimate does not."""
    control, treatment = result.control.observed, result.treatment.observed
    if not (control and treatment):
        return
    observed, windowed = Figures(control=control, treatment=treatment), metric.window != "none"
    for at, step in enumerate(result.steps or (), 1):
        meaning = "Every exposed unit that has so far taken the steps up to this one, in order."
        yield Plain(f"Step {at}: {step.step}", meaning, step)
    if windowed and result.so_far and result.so_far != observed and not result.steps:
        meaning = "Every exposed unit up to now, open windows included. It decides nothing."
        meaning += " Until its window starts, a unit has no outcome." * bool(metric.delay_micros)
        yield Plain("So far", meaning, result.so_far)
    pairs = (control, result.control), (treatment, result.treatment)
    if any(
        plain.mean is not None
        and (plain.n, wording.level(plain.mean, metric)) != (arm.n, wording.level(arm.mean, metric))
        for plain, arm in pairs
    ):
        who = "Only units whose window has ended" if windowed else "The same units"
        yield Plain("Observed", f"{who}, unweighted and unadjusted, as SQL would give.", observed)


def span_of(registration: Registration, status: Status) -> Span | None:
    """None where exposures have no times, or there is no minimum duration."""
    spans = [r.span_days for r in status.results if r.role != "secondary"]
    known, least = [span for span in spans if span is not None], registration.least_span(timed=True)
    return Span(min(known), least / DAY) if known and least else None


def notes_on(metric: Metric, result: Result, span: Span | None) -> Iterator[str]:
    if result.closed_windows_only:
        yield (
            f"Outcomes come at other times in {result.variant} than in the control, so only units "
            "whose window has ended are compared."
        )
    if result.widened_by_aliases:
        yield (
            f"People sign in at other rates in {result.variant} than in the control, so the range "
            "allows for what the rest may do unseen."
        )
    if note := one_end_note(metric, result, span):
        yield note


def adjustment_note(metric: Metric, result: Result) -> str | None:
    if (removed := result.variance_removed or 0) < 0.005:
        return None
    covariates = metric.adjusters
    by = "History" if covariates.history == covariates.columns else "Covariates"
    return f"{by} removed {removed:.0%} of the variance"


def one_end_note(metric: Metric, result: Result, span: Span | None) -> str | None:
    if not (span and span.short and result.difference and result.verdict == "continue"):
        return None
    worst, best = (result.difference.lower, result.difference.upper)[:: metric.sign]
    if worst is not None or best is None:
        return None
    return (
        f"Until the exposures span {wording.days(span.least)}, only harm can be declared, so the "
        "interval gives only the best case. It is no sign of a gain."
    )


def measure_note(metric: Metric, result: Result) -> str | None:
    """What the figures are, where they are no plain mean."""
    if metric.quantile:
        values = "the units' values" if metric.window == "none" else "all values in ended windows"
        return f"The {wording.percentile(metric.quantile)} of {values}"
    if result.cap is not None:
        return f"Capped at {wording.level(result.cap, metric)}"
    return None
