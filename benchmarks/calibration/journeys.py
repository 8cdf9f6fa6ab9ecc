"""The cells for funnels and delayed windows.

Each hides a shop's purchases among events that must not count, and gives the treatment more of
those. So the truth is the shop's, and a metric that counted the wrong events would miss it.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.alarms import alarmed
from benchmarks.calibration.calendar_cells import (
    GUARDRAIL,
    MEAN,
    ORDERING,
    RATE,
    SHOP,
    SMALL,
    SWINGING,
    UNEVEN,
    Fields,
    design,
    planned,
)
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.deliveries import Delivery, delivered, late_phones, nightly
from benchmarks.calibration.shops import AT_ONCE, EVEN, QUICK, SOONER, Shop, Trade, Trader
from benchmarks.calibration.trials import Setup
from benchmarks.calibration.windows import no_claim
from peekproof.stats.arrays import Ints
from peekproof.timing import DAY, WEEK
from peekproof.units.layout import Layout
from peekproof.units.records import Unit

FUNNEL: Fields = {"type": "funnel", "steps": ["view", "cart", "paid"]}
DELAY: Fields = {"delay": "P7D"}
# A journey of several steps is slow to start.
SLOW = (0, 0.02, 0.15, 0.40, 0.62, 0.78, 0.89, 0.96, 1)


def _distracted(trade: Trade, rng: Generator) -> Ints:
    """A tenth of the control's units, and a fifth of the treatment's."""
    return np.flatnonzero(rng.random(len(trade.variant)) < 0.1 * (1 + (trade.variant > 0)))


@dataclass(frozen=True)
class InSteps:
    """Buyers view, fill a cart and pay. Some others view, pay, and only then fill a cart."""

    shop: Shop

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        trade = self.shop.trade(setup, rng)
        others = np.setdiff1d(_distracted(trade, rng), trade.buyer)
        who = np.append(trade.buyer, others)
        ends = np.append(trade.bought_at - trade.exposed_at[trade.buyer], 0 * others + DAY)
        shares = np.sort(np.vstack([rng.random((2, len(who))), np.ones(len(who))]), axis=0)
        steps = np.hstack([[[0], [1], [2]] + 0 * trade.buyer, [[0], [2], [1]] + 0 * others])
        return trade._replace(
            buyer=np.tile(who, 3),
            bought_at=(trade.exposed_at[who] + (shares * ends).astype(np.int64)).ravel(),
            amount=np.ones(steps.size),
            step=steps.ravel(),
        )


@dataclass(frozen=True)
class AWeekLater:
    """The shop's purchases come in the second week. Some units also buy in the first."""

    shop: Shop

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        trade = self.shop.trade(setup, rng)
        early = _distracted(trade, rng)
        times = trade.exposed_at[early] + rng.integers(0, WEEK, len(early))
        return trade._replace(
            buyer=np.append(trade.buyer, early),
            bought_at=np.append(trade.bought_at + WEEK, times),
            amount=np.append(trade.amount, np.ones(len(early))),
        )


@dataclass(frozen=True)
class Counted:
    """What the metric's own class counts of a trade, as a purchase in each stage that it grows in.

    That spares the rest of the ledger, which the `sent` cells go through.
    """

    trader: Trader

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        trade, layout = self.trader.trade(setup, rng), Layout(setup.registration, setup.rule)
        inputs = np.array([layout.named[n].position for n in setup.registration.metrics[-1].inputs])
        values = inputs[0 * trade.buyer if trade.step is None else trade.step]
        ages = trade.bought_at - trade.exposed_at[trade.buyer]
        timed: dict[int, dict[int, tuple[int, int, float]]] = {}
        events = zip(values.tolist(), ages.tolist(), trade.amount.tolist(), strict=True)
        for key, (buyer, event) in enumerate(zip(trade.buyer.tolist(), events, strict=True)):
            timed.setdefault(buyer, {})[key] = event
        recipe = layout.recipes[-1]
        totals = (recipe.accrual.totals(Unit(0, 0, {}, timed=own)) for own in timed.values())
        gains = np.diff(list(map(recipe.accrual.row, totals)), prepend=0)
        rows, stages = gains.nonzero()
        buyer = np.array(list(timed))[rows]
        bought_at = trade.exposed_at[buyer] + np.array(recipe.ages)[stages] - 1
        return trade._replace(buyer=buyer, bought_at=bought_at, amount=gains[rows, stages])


def null(name: str, metric: Fields, trader: Trader, **fields: object) -> Cell:
    """With a `margin` that is the true effect, it gets a verdict just when its interval misses."""
    metrics = [RATE, metric | GUARDRAIL] if "margin" in metric else [metric]
    return Cell(name, design(3500, *metrics, **fields), no_claim(Counted(trader)), share=0.2)


def sent(name: str, metric: Fields, trader: Trader, delivery: Delivery) -> Cell:
    return Cell(name, design(300, metric), delivered(trader, delivery), share=0.04)


def power(name: str, metric: Fields, trader: InSteps | AWeekLater, **fields: object) -> Cell:
    shop = trader.shop
    plan = design(None, metric | {"baseline": shop.rate, "mde": {"relative": shop.lift}}, **fields)
    return planned(name, plan, Counted(trader), shop)


_SLOW, _RISING = replace(SWINGING, timings=(SLOW, SLOW)), replace(SWINGING, lift=0.5)
_WINNING = replace(SHOP, days=18, units_a_day=220, lift=0.25)
_WINNING_UNEVENLY = replace(_WINNING, units_a_day=260, lift=0.4)

CELLS = [
    null("funnel/slow", FUNNEL, InSteps(_SLOW)),
    null("funnel/sooner", FUNNEL, InSteps(replace(SWINGING, timings=(SLOW, QUICK)))),
    null("funnel/rare-90-10", FUNNEL, InSteps(replace(_SLOW, rate=0.03)), **UNEVEN),
    null("funnel/lift", FUNNEL | {"margin": {"relative": 0.5}}, InSteps(replace(_SLOW, lift=0.5))),
    sent("funnel/late-phones", FUNNEL, InSteps(replace(SMALL, timings=(SLOW, EVEN))), late_phones),
    power("funnel/power", FUNNEL, InSteps(replace(_WINNING, timings=(SLOW, SLOW)))),
    power("funnel/power-90-10", FUNNEL, InSteps(_WINNING_UNEVENLY), **UNEVEN),
    null("delay/sooner", RATE | DELAY, AWeekLater(replace(SWINGING, timings=(QUICK, SOONER)))),
    null("delay/revenue-90-10", MEAN | DELAY, AWeekLater(ORDERING), **UNEVEN),
    null("delay/difference", RATE | DELAY | {"margin": {"absolute": 0.1}}, AWeekLater(_RISING)),
    sent(
        "delay/nightly", RATE | DELAY, AWeekLater(replace(SMALL, timings=(EVEN, AT_ONCE))), nightly
    ),
    power("delay/power", RATE | DELAY, AWeekLater(_WINNING)),
    power("delay/power-90-10", RATE | DELAY, AWeekLater(_WINNING_UNEVENLY), **UNEVEN),
    Cell(
        "alarm/healthy-delayed-at-the-margin",
        design(30_000, RATE, RATE | DELAY | GUARDRAIL | {"margin": {"relative": 0.2}}),
        alarmed(Counted(AWeekLater(replace(SHOP, lift=0.2)))),
        share=0.2,
    ),
]
