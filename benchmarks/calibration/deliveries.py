"""Simulated experiments whose events go through the engine as a real pipeline delivers them."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.shops import Trade, Trader
from benchmarks.calibration.trials import Measures, Setup, Trial, judge
from peekproof.engine.engine import Engine
from peekproof.engine.work import new_experiment
from peekproof.stats.arrays import Ints
from peekproof.timing import DAY, HOUR
from peekproof.units.intake import Batch
from peekproof.units.records import UNEXPOSED, Entry

Delivery = Callable[[Generator, Ints], Ints]
"""When each purchase reaches the service, given when it was made."""

_ROUND = 12 * HOUR


def at_once(rng: Generator, times: Ints) -> Ints:
    return times


def nightly(rng: Generator, times: Ints) -> Ints:
    return (times // DAY + 1) * DAY + 3 * HOUR


def late_phones(rng: Generator, times: Ints) -> Ints:
    """A fifth are up to three days late."""
    return times + rng.integers(0, 3 * DAY, len(times)) * (rng.random(len(times)) < 0.2)


def run(setup: Setup, trade: Trade, arrived_at: Ints) -> Engine:
    """Sends what has arrived twice a day, a tenth of the purchases twice, and then settles."""
    layout = (experiment := new_experiment(setup.registration, setup.plan, setup.rule, 0)).layout
    inputs = np.array([layout.named[n].position for n in setup.registration.metrics[-1].inputs])
    values = inputs[0 * trade.buyer if trade.step is None else trade.step]
    exposures = zip(trade.variant.tolist(), trade.exposed_at.tolist(), strict=True)
    events = [(at, unit, Entry(variant, {}, at)) for unit, (variant, at) in enumerate(exposures)]
    orders = np.column_stack([arrived_at, trade.buyer, trade.bought_at, values]).tolist()
    for number, ((arrival, unit, at, value), amount) in enumerate(
        zip(orders, trade.amount.tolist(), strict=True)
    ):
        events += [(arrival, unit, Entry(UNEXPOSED, {value: amount}, at, number))] * (
            1 + (number % 10 == 0)
        )
    rounds: dict[int, Batch] = {}
    for arrival, unit, entry in sorted(events, key=lambda event: event[0]):
        batch = rounds.setdefault(-(-arrival // _ROUND) * _ROUND, Batch())
        batch.keys.append(unit.to_bytes(4))
        batch.entries.append(entry)
    engine = Engine(experiment, history=False)
    for now in range(min(rounds), max(rounds) + 1, _ROUND):
        engine.advance(now)
        engine.send(rounds.get(now, Batch()), now)
    end = max(now, int(trade.exposed_at[-1]) + layout.windows[-1])
    engine.settle(end, end)
    return engine


def delivered(shop: Trader, delivery: Delivery = at_once) -> Trial:
    def trial(setup: Setup, rng: Generator) -> Measures:
        trade = shop.trade(setup, rng)
        engine = run(setup, trade, delivery(rng, trade.bought_at))
        return judge(engine.history) | {"invalid": engine.status.verdict == "invalid"}

    return trial
