"""The planner: what a design will cost, and what it can find."""

from math import ceil, isfinite

import numpy as np

from peekproof.design.registration import (
    Anytime,
    Bayesian,
    Design,
    Fixed,
    GroupSequential,
    Method,
    Mixture,
    Registration,
)
from peekproof.design.rule import Rule, make_rule
from peekproof.errors import Fault, InvalidInputError
from peekproof.planning.cautions import cautions, cautions_on_days
from peekproof.planning.days import DaysForecast, units_before_alarm
from peekproof.planning.forecast import MAX_SAMPLE, Forecast
from peekproof.planning.models import (
    Bound,
    CurvePoint,
    Days,
    EffectSize,
    ExpectedSample,
    MethodCost,
    MetricPower,
    Plan,
    PlanRequest,
)
from peekproof.planning.signal import Signal, missing
from peekproof.stats.boundary import LAST_WATCH, Look

__all__ = ["Plan", "PlanRequest", "freeze", "make_plan"]

_SHOWN_FRACTIONS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.99)


def freeze(registration: Registration) -> tuple[Registration, Plan, Rule]:
    """The registration with its sample size, its plan, and its stopping rule."""
    plan = make_plan(PlanRequest.model_construct(**dict(registration)))
    sized = registration.model_copy(update={"sample_size": plan.sample_size})
    return sized, plan, make_rule(sized, plan.sample_size)


def make_plan(request: PlanRequest) -> Plan:
    """Solve for the sample size or, if it is given, for the power and the least effect."""
    for metric in request.metrics:
        metric.check_as_new()
    if request.sample_size is None:
        _require_figures(request)
    forecast = Forecast(request)
    units = request.sample_size or _sample_size(forecast)
    if units > MAX_SAMPLE:
        raise InvalidInputError(
            f"This plan needs more than {MAX_SAMPLE:,} units. Raise the `mde` or the `margin`, "
            "and check each metric's `baseline` and `sd`, and any `prior_sd`."
        )
    signal = next(iter(forecast.weakest_first(units) or forecast.primaries), None)
    power = forecast.power(units) if forecast.sized else None
    mde = _least_effect(forecast, signal, units) if signal else None
    fixed = _fixed_size(forecast) if forecast.sized else None
    fixed_size = fixed if fixed and fixed <= MAX_SAMPLE else None
    return Plan(
        sample_size=units,
        per_variant=_per_variant(request, units),
        fixed_sample_size=fixed_size,
        power=power,
        mde=mde,
        expected_sample_size=_expected(forecast, units),
        days=_days(request, forecast, units),
        fixed_days=_fixed_days(request, fixed_size),
        units_before_alarm=units_before_alarm(request, forecast) if request.units_per_day else None,
        false_win_chance=_false_win_chance(request, request.power if power is None else power),
        metrics=_metric_powers(forecast, units),
        boundaries=_boundaries(forecast, signal, units),
        power_curve=_power_curve(forecast, signal, units, mde) if signal else [],
        methods=_methods(request, forecast) if request.compare_methods and forecast.sized else None,
        warnings=cautions(forecast, units, power, fixed) + cautions_on_days(request, units),
    )


def _require_figures(design: Design) -> None:
    faults = []
    for index, metric in enumerate(design.metrics):
        names = missing(metric) + (["mde"] if metric.role == "primary" and not metric.mde else [])
        if names and metric.role != "secondary":
            detail = f"{metric.key!r} needs " + " and ".join(f"`{name}`" for name in names)
            if metric.use and missing(metric):
                detail += ", as no past experiment has taught the catalogue"
            faults.append(Fault(location=f"metrics.{index}", detail=detail))
    if faults:
        raise InvalidInputError(
            f"Give a `sample_size`, or the figures to compute it from: {faults[0]['detail']}.",
            faults,
        )


def _sample_size(forecast: Forecast) -> int:
    if isinstance(forecast.design.method, Fixed):
        # Never below the textbook's, which is the figure that people will check it against.
        return max(_whole(forecast.design, forecast.needed), _fixed_size(forecast))
    return _whole(forecast.design, forecast.needed)


def _fixed_size(forecast: Forecast) -> int:
    design, alpha = forecast.design, forecast.rule.primary.alpha
    sizes = [signal.textbook_size(alpha, design.sides, design.power) for signal in forecast.sized]
    if None in sizes or forecast.guardrails:
        sizes.append(Forecast(design.model_copy(update={"method": Fixed()})).needed)
    return _whole(design, min(max(size or 0 for size in sizes), 2 * MAX_SAMPLE))


def _whole(design: Design, units: float) -> int:
    """A sample rounded up to whole units in every variant."""
    shares = [1.0] if design.paired else design.shares
    return sum(ceil(units * share - 1e-6) for share in shares)


def _per_variant(design: Design, units: int) -> dict[str, int]:
    if design.paired:
        return dict.fromkeys(design.variants, units)
    ends = np.rint(np.cumsum(design.shares) * units).astype(int)
    return dict(zip(design.variants, np.diff(ends, prepend=0).tolist(), strict=True))


def _least_effect(forecast: Forecast, signal: Signal, units: int) -> EffectSize | None:
    solved = forecast.design.sample_size is None and not forecast.guardrails
    gain = signal.size if solved else forecast.detectable(signal, units)
    return None if gain is None else _effect(signal, gain)


def _effect(signal: Signal, gain: float) -> EffectSize:
    # Rounding keeps a tenth of 0.1 from showing as 0.010000000000000002.
    baseline = signal.metric.baseline
    relative = float(f"{gain / abs(baseline):.12g}") if baseline else None
    return EffectSize(absolute=float(f"{gain:.12g}"), relative=relative)


def _expected(forecast: Forecast, units: int) -> ExpectedSample:
    no_effect, at_mde = forecast.expected(units) if forecast.sized else (None, None)
    return ExpectedSample(no_effect=no_effect, at_mde=at_mde)


def _days(request: PlanRequest, forecast: Forecast, units: int) -> Days | None:
    return DaysForecast(request, forecast, units).days() if request.units_per_day else None


def _fixed_days(request: PlanRequest, units: int | None) -> float | None:
    if not (request.units_per_day and units):
        return None
    forecast = Forecast(request.model_copy(update={"method": Fixed()}))
    return DaysForecast(request, forecast, units).largest


def _false_win_chance(request: PlanRequest, power: float) -> float | None:
    if request.real_share is None:
        return None
    false = request.alpha * (1 - request.real_share)
    return false / (false + power * request.real_share) if false else 0.0


def _metric_powers(forecast: Forecast, units: int) -> list[MetricPower]:
    primaries = forecast.weakest_first(units)[:5]
    powers = [*(forecast.at_mde(s, units).power[0] for s in primaries), *forecast.safe(units)[-1]]
    return [
        MetricPower(metric=signal.metric.key, role=signal.metric.role or "primary", power=power)
        for signal, power in zip(primaries + forecast.guardrails, powers, strict=True)
    ]


def _boundaries(forecast: Forecast, signal: Signal | None, units: int) -> list[Bound]:
    rule = forecast.rule
    if signal is None and isinstance(forecast.design.method, Bayesian):
        return [Bound(fraction=1, z=None, cumulative_alpha=None, futility_z=None)]
    se = signal.se(units, signal.size / 2) if signal else 1.0
    drift = signal.shortfall(units, 0.0, 0.0) if signal else 0.0
    futility = rule.futility if signal and signal.metric.mde else None
    watched = _SHOWN_FRACTIONS if rule.continuous else ()
    bounds = []
    for index, t in enumerate((*watched, *rule.looks)):
        look = Look(t, se / t**0.5, LAST_WATCH, () if watched else rule.looks[:index])
        z, short = (
            float(b.watch(np.array(t), look.se) if t in watched else b.scheduled(look))
            for b in (rule.primary, futility or rule.primary)
        )
        bounds.append(
            Bound(
                fraction=t,
                z=z if isfinite(z) else None,
                cumulative_alpha=rule.alpha * rule.primary.spent(t, look.se),
                futility_z=min(drift * t**0.5 - short, z) if futility and isfinite(z) else None,
            )
        )
    return bounds


def _power_curve(
    forecast: Forecast, signal: Signal, units: int, mde: EffectSize | None
) -> list[CurvePoint]:
    centre = signal.size or (mde.absolute if mde else signal.se(units))
    gains = np.linspace(0, 1, 21) * min(2 * centre, signal.room)
    powers = forecast.primary(signal, units, gains, signal.size).power
    sizes = [_effect(signal, gain) for gain in gains]
    return [
        CurvePoint(effect=size.absolute, lift=size.relative, power=power)
        for size, power in zip(sizes, powers.tolist(), strict=True)
    ]


def _methods(request: PlanRequest, own: Forecast) -> list[MethodCost]:
    methods: list[Method] = [Anytime(), GroupSequential(), Mixture(), Fixed()]
    forecasts = [own] + [
        Forecast(request.model_copy(update={"method": method}))
        for method in methods
        if method.type != request.method.type
    ]
    costs = []
    for forecast in forecasts:
        if (units := _sample_size(forecast)) <= MAX_SAMPLE:
            costs.append(
                MethodCost(
                    method=forecast.design.method.type,
                    sample_size=units,
                    expected_sample_size=_expected(forecast, units),
                    days=_days(request, forecast, units),
                )
            )
    return costs
