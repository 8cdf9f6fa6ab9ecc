"""Cells for the warnings that undermine a verdict: they must spare a true win."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.cell import Cell
from benchmarks.calibration.shops import MONDAY, waves
from benchmarks.calibration.trials import Measures, Setup
from benchmarks.calibration.verdicts import Fields
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.health.state import undermined
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY, HOUR
from peekproof.units.intake import Batch
from peekproof.units.records import UNEXPOSED, Entry

DAYS, UNITS, TIMEOUT = 14, 3000, 1000
FUNNEL: Fields = {"key": "checkout", "type": "funnel", "steps": ["cart", "paid"], "window": "P1D"}
P95: Fields = {
    "key": "ms",
    "type": "quantile",
    "quantile": 0.95,
    "window": "P1D",
    "direction": "decrease",
}
GUARDRAIL = P95 | {"role": "guardrail", "margin": {"relative": 0.1}}


@dataclass(frozen=True)
class Site:
    """Traffic comes in waves, and the status is read daily. Pairs are by variant."""

    buying: tuple[float, float] = (0.2, 0.2)
    skipping: tuple[float, float] = (0.2, 0.2)
    lost_hours: int = 0
    """The control's payments are lost for so long each evening."""
    more_loads: float = 2
    """A unit has one load, and on average so many more."""
    slowness: float = 1
    patience: float = np.inf
    """The treatment's loads are abandoned after this."""
    sound: bool = False

    def __call__(self, setup: Setup, rng: Generator) -> Measures:
        engine = Engine(new_experiment(setup.registration, setup.plan, setup.rule, MONDAY))
        events = sorted(self._events(engine, rng), key=lambda each: -(each[1].time or 0))
        doubted = decided = advised = False
        for now in range(MONDAY + DAY, MONDAY + (DAYS + 3) * DAY, DAY):
            batch = Batch()
            while events and (events[-1][1].time or 0) <= now:
                unit, entry = events.pop()
                batch.keys.append(unit.to_bytes(4))
                batch.entries.append(entry)
            engine.send(batch, now)
            engine.settle(now, now)
            status = engine.status
            doubts, decides = undermined(status.health), status.verdict in ("better", "worse")
            doubted, decided = doubted or bool(doubts), decided or decides
            advised |= decides and not doubts
        return {"decided": decided} | ({"doubted": doubted} if self.sound else {"advised": advised})

    def _events(self, engine: Engine, rng: Generator) -> list[tuple[int, Entry]]:
        days = rng.random(4 * UNITS) * DAYS
        times = MONDAY + (days[rng.random(len(days)) < waves(days)][:UNITS] * DAY).astype(np.int64)
        variant, named = rng.integers(0, 2, UNITS), engine.experiment.layout.named
        events = [(at, Entry(int(variant[at]), {}, int(times[at]))) for at in range(UNITS)]

        def add(name: str, units: Ints, when: Ints, amounts: Floats) -> None:
            rows = zip(units.tolist(), when.tolist(), amounts.tolist(), strict=True)
            for at, (unit, time, amount) in enumerate(rows if name in named else ()):
                events.append((unit, Entry(UNEXPOSED, {named[name].position: amount}, time, at)))

        buyers = np.flatnonzero(rng.random(UNITS) < np.take(self.buying, variant))
        carts = buyers[rng.random(len(buyers)) >= np.take(self.skipping, variant[buyers])]
        add("cart", carts, times[carts] + 1, np.ones(len(carts)))
        paid = times[buyers] + 2 + rng.exponential(HOUR / 2, len(buyers)).astype(np.int64)
        kept = (variant[buyers] > 0) | ((paid - 17 * HOUR) % DAY >= self.lost_hours * HOUR)
        add("paid", buyers[kept], paid[kept], np.ones(kept.sum()))
        units = np.repeat(np.arange(UNITS), rng.geometric(1 / (1 + self.more_loads), UNITS))
        ms = rng.lognormal(6 + rng.normal(0, 0.3, UNITS)[units], 0.5)
        ms *= self.slowness ** variant[units]
        kept = (variant[units] == 0) | (ms < self.patience)
        units, ms = units[kept], ms[kept]
        add("ms", units, times[units] + rng.integers(1, HOUR, len(units)), ms.clip(0, TIMEOUT))
        return events


def _cell(name: str, site: Site, *metrics: Fields) -> Cell:
    plan = {"metrics": list(metrics), "sample_size": UNITS - 100}
    return Cell(f"doubt/{name}", plan, site, share=0.05 if site.sound else 0.01)


GAIN = (0.2, 0.28)
CELLS = [
    _cell("sound-funnel", Site(GAIN, sound=True), FUNNEL, GUARDRAIL),
    _cell("sound-quantile", Site(slowness=0.8, sound=True), P95),
    _cell("skipped-step", Site((0.2, 0.25), skipping=(0, 0.5)), FUNNEL),
    _cell("lost-evenings", Site(lost_hours=8), FUNNEL),
    _cell("timeouts", Site(GAIN, slowness=1.3), FUNNEL, GUARDRAIL),
    _cell("abandoned-one-load", Site(more_loads=0, patience=TIMEOUT), P95),
    _cell("abandoned-many-loads", Site(patience=TIMEOUT), P95),
]
