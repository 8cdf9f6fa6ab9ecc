"""The data that simulated units produce. A law maps each unit's variant to a row of values."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from peekproof.stats.arrays import Floats, Ints

Law = Callable[[Generator, Ints], Floats]
Draw = Callable[[Generator, int], Floats]

REVENUE_MEAN = 0.02 * np.exp(1.2**2 / 2)


def normal(rng: Generator, n: int) -> Floats:
    return rng.standard_normal(n)


def exponential(rng: Generator, n: int) -> Floats:
    return rng.standard_exponential(n) - 1


def lognormal(sigma: float) -> Draw:
    """Centred on its mean."""
    return lambda rng, n: np.exp(sigma * rng.standard_normal(n)) - np.exp(sigma**2 / 2)


def revenue(rng: Generator, n: int, buyers: float = 0.02) -> Floats:
    values = np.zeros(n)
    bought = np.flatnonzero(rng.random(n) < buyers)
    values[bought] = rng.lognormal(0, 1.2, len(bought))
    return values


def rare_gains(rng: Generator, n: int) -> Floats:
    """Nine units in ten lose a little, and the rest make up for it."""
    return revenue(rng, n, 0.1) - 5 * REVENUE_MEAN + 0.3 * rng.standard_normal(n)


def rates(*chances: float) -> Law:
    return lambda rng, variant: (
        (rng.random(len(variant)) < np.take(chances, variant))[:, None] * 1.0
    )


def means(draw: Draw, shift: float = 0, scale: float = 1, base: float = 0) -> Law:
    """Every treatment is the control's draw times `scale`, plus `shift`."""

    def law(rng: Generator, variant: Ints) -> Floats:
        treated = np.minimum(variant, 1)
        values = draw(rng, len(variant)) * (1 + (scale - 1) * treated) + shift * treated
        return (values + base)[:, None]

    return law


def with_covariate(draw: Draw, shift: float = 0, correlation: float = 0.7) -> Law:
    def law(rng: Generator, variant: Ints) -> Floats:
        before, noise = draw(rng, len(variant)), draw(rng, len(variant))
        value = correlation * before + (1 - correlation**2) ** 0.5 * noise + shift * variant
        return np.column_stack([value, before])

    return law


def habit(rng: Generator, variant: Ints) -> Floats:
    """Whether a unit buys (5% do), and whether it bought before the experiment."""
    before = rng.random(len(variant)) < 0.05
    return np.column_stack([rng.random(len(variant)) < np.where(before, 0.62, 0.02), before]) * 1.0


def baskets(orders: float, lift: float = 0, periods: int = 1) -> Law:
    """Revenue and orders, in the experiment and then before it. Units differ in both habits."""

    def law(rng: Generator, variant: Ints) -> Floats:
        n = len(variant)
        appetite, spend = orders * rng.standard_exponential(n), rng.lognormal(0, 0.5, n)
        columns = []
        for _ in range(periods):
            count = rng.poisson(appetite)
            columns += [count * spend * rng.lognormal(0, 0.3, n), count]
        columns[0] *= 1 + lift * variant
        return np.column_stack(columns)

    return law


def paired_rates(control: float, lost: float, gained: float) -> Law:
    def law(rng: Generator, variant: Ints) -> Floats:
        chance = rng.random(len(variant))
        return (
            np.column_stack([chance < control, (lost <= chance) & (chance < control + gained)])
            * 1.0
        )

    return law


def paired_means(difference: Draw, shift: float = 0, scale: float = 1) -> Law:
    def law(rng: Generator, variant: Ints) -> Floats:
        control = rng.standard_normal(len(variant))
        return np.column_stack([control, control + scale * difference(rng, len(variant)) + shift])

    return law


def gap(treatment: Draw, control: Draw) -> Draw:
    return lambda rng, n: treatment(rng, n) - control(rng, n)
