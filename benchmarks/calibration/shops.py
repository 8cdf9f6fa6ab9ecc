"""Simulated shops: who comes when, and what they buy how long after."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.trials import Setup
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY

MONDAY = 20_003 * DAY
# The share of a week's purchases that have come by each of these ages, in days.
AGES = (0, 0.25, 1, 2, 3, 4, 5, 6, 7)
QUICK = (0, 0.55, 0.70, 0.80, 0.87, 0.92, 0.955, 0.98, 1)
SOONER = (0, *(1 - 0.8 * (1 - share) for share in QUICK[1:]))
EVEN = tuple(age / 7 for age in AGES)
AT_ONCE = (0, 1, 1, 1, 1, 1, 1, 1, 1)
LAST_DAY = (0, 0, 0, 0, 0, 0, 0, 0, 1)


class Trade(NamedTuple):
    """The units in time order, then their purchases."""

    variant: Ints
    exposed_at: Ints
    before: Floats
    """What each unit spent before the experiment."""
    buyer: Ints
    bought_at: Ints
    amount: Floats
    history: tuple[Ints, Floats] | None = None
    """The buyer and the amount of each purchase in the four weeks before its buyer's exposure."""
    step: Ints | None = None
    """For a funnel, the step that each "purchase" takes."""


class Trader(Protocol):
    def trade(self, setup: Setup, rng: Generator) -> Trade: ...


@dataclass(frozen=True)
class Shop:
    days: float
    units_a_day: float
    rate: float = 0.2
    """Purchases a unit in a week."""
    lift: float | Sequence[float] = 0.0
    """On that rate: one number, or one for each day of the week from Monday."""
    timings: tuple[Sequence[float], Sequence[float]] = (QUICK, QUICK)
    swing: float = 0.0
    """How far the rate moves with the day of the exposure."""
    first_day: int = 0
    traffic: Callable[[Floats], Floats] | None = None
    """The share of `units_a_day` that comes, by the days since the launch."""
    spread: float | None = None
    """With it, units may buy many times, and an amount is log-normal with this σ."""
    stored_days: float | None = None
    """With it, units have a history, of which the service holds so many days at the launch."""

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        day = np.sort(rng.random(round(self.days * self.units_a_day))) * self.days
        if self.traffic:
            day = day[rng.random(len(day)) < self.traffic(day)]
        variant, day = setup.assign(rng, len(day)), day + self.first_day
        lift = np.broadcast_to(self.lift, 7)[day.astype(int) % 7] * (variant > 0)
        rate = self.rate * (1 + self.swing * np.sin(2 * np.pi * day / 7))
        if self.spread is None:
            before, buyer = 0 * day, np.flatnonzero(rng.random(len(day)) < rate * (1 + lift))
        else:
            rate = rate * rng.gamma(0.5, 2, len(day))
            before = rng.poisson(4 * rate) * rng.lognormal(0, self.spread / 2, len(day))
            buyer = np.repeat(np.arange(len(day)), rng.poisson(rate * (1 + lift)))
        draw = rng.random(len(buyer))
        control, treatment = (np.interp(draw, shares, AGES) for shares in self.timings)
        age = np.where(variant[buyer] > 0, treatment, control) * DAY
        exposed_at = MONDAY + (day * DAY).astype(np.int64)
        amount = rng.lognormal(0, self.spread or 0, len(buyer))
        bought_at, history = exposed_at[buyer] + age.astype(np.int64), None
        if self.stored_days is not None:
            weeks = np.minimum(self.stored_days + day - self.first_day, 28) / 7
            earlier = np.repeat(np.arange(len(day)), rng.poisson(rate * weeks))
            history = earlier, rng.lognormal(0, self.spread or 0, len(earlier))
        return Trade(variant, exposed_at, before, buyer, bought_at, amount, history)


def ramp(day: Floats) -> Floats:
    """5% for two days, then a quarter for two, then all."""
    return np.select([day < 2, day < 4], [0.05, 0.25], 1.0)


def waves(day: Floats) -> Floats:
    """Nights have a tenth of the afternoons' traffic, and weekends half of the weekdays'."""
    return (0.55 - 0.45 * np.cos(2 * np.pi * day)) * np.where(day % 7 >= 5, 0.5, 1)
