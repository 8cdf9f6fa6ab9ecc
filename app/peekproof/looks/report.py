"""A contrast's state as the results, chart points and ledger entries that people read."""

from collections.abc import Sequence
from math import ceil, isfinite

from scipy.special import ndtri

from peekproof.design.metric import Metric
from peekproof.looks.bounds import (
    bounds_at,
    finite,
    holds,
    hull,
    intersect,
    intervals,
    stretched,
    yielding,
)
from peekproof.looks.contrast import Contrast
from peekproof.looks.hindsight import forecast_of
from peekproof.looks.results import (
    Arm,
    Decision,
    Figures,
    Interval,
    LedgerEntry,
    Point,
    Posterior,
    Result,
)
from peekproof.looks.run import Interim, Milestone, Steps
from peekproof.looks.state import Bounds, Ruling, Sample, Standing
from peekproof.looks.threshold import Threshold
from peekproof.stats.evidence import Evidence
from peekproof.stats.mixture import MixtureBoundary
from peekproof.stats.posterior import posterior
from peekproof.timing import DAY, from_micros

_NOW, _LATEST = 0, -1


def result_of(
    contrast: Contrast,
    samples: list[Sample],
    plain: tuple[Figures, Figures | None],
    units: int,
    power: float,
) -> Result:
    """`plain` is what `Series.observed` gives."""
    result, (closed, so_far) = _estimated(contrast, samples, units, power), plain
    result.control.observed, result.treatment.observed = closed.control, closed.treatment
    result.span_days = _days(contrast.estimator.span(samples[0]))
    result.closed_windows_only = contrast.estimator.closed_only(samples[0])
    if contrast.rule.blind and not contrast.over:
        closed.control.mean = closed.treatment.mean = None
        return result
    result.so_far = so_far
    # With nothing to compare it with, a variant still has its own mean.
    for arm, own in ((result.control, closed.control), (result.treatment, closed.treatment)):
        if arm.mean is None and arm.n == own.n:
            arm.mean = own.mean
    return result


def _estimated(contrast: Contrast, samples: list[Sample], units: int, power: float) -> Result:
    standing, estimator = contrast.standing, contrast.estimator
    counts = [estimator.count(samples[0]), estimator.count(samples[-1])]
    result = Result(
        metric=contrast.metric.key,
        role=contrast.metric.role or "secondary",
        variant=contrast.variant,
        segment=contrast.segment,
        quantile=contrast.metric.quantile,
        verdict="inconclusive" if contrast.over else "continue",
        control=Arm(n=counts[0], mean=None),
        treatment=Arm(n=counts[1], mean=None),
        difference=None,
        lift=None,
        p_value=None,
        exceeds_mde=None,
        decision=None,
        holds_back_win=_holds_back_win(contrast, None),
    )
    if contrast.rule.blind and not contrast.over:
        result.waiting_for = "the one look of a fixed-horizon test, at the planned sample"
        return result
    latest = standing.latest
    evidence = estimator.evidence_of([samples, latest.samples] if latest else [samples])
    means = [mean[_NOW] for mean in evidence.means]
    if not counts[0]:
        # The treatment's mean is the control's plus the difference, so it needs a stand-in.
        means[1] = estimator.evidence_of([[samples[-1]] * len(samples)]).means[1][_NOW]
    result.control, result.treatment = (
        Arm(
            n=n,
            mean=finite(mean) if n else None,
            variance=finite(var[_NOW]) if n > 1 else None,
        )
        for n, mean, var in zip(counts, means, evidence.variances, strict=True)
    )
    bounds = _shown(contrast, standing, (evidence, _LATEST), (evidence, _NOW))
    ruling, unsent = standing.ruling, contrast.unsent
    if unsent and not (ruling and (ruling.verdict == "worse" or ruling.at <= unsent.since)):
        bounds = None
    control, difference = float(evidence.means[0][_NOW]), float(evidence.difference[_NOW])
    if min(counts) > 1 and isfinite(difference):
        result.difference, result.lift = intervals(control, difference, bounds)
        if evidence.removed is not None:
            result.variance_removed = finite(evidence.removed[_NOW])
    # An earlier release took looks at the zeros of a value that had never come.
    if bounds is None or (contrast.unheard and not any(means)):
        result.waiting_for = _waiting_for(contrast, evidence, samples)
        return result
    result.p_value = contrast.p_value
    result.standard_error = finite(evidence.se[_NOW])
    if leeway := contrast.leeway:
        slacks = (leeway.slack(evidence, side, 0 * evidence.se)[_NOW] for side in (-1, 1))
        result.widened_by_aliases = any(slack > 1 for slack in slacks)
    result.exceeds_mde = _exceeds(contrast.metric, bounds, 1)
    result.holds_back_win = _holds_back_win(contrast, bounds)
    if result.difference and not contrast.segment:
        result.forecast_difference = expected = forecast_of(contrast, evidence, bounds)
        if expected and result.lift:
            ends = {end: finite(size / abs(control)) for end, size in expected}
            result.forecast = None if None in ends.values() else Interval.model_validate(ends)
    result.posterior = _posterior(contrast, evidence)
    if standing.ruling:
        result.verdict, result.decision = (
            standing.ruling.verdict,
            _decision(contrast, standing.ruling),
        )
    # More units would not shrink what links may explain.
    elif contrast.over and not result.widened_by_aliases:
        result.units_to_settle = _units_to_settle(contrast, evidence, units, power)
    return result


def points_of(contrast: Contrast, interims: Sequence[Interim]) -> list[Point]:
    """The contrast at each of several checkpoints."""
    estimator = contrast.estimator
    now = estimator.evidence_of([samples for samples, _ in interims])
    looked = estimator.evidence_of([s.latest.samples if s.latest else now_ for now_, s in interims])
    points = []
    for index, (samples, standing) in enumerate(interims):
        latest, difference, interval = standing.latest, float(now.difference[index]), None
        hidden = contrast.rule.blind and standing.fraction < 1
        if not hidden and isfinite(difference) and min(map(estimator.count, samples)) > 1:
            bounds = _shown(contrast, standing, (looked, index), (now, index), lift=False)
            interval, _ = intervals(0, difference, bounds)
        points.append(
            Point(
                metric=contrast.metric.key,
                variant=contrast.variant,
                difference=interval,
                z=finite(latest.z) if latest else None,
                boundary=finite(latest.boundary) if latest else None,
            )
        )
    return points


def entry_of(contrast: Contrast, milestone: Milestone, clock: Steps) -> LedgerEntry:
    step, standing, z, boundary, ruling = milestone
    subject = f"{contrast.variant} on {contrast.metric.key}"
    look = "The final look" if standing.fraction >= 1 else "A scheduled look"
    primary = contrast.metric.role == "primary"
    return LedgerEntry(
        kind="decision" if ruling else "look",
        at=from_micros(int(clock.at[step])),
        detail=f"The verdict for {subject} is {ruling.verdict}."
        if ruling
        else f"{look} at {subject}.",
        units=int(clock.units[step]),
        metric=contrast.metric.key,
        variant=contrast.variant,
        verdict=ruling.verdict if ruling else None,
        fraction=standing.fraction,
        z=finite(z),
        boundary=finite(boundary),
        alpha_spent=contrast.rule.alpha * min(contrast.spent(standing), 1) if primary else None,
    )


def alarm_entry(metric: Metric, variant: str, sounds: bool, at: int) -> LedgerEntry:
    detail = f"The alarm for {variant} on {metric.key} {'sounded' if sounds else 'ended'}."
    return LedgerEntry(
        kind="alarm", at=from_micros(at), detail=detail, metric=metric.key, variant=variant
    )


def _shown(
    contrast: Contrast,
    standing: Standing,
    look: tuple[Evidence, int],
    now: tuple[Evidence, int],
    lift: bool = True,
) -> Bounds | None:
    """The latest look's bounds, within what earlier ones established.

    Where the estimate has left those, they widen to hold it: any wider interval is valid too.
    """
    if standing.latest is None:
        return None
    critical, (evidence, at) = standing.latest.critical, now
    own = bounds_at(*look, critical, lift=lift)
    bounds = intersect(standing.kept, own)
    estimate = float(evidence.means[0][at]) * lift, float(evidence.difference[at])
    steady = contrast.rule.steadies_intervals
    if not steady and (not contrast.mended or holds(bounds, *estimate)):
        return bounds
    if not holds(own, *estimate) and evidence.ready[at]:
        own = hull(own, bounds_at(*now, critical, lift=lift))
    kept = yielding(standing.kept, *estimate) if steady and standing.kept else None
    return intersect(kept, stretched(own, *estimate))


def _waiting_for(contrast: Contrast, evidence: Evidence, samples: list[Sample]) -> str:
    if contrast.unheard:
        return f"a value named {contrast.unheard!r}, if only a 0: none has come"
    if contrast.unsent:
        return f"{contrast.unsent.words}, if only a 0"
    if not evidence.ready[_NOW]:
        return contrast.estimator.lacking(samples) or evidence.lacking(_NOW)
    if contrast.rule.continuous:
        look = "a look, which needs the minimum duration to be over and no health check to object"
        return look if contrast.metric.window == "none" else f"{look} (`settle` then takes one)"
    if contrast.over:
        return "a new experiment: the data were too few or too alike at the final look"
    return "the next scheduled look"


def _decision(contrast: Contrast, ruling: Ruling) -> Decision:
    estimate = ruling.control, ruling.difference
    bounds = stretched(ruling.bounds, *estimate) if contrast.mended else ruling.bounds
    difference, lift = intervals(*estimate, bounds)
    return Decision(
        verdict=ruling.verdict,
        units=ruling.units,
        at=from_micros(ruling.at),
        difference=difference,
        lift=lift,
        p_value=ruling.p_value,
        adjusted_estimate=None if ruling.adjusted is None else finite(ruling.adjusted),
        span_days=_days(ruling.span),
    )


def _days(span: float | None) -> float | None:
    return None if span is None else span / DAY


def _holds_back_win(contrast: Contrast, bounds: Bounds | None) -> bool:
    standing, metric = contrast.standing, contrast.metric
    if not (contrast.one_of_several and contrast.mended) or contrast.over or standing.cleared:
        return False
    if standing.ruling and standing.ruling.verdict != "futile":
        return False
    if contrast.rule.calendar:
        return True
    # An earlier release's looks kept no note of it.
    return bool(metric.mde) and not (bounds and _exceeds(metric, bounds, -1))


def _exceeds(metric: Metric, bounds: Bounds, side: int) -> bool | None:
    """Whether the gain is above the `mde`, taken on that side of zero; None if it may be."""
    if metric.mde is None:
        return None
    mde = Threshold.of(metric.mde, side)
    ends = bounds.lift if mde.relative else bounds.difference
    if ends is None:
        return None
    least, most = sorted(metric.sign * end for end in ends)
    return True if least > mde.size else False if most < mde.size else None


def _posterior(contrast: Contrast, evidence: Evidence) -> Posterior | None:
    boundary, latest = contrast.question.claims[0].boundary, contrast.standing.latest
    if not (isinstance(boundary, MixtureBoundary) and boundary.prior_sd and latest):
        return None
    gain, se = contrast.metric.sign * latest.z, float(evidence.se[_LATEST])
    chance, loss, factor = posterior(gain, se, boundary.prior_sd, boundary.sides)
    return Posterior(chance_to_beat_control=chance, expected_loss=loss, bayes_factor=finite(factor))


def _units_to_settle(
    contrast: Contrast, evidence: Evidence, units: int, power: float
) -> int | None:
    """The fixed-horizon sample that would find the `mde` or, with none, the effect now estimated.

    An estimate within one standard error of the threshold is noise, so that is the least sought.
    It is also what is sought when the estimate lies on a side that is not tested.
    """
    claim, mde = contrast.question.claims[0], contrast.metric.mde
    control, se = float(evidence.means[0][_NOW]), evidence.se[_NOW]
    gap = evidence.difference[_NOW] - claim.threshold.difference(control)
    sought = max(se, *(each.side * gap for each in contrast.question.claims))
    if mde:
        sought = Threshold.of(mde, 1).difference(control) or sought
    drift = ndtri(power) - ndtri(claim.boundary.alpha / claim.boundary.sides)
    needed = units * evidence.growth_for(_NOW, sought, drift)
    return ceil(needed) if needed < 1e15 else None
