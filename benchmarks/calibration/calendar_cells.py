"""The cells in calendar time. Unless one says otherwise, a fifth of the units buy within a week."""

from dataclasses import replace
from functools import cache
from typing import Any

from benchmarks.calibration import days
from benchmarks.calibration.alarms import Breaking, alarmed
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.deliveries import Delivery, delivered, late_phones, nightly
from benchmarks.calibration.laws import means, normal
from benchmarks.calibration.pipelines import Drift, in_lumps
from benchmarks.calibration.shops import (
    AT_ONCE,
    EVEN,
    LAST_DAY,
    QUICK,
    SOONER,
    Shop,
    Trader,
    ramp,
    waves,
)
from benchmarks.calibration.trials import Measures
from benchmarks.calibration.windows import days_until_advised, no_claim, no_claim_in_segments
from peekproof.planning.days import DaysForecast
from peekproof.planning.forecast import Forecast
from peekproof.planning.plan import PlanRequest, make_plan

Fields = dict[str, Any]

RATE: Fields = {"type": "binary"}
MEAN: Fields = {"type": "mean"}
RATIO: Fields = {"type": "ratio", "numerator": "revenue", "denominator": "orders"}
UNEVEN: Fields = {"weights": [90, 10]}
GUARDRAIL: Fields = {"role": "guardrail", "direction": "decrease"}
WEEKEND = (-1, -1, -1, -1, -1, 2.5, 2.5)
_WEEKEND_LIFTS = [day / 4 for day in WEEKEND]

SHOP = Shop(days=20, units_a_day=250)
SWINGING = replace(SHOP, swing=0.3)
SPENDING = replace(SHOP, rate=0.05, spread=1.2)
ORDERING = replace(SHOP, rate=0.3, spread=0.8)
SMALL = Shop(days=16, units_a_day=25)


def design(size: int | None, *metrics: Fields, **fields: Any) -> Fields:
    named = [{"key": f"m{i}", "window": "P7D", **metric} for i, metric in enumerate(metrics)]
    return {"sample_size": size, "metrics": named, **fields}


def null(name: str, metric: Fields, shop: Shop, size: int = 3500, **fields: Any) -> Cell:
    return Cell(f"stages/{name}", design(size, metric, **fields), no_claim(shop), share=0.2)


def cover(name: str, metric: Fields, shop: Shop, **margin: float) -> Cell:
    """A guardrail whose margin is the true effect gets a verdict just when its interval misses."""
    plan = design(3500, RATE, metric | GUARDRAIL | {"margin": margin})
    return Cell(f"stages/{name}", plan, no_claim(shop), share=0.2)


def sent(name: str, metric: Fields, shop: Shop, *delivery: Delivery, size: int = 300) -> Cell:
    return Cell(f"window/{name}", design(size, metric), delivered(shop, *delivery), share=0.1)


def timed(name: str, lump: int, drift: Drift, plans: float) -> Cell:
    plan = design(2000, MEAN | {"window": "none"}, min_duration="none")
    return Cell(f"timed/{name}", plan, in_lumps(means(normal), lump, drift, plans, 10), share=0.2)


def planned(name: str, plan: Fields, trader: Trader, shop: Shop) -> Cell:
    """At the mde, beside the power and the mean days that the planner gives for that traffic."""
    traffic = {"units_per_day": shop.units_a_day, "first_day_share": shop.timings[0][2]}
    simulate = days_until_advised(trader)

    @cache
    def promised() -> Measures:
        request = PlanRequest.model_validate(plan | traffic | {"variants": ["a", "b"]})
        forecast = DaysForecast(request, Forecast(request), make_plan(request).sample_size)
        return {"planned": forecast.power, "planned days": forecast.days().at_mde or 0}

    return Cell(name, plan, lambda *run: simulate(*run) | promised(), planned=True, share=0.2)


def weekly(name: str, lifts: tuple[float, ...], first_day: int) -> Cell:
    """The experiment of `days`, with a lift in MDEs for each day of the week."""
    shop = Shop(26, days.UNITS_A_DAY, 0.1, [lift / 10 for lift in lifts], first_day=first_day)
    return Cell(f"week/{name}", days.CELLS[-1].design, days_until_advised(shop), share=0.1)


def alarm(name: str, metric: Fields, shop: Trader, **fields: Any) -> Cell:
    plan = design(30_000, *[RATE] * ("role" in metric), metric, **fields)
    return Cell(f"alarm/{name}", plan, alarmed(shop), share=0.2)


_CHECKOUT = Shop(days=10, units_a_day=2000, rate=0.05, timings=(AT_ONCE, AT_ONCE))
# So thin that its purchases come before the next few units do.
_DEAD = replace(_CHECKOUT, days=100, units_a_day=20, lift=-1)
_WAVES = replace(_CHECKOUT, days=14, units_a_day=10_000, rate=0.2, swing=0.5, traffic=waves)
_MARGIN = GUARDRAIL | {"margin": {"absolute": 0.01}}

CELLS = [
    null("steady", RATE, SHOP),
    null("sooner", RATE, replace(SWINGING, timings=(QUICK, SOONER))),
    null("at-once", RATE, replace(SWINGING, timings=(QUICK, AT_ONCE))),
    null("even-against-at-once", RATE, replace(SWINGING, timings=(EVEN, AT_ONCE))),
    null("last-day", RATE, replace(SHOP, timings=(QUICK, LAST_DAY))),
    null("weekend", RATE, replace(SHOP, lift=_WEEKEND_LIFTS, first_day=5)),
    null("ramp", RATE, replace(SWINGING, days=24, traffic=ramp)),
    null("ramp-weekend", RATE, replace(SHOP, days=24, traffic=ramp, lift=_WEEKEND_LIFTS)),
    null("waves", RATE, replace(SWINGING, units_a_day=500, traffic=waves)),
    null("rare", RATE, replace(SHOP, rate=0.01)),
    null("rare-even-90-10", RATE, replace(SHOP, rate=0.02, timings=(EVEN, EVEN)), **UNEVEN),
    null("thin", RATE, Shop(days=24, units_a_day=15), 200),
    null("plan-under-a-day", RATE, replace(SHOP, days=10), 200),
    null("obrien-fleming", RATE, SWINGING, method={"type": "group_sequential"}),
    null("mixture", RATE, SWINGING, method={"type": "mixture"}),
    null("fixed", RATE, SWINGING, method={"type": "fixed"}),
    null("revenue", MEAN, SPENDING),
    null("revenue-even-90-10", MEAN, replace(SPENDING, rate=0.1, timings=(EVEN, EVEN)), **UNEVEN),
    null("revenue-sooner", MEAN, replace(ORDERING, timings=(EVEN, QUICK), swing=0.3)),
    null("revenue-ramp", MEAN, replace(ORDERING, days=24, traffic=ramp, swing=0.3)),
    null("covariate", MEAN | {"covariate": "before"}, replace(SWINGING, rate=1, spread=0.5)),
    null("ratio", RATIO, ORDERING),
    null("ratio-sooner", RATIO, replace(ORDERING, timings=(EVEN, QUICK), swing=0.3)),
    Cell(
        "stages/4-segments",
        design(3500, RATE, segments={"region": ["north", "east", "south", "west"]}),
        no_claim_in_segments(SWINGING),
        share=0.1,
    ),
    cover("rate-difference", RATE, replace(SWINGING, lift=0.5), absolute=0.1),
    cover("rate-lift", RATE, replace(SWINGING, lift=0.5), relative=0.5),
    cover("revenue-lift", MEAN, replace(ORDERING, lift=0.5), relative=0.5),
    sent("delayed", RATE, replace(SMALL, timings=(EVEN, EVEN)), size=150),
    sent("treatment-buys-sooner", RATE, replace(SMALL, timings=(EVEN, AT_ONCE)), size=150),
    sent("repeat-purchases", MEAN, replace(SMALL, rate=0.5, spread=0.8), size=150),
    sent("nightly", RATE, replace(SMALL, timings=(QUICK, SOONER)), nightly),
    sent("late-phones", RATE, replace(SMALL, timings=(QUICK, SOONER)), late_phones),
    timed("in-turn-slight-trend", 10**6, lambda t: 0.4 * t, 1.15),
    timed("in-turn-late-jump", 10**6, lambda t: 1.0 * (t > 0.95), 1.15),
    timed("lumps-with-trend", 60, lambda t: 1.5 * t, 1.5),
    weekly("mean-zero-from-saturday", WEEKEND, 5),
    weekly("weekends-only-from-monday", (0, 0, 0, 0, 0, 3.5, 3.5), 0),
    alarm("dead", RATE, _DEAD),
    alarm("dead-revenue", MEAN, replace(_DEAD, spread=1.2)),
    alarm("half", RATE, replace(_CHECKOUT, lift=-0.5)),
    alarm("dies-on-day-3", RATE, Breaking(_CHECKOUT, 3)),
    alarm("dies-on-day-30", RATE, Breaking(replace(_CHECKOUT, days=33), 30)),
    alarm("loses-nine-tenths-on-day-3", RATE, Breaking(_CHECKOUT, 3, 0.1)),
    alarm("healthy-sooner-in-waves", RATE, replace(_WAVES, timings=(EVEN, AT_ONCE))),
    alarm("healthy-in-waves", RATE, _WAVES),
    alarm("healthy", RATE, replace(_CHECKOUT, timings=(QUICK, QUICK))),
    alarm("healthy-at-the-limit", RATE, replace(_CHECKOUT, lift=-0.1)),
    alarm("healthy-revenue-90-10", MEAN, replace(_CHECKOUT, spread=1.2), **UNEVEN),
    alarm("healthy-at-the-margin-90-10", RATE | _MARGIN, replace(_CHECKOUT, lift=0.2), **UNEVEN),
    *days.CELLS,
]
