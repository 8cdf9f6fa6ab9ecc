"""What a team should hear before it commits to a plan."""

from collections.abc import Iterator
from math import ceil, inf

from peekproof.design.metric import Metric
from peekproof.design.registration import Bayesian
from peekproof.planning.forecast import LEAST_PER_VARIANT, MAX_SAMPLE, Forecast
from peekproof.planning.models import PlanRequest
from peekproof.planning.signal import Signal, missing
from peekproof.timing import DAY

# Below this many of its rarer outcome in a variant, a rate's power is only roughly known.
_FEW_EVENTS = 10
# A shortfall in power this small is lost in the rounding of a percentage.
_SLACK = 0.005
# In standard errors, about.
_DETECTABLE = 3
# Values with an sd under this share of their size fill only a few of a sketch's buckets.
_NARROW = 0.02


def cautions(forecast: Forecast, units: int, power: float | None, fixed: int | None) -> list[str]:
    design = forecast.design
    found = []
    if power is not None and power < design.power - _SLACK:
        needed = forecast.needed
        sample = f"about {ceil(needed):,}" if needed <= MAX_SAMPLE else f"over {MAX_SAMPLE:,}"
        found.append(
            f"The plan is underpowered: a treatment that gains the mde has a {power:.0%} chance "
            f"to win, not {design.power * 100:g}%, and a win would overstate its effect. "
            f"It needs {sample} units."
        )
    for guardrail, chance in zip(forecast.guardrails, forecast.safe(units)[-1], strict=True):
        if chance < design.power - _SLACK:
            found.append(
                f"The guardrail {guardrail.metric.key!r} is underpowered: unharmed, it has a "
                f"{chance:.0%} chance to be shown safe. Widen its `margin`, or add units."
            )
    if units < forecast.least_sample:
        found.append(
            f"A variant gets fewer than {LEAST_PER_VARIANT} units, which may be too few to decide."
        )
    if isinstance(design.method, Bayesian) and fixed and forecast.needed > 2.5 * fixed:
        found.append("`prior_sd` is far from the mde, which costs units: set it near the mde.")
    for metric in design.metrics:
        often_falls = metric.role == "guardrail" or (metric.quantile or 0) > 0.5
        if often_falls and "direction" not in metric.model_fields_set:
            found.append(
                f"{metric.key!r} has no `direction`, so a rise counts as a gain. For a latency, "
                'crashes or errors, write "direction": "decrease".'
            )
        if power is not None and metric.role != "secondary" and (names := missing(metric)):
            lacking = " and ".join(f"`{name}`" for name in names)
            found.append(f"The power leaves out {metric.key!r}, which has no {lacking}.")
    if (delay := min(m.delay_micros for m in design.metrics if m.role != "secondary")) >= DAY:
        found.append(
            f"No alarm can sound in the first {delay / DAY:.4g} days, as every deciding metric has "
            "a `delay`. Add a guardrail with none."
        )
    for signal in forecast.primaries + forecast.guardrails:
        metric = signal.metric
        if (design.paired or metric.covariates) and metric.correlation is None:
            found.append(
                f"{metric.key!r} has no `correlation`, so the plan counts on no gain from "
                f"{'pairing' if design.paired else 'its covariate'} and may be larger than needed."
            )
        if design.paired and _lacks_its_scale(metric):
            found.append(
                f"Give {metric.key!r} its `baseline`, or its range as the `cap`. A win must "
                "outweigh a score that falls to 0, so the plan may be too small without one."
            )
        if metric.margin and signal.size >= _room_for_harm(metric):
            found.append(
                f"The guardrail {metric.key!r} guards nothing: from its `baseline`, no treatment "
                "can do as much harm as its `margin`. Narrow it."
            )
        if _may_be_signed(signal, units):
            found.append(
                f"{metric.key!r} is planned as skewed and never negative, like revenue, which "
                'takes many units. If it can be negative, give a floor: "cap": [-1000, null].'
            )
        if metric.mde and (share := metric.mde.relative or 0) > 1:
            found.append(
                f"{metric.key!r}: a relative mde of {share:g} is a gain of {share:.0%}, and a "
                f"smaller gain may be called futile. For {share:g}%, write {share / 100:g}."
            )
        if metric.quantile:
            found += _on_a_quantile(metric, metric.quantile, units * min(signal.shares))
        if metric.is_binary and (rate := metric.baseline):
            events = min(rate, 1 - rate) * units * min(signal.shares)
            if events < _FEW_EVENTS:
                found.append(
                    f"{metric.key!r}: a variant will see its rarer outcome about {events:.1f} "
                    "times, so the power is a rough figure."
                )
    return found


def _may_be_signed(signal: Signal, units: int) -> bool:
    """An absolute effect above the baseline is as usual for a mean that lies near 0 by chance."""
    metric, effect = signal.metric, signal.metric.mde or signal.metric.margin
    size = (effect.absolute or 0) if effect else _DETECTABLE * signal.se(units)
    return signal.skewed and metric.limits[0] < 0 and size > (metric.baseline or 0)


def _lacks_its_scale(metric: Metric) -> bool:
    """Scores that vary this much cannot lie between 0 and 1."""
    return metric.may_fall_to_zero and metric.baseline is None and (metric.sd or 0) > 0.5


def _room_for_harm(metric: Metric) -> float:
    """An amount is taken not to turn negative where its margin is a share of it."""
    baseline, relative = metric.baseline or 0, metric.margin and metric.margin.relative
    if metric.is_binary:
        return baseline if metric.sign > 0 else 1 - baseline
    return baseline if relative and baseline > 0 and metric.sign > 0 else inf


def _on_a_quantile(metric: Metric, share: float, units: float) -> Iterator[str]:
    if not metric.quantile_sd:
        yield (
            f"{metric.key!r} is planned as if each unit had one log-normal value. A slow minority, "
            "ties or units with no value can need far more units: give its `quantile_sd`."
        )
    if metric.sd and metric.sd < _NARROW * abs(metric.baseline or 0):
        yield (
            f"{metric.key!r} varies so little that its quantile may be known only to 1%, however "
            "many units come. To find a smaller effect, take a constant off every value."
        )
    if metric.window == "none" and (beyond := units * min(share, 1 - share)) < _FEW_EVENTS:
        yield (
            f"{metric.key!r}: a variant will have about {beyond:.1f} values beyond the quantile, "
            "which may be too few to decide."
        )


def cautions_on_days(request: PlanRequest, units: int) -> list[str]:
    least = request.least_span(timed=True) / DAY
    if not request.units_per_day or units >= least * request.units_per_day:
        return []
    timed = " if they have times" * (request.min_duration == "auto" and not request.windowed)
    return [
        f"The sample comes in {units / request.units_per_day:.2g} days, but only harm is declared "
        f"until the exposures span {least:.3g} days{timed}, since an effect can differ by "
        "weekday. That traffic could find a smaller `mde`; or shorten `min_duration`."
    ]
