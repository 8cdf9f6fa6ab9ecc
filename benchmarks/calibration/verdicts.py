"""Cells for what surrounds the test: the winner rule, the forecast, and the health checks."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.cell import Cell
from benchmarks.calibration.laws import Law, baskets, normal
from benchmarks.calibration.methods import PORTFOLIO
from benchmarks.calibration.trials import Measures, Setup, Trial, no_effect, run, until_advised
from peekproof.engine.analysis import Analysis
from peekproof.engine.describe import describe
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.health.state import undermined
from peekproof.looks.monitor import Monitor
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY, HOUR
from peekproof.units.commands import Stop
from peekproof.units.effects import Count
from peekproof.units.intake import Batch
from peekproof.units.outcomes import Outcomes
from peekproof.units.records import UNEXPOSED, Entry, Head
from peekproof.verdicts.verdict import decide, rivals_of

Fields = dict[str, Any]
Fault = Literal["none", "split", "swing", "loss", "rollout"]

MDE = 0.2
SHIFT: Fields = {"type": "mean", "baseline": 10, "sd": 1, "mde": {"absolute": MDE}}
START = 20_003 * DAY


def design(*metrics: Fields, **fields: Any) -> Fields:
    named = [{"key": f"m{i}", "window": "none", **metric} for i, metric in enumerate(metrics)]
    return {"metrics": named, **fields}


def gains(*multiples: float) -> Law:
    """Each treatment's gain, as a multiple of the `mde`."""
    shifts = 10 + MDE * np.array([0, *multiples])
    return lambda rng, variant: (normal(rng, len(variant)) + shifts[variant])[:, None]


def first_verdict(
    setup: Setup, rng: Generator, *laws: Law, history: bool = False
) -> tuple[Monitor, str | None]:
    """Reads the status at each fiftieth of the plan, and stops as advised. Gives any winner."""
    monitor = setup.monitor(history)
    while True:
        if list(run(setup, rng, monitor, laws, setup.rule.sample_size // 50 + 1)) or len(laws) > 1:
            verdict, winner = decide(setup.registration, monitor.results(), over=monitor.finished)
            if verdict != "continue":
                return monitor, winner


def forecasts(weights: dict[float, float]) -> Trial:
    """Sums over wins, in multiples of the `mde`: compare each with the `truth`."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        truth = rng.choice(list(weights), p=list(weights.values()))
        monitor, winner = first_verdict(setup, rng, gains(truth), history=True)
        result = monitor.results()[0]
        if not (winner and result.decision and result.difference and result.forecast_difference):
            return {}
        expected = result.forecast_difference
        return {
            "wins": 1,
            "truth": truth,
            "estimate": result.difference.estimate / MDE,
            "adjusted": (result.decision.adjusted_estimate or result.difference.estimate) / MDE,
            "forecast": expected.estimate / MDE,
            "covered": (expected.lower or 0) <= truth * MDE <= (expected.upper or 0),
        }

    return trial


def second_primary(multiple: float) -> Trial:
    def trial(setup: Setup, rng: Generator) -> Measures:
        monitor, winner = first_verdict(setup, rng, gains(1.5), gains(multiple))
        return {"wins": bool(winner), "wins early": bool(winner) and not monitor.finished}

    return trial


def close_rivals(setup: Setup, rng: Generator) -> Measures:
    monitor, winner = first_verdict(setup, rng, gains(1, 1.25, 1.5))
    best = setup.registration.variants[-1]
    named = [winner, *rivals_of(setup.registration, monitor.results(), winner)]
    return {"winner is not best": winner != best, "false": best not in named}


def steady_effect(setup: Setup, rng: Generator) -> Measures:
    """Runs on to twice the plan."""
    monitor, drifted, contradicted = setup.monitor(), False, False
    for _ in range(20):
        list(run(setup, rng, monitor, [gains(1)], setup.rule.sample_size // 10))
        (doubt,) = monitor.doubts()
        drifted, contradicted = drifted or doubt.drifted, contradicted or doubt.contradicted
    return {"warned": drifted, "invalid": contradicted}


def traffic(fault: Fault, lift: float = 0.5, days: int = 16) -> Trial:
    """A shop's events, through the ledger and every check, with the status read twice a day.

    1.5% of people come back on a second device. Four workers each flush 25 exposures of a variant
    at a time, and send a twentieth twice. Purchases come in a nightly export, and 3% of them from
    phones that are up to three days late.
    """

    def trial(setup: Setup, rng: Generator) -> Measures:
        units = setup.rule.sample_size * days // 12
        time = np.sort(rng.integers(0, days * DAY, units))
        chance = {"split": 0.56, "swing": 0.5 + 0.2 * (-1) ** (time // DAY)}.get(fault, 0.5)
        variant = (rng.random(units) < chance).astype(np.int64)
        buyer = np.flatnonzero(rng.random(units) < 0.1 * (1 + lift * variant))
        bought = time[buyer] + rng.integers(0, DAY, len(buyer))
        delay = rng.integers(0, 3 * DAY, len(buyer)) * (rng.random(len(buyer)) < 0.03)
        arrives = ((bought + delay) // DAY + 1) * DAY
        events = [
            (at, unit, Entry(UNEXPOSED, {0: 1.0}, START + when))
            for at, unit, when in zip(
                arrives.tolist(), buyer.tolist(), bought.tolist(), strict=True
            )
        ]
        kept = rng.random(units) >= 0.2 * variant * (fault == "loss")
        twice = np.flatnonzero(rng.random(units) < 0.03)
        unit = np.append(np.flatnonzero(kept), twice)
        variant = np.append(variant[kept], rng.integers(0, 2, len(twice)))
        time = np.append(time[kept], time[twice] + rng.integers(0, 5 * DAY, len(twice)))
        events += _flushed(rng, unit, variant, time)
        events.sort(key=lambda event: event[0], reverse=True)

        engine = Engine(new_experiment(setup.registration, setup.plan, setup.rule, START))
        invalid = doubted = shipped = False
        for now in range(12 * HOUR, days * DAY + 1, 12 * HOUR):
            batch = Batch()
            while events and events[-1][0] <= now:
                _, person, entry = events.pop()
                if shipped and entry.variant != UNEXPOSED:
                    entry = Entry(1, {}, entry.time)
                batch.keys.append(person.to_bytes(4))
                batch.entries.append(entry)
            engine.send(batch, START + now)
            engine.advance(START + now)
            verdict = engine.status.verdict
            invalid |= verdict == "invalid"
            doubted |= bool(undermined(engine.status.health))
            shipped |= fault == "rollout" and verdict == "better"
        if fault in ("none", "rollout"):
            return {"invalid": invalid, "doubted": doubted, "won": verdict == "better"}
        engine.apply(Stop(), START + now)
        stopped = engine.status.verdict
        return {"caught": invalid, "once stopped": stopped == "invalid", "won": stopped == "better"}

    return trial


def split_breaks(share: float, since: float) -> Trial:
    """A clear win comes early. From `since` times the plan, the treatment gets another `share`."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        step = np.arange(4 * setup.rule.sample_size)
        chance = np.where(step < since * setup.rule.sample_size, 0.5, share)
        variant = (rng.random(len(step)) < chance).astype(np.int64)
        rows = Outcomes(step, variant, gains(2)(rng, variant), np.zeros((len(step), 0), np.int64))
        analysis = Analysis(setup.registration, setup.rule, history=False)
        analysis.observe(step, {Count.EXPOSED: 2 * step + variant}, {0: rows})
        experiment = new_experiment(setup.registration, setup.plan, setup.rule, 0)
        verdict = describe(experiment, Head(0), analysis).verdict
        return {"caught" if not since else "invalid": verdict == "invalid"}

    return trial


def _flushed(rng: Generator, unit: Ints, variant: Ints, time: Ints) -> list[tuple[int, int, Entry]]:
    queue, events = 2 * rng.integers(0, 4, len(unit)) + variant, []
    for each in range(8):
        own = np.flatnonzero(queue == each)
        own = own[time[own].argsort()]
        for lump in np.split(own, range(25, len(own), 25)):
            entries = [
                (int(time[lump[-1]]), person, Entry(each % 2, {}, START + at))
                for person, at in zip(unit[lump].tolist(), time[lump].tolist(), strict=True)
            ]
            events += entries * (1 + (rng.random() < 0.05))
    return events


def scores(draw: Callable[[Generator, int], tuple[Floats, Floats]]) -> Law:
    return lambda rng, variant: np.column_stack(draw(rng, len(variant)))


def rare_failures(gain: float, chance: float = 0.02) -> Law:
    """The new model scores a little more on most items, and 0 on the rest."""

    def draw(rng: Generator, n: int) -> tuple[Floats, Floats]:
        old = rng.uniform(0.7, 0.9, n)
        new = old + (gain + 0.8 * chance) / (1 - chance) + rng.uniform(-0.03, 0.03, n)
        return old, new * (rng.random(n) >= chance)

    return scores(draw)


def out_of(top: float, law: Law) -> Law:
    return lambda rng, variant: top * law(rng, variant)


def with_a_negative(law: Law) -> Law:
    def own(rng: Generator, variant: Ints) -> Floats:
        pairs = law(rng, variant)
        pairs[0] -= pairs[0, 0] + 0.01
        return pairs

    return own


def long_tail(sigma: float) -> Law:
    """Equal means, but the new model is usually lower, and now and then far higher."""
    mean = np.exp(sigma**2 / 2)
    return scores(lambda rng, n: (mean * rng.uniform(0.9, 1.1, n), rng.lognormal(0, sigma, n)))


def judge(gain: float) -> Law:
    """Five levels from 0 to 1. Both models meet the same difficulty in an item."""

    def draw(rng: Generator, n: int) -> tuple[Floats, Floats]:
        ease = rng.uniform(0.3, 0.9, n)
        return rng.binomial(4, ease) / 4, rng.binomial(4, ease + gain) / 4

    return scores(draw)


def paired(name: str, law: Law, gain: float) -> Cell:
    """Its planning figures are those of a large sample."""
    old, new = law(np.random.default_rng(0), np.zeros(400_000, np.int64)).T
    spread = np.cov(old, new)
    variance = spread.trace() / 2
    figures = {"baseline": old.mean(), "sd": variance**0.5, "correlation": spread[0, 1] / variance}
    plan = design({"type": "mean", "mde": {"absolute": gain}, **figures}, design="paired")
    return Cell(f"scores/{name}", plan, until_advised(law), planned=True)


def ratio_power(lift: float) -> Cell:
    revenue, orders = baskets(2)(np.random.default_rng(0), np.zeros(400_000, np.int64)).T
    baseline = revenue.sum() / orders.sum()
    metric = {"type": "ratio", "numerator": "revenue", "denominator": "orders"} | {
        "baseline": baseline,
        "sd": (revenue - baseline * orders).std() / orders.mean(),
        "mde": {"relative": lift},
    }
    return Cell("power/ratio", design(metric), until_advised(baskets(2, lift)), planned=True)


SCORE: Fields = {"type": "mean"}
PRIMARIES = design(SHIFT, SHIFT | {"role": "primary"})
SHOP = design({"type": "binary", "window": "P1D", "mde": {"relative": 0.3}}, sample_size=4500)

CELLS = [
    Cell("forecast/portfolio", design(SHIFT), forecasts(PORTFOLIO)),
    *(Cell(f"forecast/{m}", design(SHIFT), forecasts({m: 1}), share=0.2) for m in (0.5, 1, 2)),
    Cell("winner/other-primary-loses", PRIMARIES, second_primary(-1), share=0.2),
    Cell("winner/other-primary-is-flat", PRIMARIES, second_primary(0), share=0.2),
    Cell("winner/rivals", design(SHIFT, variants=list("abcd")), close_rivals, share=0.2),
    Cell("health/steady-effect", design(SHIFT), steady_effect, share=0.2),
    Cell("health/split-before-win", design(SHIFT), split_breaks(0.56, 0), share=0.1),
    Cell("health/split-after-win", design(SHIFT), split_breaks(0.9, 1), share=0.1),
    Cell("health/sound", SHOP, traffic("none"), share=0.05),
    Cell("health/rollout", SHOP, traffic("rollout"), share=0.02),
    *(Cell(f"health/{f}", SHOP, traffic(f), share=0.01) for f in ("split", "swing", "loss")),
    *(
        Cell(
            f"scores/failures-{chance:.1%}-{size}",
            design(SCORE, design="paired", sample_size=size),
            no_effect(rare_failures(0, chance)),
        )
        for chance, size in ((0.02, 100), (0.02, 300), (0.005, 300), (0.1, 100))
    ),
    *(
        Cell(
            f"scores/{name}-{size}",
            design(SCORE, design="paired", sample_size=size),
            no_effect(law),
            share=0.2,
        )
        for name, law in (
            ("failures-out-of-100", out_of(100, rare_failures(0))),
            ("one-negative", with_a_negative(rare_failures(0))),
            ("long-tail", long_tail(1.5)),
            ("slight-tail", long_tail(0.5)),
        )
        for size in (30, 100, 300)
    ),
    Cell("scores/judge", design(SCORE, design="paired", sample_size=300), no_effect(judge(0))),
    paired("power-rare-failures", rare_failures(0.025), 0.025),
    paired("power-judge", judge(0.05), 0.05),
    paired("power-out-of-100", out_of(100, rare_failures(0.025)), 2.5),
    ratio_power(0.15),
]
