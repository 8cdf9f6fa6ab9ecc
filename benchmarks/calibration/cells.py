"""Every cell. A name is `group/case`; a split such as 90-10 gives the control's share first."""

from typing import Any

import numpy as np

from benchmarks.calibration import (
    calendar_cells,
    histories,
    journeys,
    methods,
    quantiles,
    syncs,
    traces,
    turns,
    verdicts,
)
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.laws import (
    REVENUE_MEAN,
    Law,
    baskets,
    exponential,
    gap,
    habit,
    lognormal,
    means,
    normal,
    paired_means,
    paired_rates,
    rare_gains,
    rates,
    revenue,
    with_covariate,
)
from benchmarks.calibration.pipelines import (
    Drift,
    as_totals,
    in_lumps,
)
from benchmarks.calibration.trials import (
    at_truth,
    in_segments,
    no_effect,
    p_values,
    shown_safe,
    until_advised,
)

Fields = dict[str, Any]

RATE: Fields = {"type": "binary"}
MEAN: Fields = {"type": "mean"}
RATIO: Fields = {"type": "ratio", "numerator": "revenue", "denominator": "orders"}
CUPED: Fields = {"covariate": "before"}
RATIO_CUPED = RATIO | CUPED | {"denominator_covariate": "orders_before"}
PRIMARY: Fields = {"role": "primary"}

PAIRED: Fields = {"design": "paired"}
TOTALS: Fields = {"source": "totals"}
UNEVEN: Fields = {"weights": [90, 10]}
FOUR: Fields = {"variants": ["control", "a", "b", "c"]}
REGIONS: Fields = {"segments": {"region": ["north", "east", "south", "west"]}}
LOOKS: Fields = {"method": {"type": "group_sequential"}}
POCOCK: Fields = {"method": {"type": "group_sequential", "looks": 10, "spending": "pocock"}}
MIXTURE: Fields = {"method": {"type": "mixture"}}
BAYESIAN: Fields = {"method": {"type": "bayesian", "prior_sd": 0.2}}
FIXED: Fields = {"method": {"type": "fixed"}}

NOISE, TENTH, REVENUE = means(normal), rates(0.1, 0.1, 0.1, 0.1), means(revenue)


def design(size: int | None, *metrics: Fields, **fields: Any) -> Fields:
    named = [{"key": f"m{i}", "window": "none", **metric} for i, metric in enumerate(metrics)]
    return {"sample_size": size, "metrics": named, **fields}


def null(name: str, size: int, metric: Fields, law: Law, **fields: Any) -> Cell:
    return Cell(name, design(size, metric, **fields), no_effect(law))


def in_turn(name: str, size: int, drift: Drift) -> Cell:
    """One variant is sent after the other. Data a little past the plan are the worst case: the
    final look falls due just as the split seems right."""
    return Cell(name, design(size, MEAN), in_lumps(NOISE, 10**6, drift, plans=1.15))


def guardrail(metric: Fields, **margin: float) -> Fields:
    return metric | {"role": "guardrail", "direction": "decrease", "margin": margin}


def cover(name: str, size: int, metric: Fields, law: Law, **fields: Any) -> Cell:
    return Cell(name, design(size, RATE, metric, **fields), at_truth(law))


def statistic(
    name: str, size: int, metric: Fields, laws: tuple[Law, Law], mean: float, **fields: Any
) -> list[Cell]:
    """False positives, then misses of the difference and the lift when the mean rises by half."""
    same, risen = laws
    gain = guardrail(metric, absolute=mean / 2)
    return [
        null(f"statistic/{name}", size, metric, same, **fields),
        cover(f"difference/{name}", size, gain, risen, **fields),
        cover(f"lift/{name}", size, guardrail(metric, relative=0.5), risen, **fields),
    ]


def rate(name: str, size: int, chance: float, **fields: Any) -> list[Cell]:
    laws = rates(chance, chance), rates(chance, 1.5 * chance)
    return statistic(name, size, RATE, laws, chance, **fields)


def power(name: str, metric: Fields, law: Law, **fields: Any) -> Cell:
    return Cell(f"power/{name}", design(None, metric, **fields), until_advised(law), planned=True)


def revenue_power(buyers: float, lift: float, control: int) -> Cell:
    """Each buyer spends more."""
    mean, square = buyers * np.exp(1.2**2 / 2), buyers * np.exp(2 * 1.2**2)
    figures = {"baseline": mean, "sd": (square - mean**2) ** 0.5, "mde": {"relative": lift}}
    return Cell(
        f"power/revenue-{buyers:.0%}-{control}-{100 - control}",
        design(None, MEAN | figures, weights=[control, 100 - control]),
        until_advised(means(lambda rng, n: revenue(rng, n, buyers), scale=1 + lift)),
        planned=True,
        at_least=True,
        share=0.1,
    )


SHIFT = MEAN | {"baseline": 0, "sd": 1, "mde": {"absolute": 0.2}}
ACCURACY = RATE | {"baseline": 0.87, "mde": {"absolute": 0.02}}
# The correlation of two models at 87% and 89% that disagree on 6% of the items.
AGREEMENT = (0.85 - 0.87 * 0.89) / (0.87 * 0.13 * 0.89 * 0.11) ** 0.5
SHIFTED = means(normal, 0.2)
SPREAD = means(normal, base=4), means(normal, 2, base=4)
SPENDING = REVENUE, means(revenue, scale=1.5)

CELLS = [
    *rate("rate-10%", 2000, 0.1),
    *rate("rate-1%-90-10", 6000, 0.01, **UNEVEN),
    *rate("rate-0.2%-95-5", 12000, 0.002, weights=[95, 5]),
    *statistic("revenue-90-10", 6000, MEAN, SPENDING, REVENUE_MEAN, **UNEVEN),
    *statistic("revenue", 4000, MEAN, SPENDING, REVENUE_MEAN),
    *statistic("normal-20", 20, MEAN, SPREAD, 4),
    *statistic("normal-50", 50, MEAN, SPREAD, 4),
    *statistic("normal-200", 200, MEAN, SPREAD, 4),
    null("small/rate-50%-20", 20, RATE, rates(0.5, 0.5)),
    null("small/rate-30%-50", 50, RATE, rates(0.3, 0.3)),
    null("small/rate-10%-200", 200, RATE, TENTH),
    null("small/normal-triple-sd-80-20", 50, MEAN, means(normal, scale=3), weights=[80, 20]),
    null("skew/exponential-double-sd-90-10", 2000, MEAN, means(exponential, scale=2), **UNEVEN),
    null("skew/lognormal-double-sd-90-10", 2000, MEAN, means(lognormal(1), scale=2), **UNEVEN),
    null("skew/lognormal-triple-sd", 2000, MEAN, means(lognormal(1), scale=3)),
    null("skew/lognormal-double-sd-100", 100, MEAN, means(lognormal(1), scale=2)),
    null("skew/lognormal-1.5-double-sd-1000", 1000, MEAN, means(lognormal(1.5), scale=2)),
    null("skew/lognormal-10-90", 2000, MEAN, means(lognormal(1)), weights=[10, 90]),
    cover(
        "skew/revenue-doubles",
        4000,
        guardrail(MEAN, absolute=REVENUE_MEAN),
        means(revenue, scale=2),
    ),
    null("method/one-sided", 1000, RATE, TENTH, sides=1),
    null("method/alpha-0.01", 1000, MEAN, NOISE, alpha=0.01),
    null("method/obrien-fleming", 1000, RATE, TENTH, **LOOKS),
    null("method/pocock-10", 1000, MEAN, NOISE, **POCOCK),
    null("method/mixture", 1000, RATE, TENTH, **MIXTURE),
    null("method/bayesian", 1000, MEAN, NOISE, **BAYESIAN),
    null("method/fixed", 1000, RATE, TENTH, **FIXED),
    null("family/3-treatments", 1000, RATE, TENTH, **FOUR),
    Cell("family/3-primaries", design(500, *[MEAN | PRIMARY] * 3), no_effect(NOISE)),
    Cell(
        "family/3-treatments-2-primaries",
        design(600, RATE, MEAN | PRIMARY, **FOUR),
        no_effect(TENTH, NOISE),
    ),
    Cell("family/3-secondaries", design(500, *[MEAN] * 4), no_effect(None, NOISE, NOISE, NOISE)),
    Cell(
        "family/4-segments",
        design(600, MEAN, **REGIONS),
        in_segments(NOISE),
    ),
    Cell("family/4-segments-in-turn", design(2000, MEAN, **REGIONS), in_segments(NOISE, True)),
    cover("family/guardrail-3-treatments", 600, guardrail(MEAN, absolute=0.2), SHIFTED, **FOUR),
    null("ratio/even", 500, RATIO, baskets(2)),
    null("ratio/rare-orders-90-10", 2000, RATIO, baskets(0.2), **UNEVEN),
    cover("ratio/lift", 500, guardrail(RATIO, relative=0.3), baskets(2, 0.3)),
    null("cuped/normal-50", 50, MEAN | CUPED, with_covariate(normal)),
    null("cuped/lognormal-90-10", 1000, MEAN | CUPED, with_covariate(lognormal(1)), **UNEVEN),
    null("cuped/rate-5%-90-10", 1000, RATE | CUPED, habit, **UNEVEN),
    null("cuped/ratio", 400, RATIO_CUPED, baskets(2, periods=2)),
    cover(
        "cuped/difference", 500, guardrail(MEAN | CUPED, absolute=0.5), with_covariate(normal, 0.5)
    ),
    null("paired/rate", 1000, RATE, paired_rates(0.87, 0.03, 0.03), **PAIRED),
    null("paired/rate-50", 50, RATE, paired_rates(0.7, 0.15, 0.15), **PAIRED),
    cover(
        "paired/rate-difference",
        1000,
        guardrail(RATE, absolute=0.02),
        paired_rates(0.87, 0.02, 0.04),
        **PAIRED,
    ),
    cover(
        "paired/rate-lift",
        1000,
        guardrail(RATE, relative=0.1),
        paired_rates(0.5, 0.05, 0.1),
        **PAIRED,
    ),
    null("paired/normal-20", 20, MEAN, paired_means(normal), **PAIRED),
    null("paired/exponential-50", 50, MEAN, paired_means(exponential), **PAIRED),
    null("paired/lognormal-1-200", 200, MEAN, paired_means(lognormal(1)), **PAIRED),
    null("paired/lognormal-1.5-30", 30, MEAN, paired_means(lognormal(1.5)), **PAIRED),
    null("paired/lognormal-1.5-200", 200, MEAN, paired_means(lognormal(1.5)), **PAIRED),
    null("paired/lognormal-1.5-2000", 2000, MEAN, paired_means(lognormal(1.5)), **PAIRED),
    null(
        "paired/unlike-tails-200",
        200,
        MEAN,
        paired_means(gap(lognormal(1.5), lognormal(0.5))),
        **PAIRED,
    ),
    null("paired/rare-large-gains-200", 200, MEAN, paired_means(rare_gains), **PAIRED),
    null("paired/rare-large-gains-2000", 2000, MEAN, paired_means(rare_gains), **PAIRED),
    Cell("arrival/lumps-of-20", design(200, MEAN), in_lumps(NOISE, 20)),
    Cell("arrival/lumps-of-200", design(600, RATE), in_lumps(TENTH, 200)),
    Cell("arrival/sorted-by-variant", design(600, RATE), in_lumps(TENTH, 10**6)),
    in_turn("arrival/in-turn-trend", 2000, lambda t: 1.5 * t),
    in_turn("arrival/in-turn-slight-trend", 20_000, lambda t: 0.4 * t),
    in_turn("arrival/in-turn-cycle", 20_000, lambda t: 0.5 * np.cos(6 * np.pi * t)),
    in_turn("arrival/in-turn-late-jump", 20_000, lambda t: 1.0 * (t > 0.95)),
    in_turn("arrival/small-slight-trend", 2000, lambda t: 0.4 * t),
    in_turn("arrival/small-late-jump", 2000, lambda t: 1.0 * (t > 0.95)),
    in_turn("arrival/small-slight-jump", 2000, lambda t: 0.4 * (t > 0.93)),
    Cell("arrival/lumps-trend", design(2000, MEAN), in_lumps(NOISE, 60, lambda t: 1.5 * t, 1.5)),
    Cell("totals/rate", design(2000, RATE, **TOTALS), as_totals(TENTH)),
    Cell("totals/obrien-fleming", design(1000, MEAN, **TOTALS, **LOOKS), as_totals(NOISE)),
    Cell("totals/revenue-90-10", design(6000, MEAN, **TOTALS, **UNEVEN), as_totals(REVENUE, True)),
    Cell(
        "totals/revenue-90-10-no-skewness",
        design(6000, MEAN, **TOTALS, **UNEVEN),
        as_totals(REVENUE),
    ),
    Cell("p-value/3-plans", design(1000, RATE), p_values(TENTH, 3)),
    Cell("p-value/30-plans", design(200, MEAN), p_values(NOISE, 30)),
    Cell("p-value/obrien-fleming", design(500, MEAN, **LOOKS), p_values(NOISE, 3)),
    Cell("p-value/mixture-30-plans", design(200, MEAN, **MIXTURE), p_values(NOISE, 30)),
    power("mean", SHIFT, SHIFTED),
    power("mean-cuped", SHIFT | CUPED | {"correlation": 0.7}, with_covariate(normal, 0.2)),
    power(
        "mean-paired", SHIFT | {"correlation": 0.7}, paired_means(normal, 0.2, 0.6**0.5), **PAIRED
    ),
    power("mean-small", SHIFT | {"mde": {"absolute": 0.6}}, means(normal, 0.6)),
    power("mean-3-treatments", SHIFT | {"mde": {"absolute": 0.3}}, means(normal, 0.3), **FOUR),
    power("mean-pocock-10", SHIFT, SHIFTED, **POCOCK),
    power("mean-mixture", SHIFT, SHIFTED, **MIXTURE),
    power("mean-bayesian", SHIFT, SHIFTED, **BAYESIAN),
    power(
        "rate-80-20",
        RATE | {"baseline": 0.1, "mde": {"relative": 0.5}},
        rates(0.1, 0.15),
        weights=[80, 20],
    ),
    power("accuracy", ACCURACY, rates(0.87, 0.89)),
    power(
        "accuracy-paired",
        ACCURACY | {"correlation": AGREEMENT},
        paired_rates(0.87, 0.02, 0.04),
        **PAIRED,
    ),
    Cell(
        "power/guardrail",
        design(
            None,
            SHIFT | {"mde": {"absolute": 2}},
            guardrail(RATE | {"baseline": 0.1}, absolute=0.04),
        ),
        shown_safe(TENTH),
        planned=True,
    ),
    *(revenue_power(0.02, 1, control) for control in (10, 50, 90)),
    *(revenue_power(0.1, 0.3, control) for control in (10, 50)),
    # Too few units to have seen the tail. No test can hold here, so this only measures the gap.
    null("limit/lognormal-1.5-double-sd-100", 100, MEAN, means(lognormal(1.5), scale=2)),
    *methods.CELLS,
    *verdicts.CELLS,
    *traces.CELLS,
    *turns.CELLS,
    *syncs.CELLS,
    *calendar_cells.CELLS,
    *journeys.CELLS,
    *histories.CELLS,
    *quantiles.CELLS,
]
