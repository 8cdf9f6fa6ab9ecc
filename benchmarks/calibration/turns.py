"""Cells for what follows a decision: an effect that stays as it is, and one that turns."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.calendar_cells import MEAN, RATE, SHOP, UNEVEN, WEEKEND
from benchmarks.calibration.calendar_cells import design as windowed
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.laws import Law, means, rates, revenue
from benchmarks.calibration.shops import Shop
from benchmarks.calibration.trials import Measures, Setup, Trial, run
from benchmarks.calibration.verdicts import SHIFT, Fields, design, gains
from benchmarks.calibration.windows import entered
from peekproof.looks.monitor import Monitor
from peekproof.timing import DAY

_READINGS_A_PLAN = 25


def _contradicted(monitor: Monitor) -> bool:
    return any(doubt.contradicted for doubt in monitor.doubts())


def steady(*laws: Law | None) -> Trial:
    """Runs on to three times the plan."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        monitor, invalid = setup.monitor(), False
        for _ in range(3 * _READINGS_A_PLAN):
            list(run(setup, rng, monitor, laws, setup.rule.sample_size // _READINGS_A_PLAN))
            invalid = invalid or _contradicted(monitor)
        return {"invalid": invalid, "decided": monitor.results()[-1].decision is not None}

    return trial


def steady_shop(shop: Shop) -> Trial:
    """The status is read once a day."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        trade = shop.trade(setup, rng)
        analysis, invalid = entered(setup, trade), False
        for now in range(trade.exposed_at[0] + 7 * DAY, trade.exposed_at[-1] + 7 * DAY, DAY):
            analysis.observe(np.array([now]), {}, {}, horizons={0: now})
            invalid = invalid or _contradicted(analysis.monitor)
        return {"invalid": invalid, "decided": analysis.monitor.results()[0].decision is not None}

    return trial


def late_turn(good: Law, bad: Law, plans: int) -> Trial:
    """A guardrail is unharmed for so many plans, and then harmed for half of one."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        monitor, size = setup.monitor(), setup.rule.sample_size
        list(run(setup, rng, monitor, [None, good], plans * size))
        list(run(setup, rng, monitor, [None, bad], size // 2))
        return {"caught": _contradicted(monitor)}

    return trial


def fades(setup: Setup, rng: Generator) -> Measures:
    """A gain of half the rate for 3,000 units, and then a slight loss for 15,000."""
    monitor = setup.monitor()
    list(run(setup, rng, monitor, [rates(0.1, 0.15)], 3000))
    list(run(setup, rng, monitor, [rates(0.1, 0.095)], 15_000))
    (doubt,), won = monitor.doubts(), monitor.results()[0].verdict == "better"
    return {"won": won, "unquestioned": won and not (doubt.drifted or doubt.contradicted)}


def guarded(baseline: float, margin: float, **fields: object) -> Fields:
    crash = RATE | {"role": "guardrail", "direction": "decrease", "baseline": baseline}
    loose = SHIFT | {"mde": {"absolute": 2}}
    return design(loose, crash | {"margin": {"absolute": margin}}, **fields)


_WEEKS = replace(SHOP, days=35, swing=0.3)
_CASES = {
    "steady-gain": (design(SHIFT), steady(gains(1))),
    "steady-half-gain": (design(SHIFT), steady(gains(0.5))),
    "steady-revenue": (design(MEAN, sample_size=12_000), steady(means(revenue, scale=2))),
    "steady-guardrail": (guarded(0.1, 0.04), steady(None, rates(0.1, 0.1))),
    "steady-rare-90-10": (guarded(0.01, 0.02, **UNEVEN), steady(None, rates(0.01, 0.015))),
    "steady-weekends": (
        windowed(3500, RATE),
        steady_shop(replace(_WEEKS, lift=[0.2 + day / 4 for day in WEEKEND])),
    ),
    "steady-spending": (windowed(3500, MEAN), steady_shop(replace(_WEEKS, lift=0.5, spread=1.2))),
    "fades": (design(RATE, sample_size=6000), fades),
    "late": (guarded(0.1, 0.04), late_turn(rates(0.1, 0.1), rates(0.1, 0.3), plans=5)),
}
CELLS = [Cell(f"turn/{name}", *case, share=0.05) for name, case in _CASES.items()]
