"""The cells in which units have a history. Some buy far more often than others, then and now."""

from dataclasses import replace

from benchmarks.calibration import days
from benchmarks.calibration.calendar_cells import (
    GUARDRAIL,
    MEAN,
    RATE,
    RATIO,
    UNEVEN,
    Fields,
    design,
    planned,
)
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.shops import Shop
from benchmarks.calibration.windows import days_until_advised, no_claim

# A week's revenue has a mean of 1, an sd of 1.86, and a correlation of 0.7 with the history.
LOYAL = Shop(days=16, units_a_day=250, rate=0.883, spread=0.5, stored_days=28)
RARE = replace(LOYAL, rate=0.03, spread=1.2)
# A plan takes one sd for both variants. The treatment's is 2.08, so this is the two together.
_PLANNED = MEAN | {"baseline": 1, "sd": 1.97, "mde": {"relative": 0.15}}
_HEADLINE = Shop(24, days.UNITS_A_DAY, 0.1, 0.1, stored_days=28)


def null(name: str, metric: Fields, shop: Shop, size: int = 3000, **fields: object) -> Cell:
    return Cell(f"history/{name}", design(size, metric, **fields), no_claim(shop), share=0.2)


def cover(name: str, metric: Fields, shop: Shop, **margin: float) -> Cell:
    plan = design(3000, RATE | {"covariate": "none"}, metric | GUARDRAIL | {"margin": margin})
    return Cell(f"history/{name}", plan, no_claim(shop), share=0.2)


def power(name: str, metric: Fields, days: int) -> Cell:
    shop = replace(LOYAL, days=days, lift=0.15)
    return planned(f"history/{name}", design(None, _PLANNED | metric), shop, shop)


CELLS = [
    null("revenue", MEAN, LOYAL),
    null("rate", RATE, LOYAL),
    null("ratio", RATIO, LOYAL),
    null("new-store", MEAN, replace(LOYAL, stored_days=0)),
    null("rare-90-10", RATE, RARE, **UNEVEN),
    null("rare-revenue-90-10", MEAN, RARE, **UNEVEN),
    null(
        "thin-and-a-value",
        MEAN | {"covariate": ["before", "history"]},
        replace(LOYAL, units_a_day=15),
        200,
    ),
    cover("revenue-lift", MEAN, replace(LOYAL, lift=0.5), relative=0.5),
    # With gamma-distributed rates, the share that buy is 1 - 1 / sqrt(1 + 2 * rate).
    cover("rate-difference", RATE, replace(LOYAL, lift=0.5), absolute=2.766**-0.5 - 3.649**-0.5),
    power("power-0.7", {"correlation": 0.7}, 16),
    power("power-without", {"covariate": "none"}, 30),
    Cell("history/useless", days.CELLS[-1].design, days_until_advised(_HEADLINE), share=0.1),
]
