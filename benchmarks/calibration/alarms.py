"""How soon the harm alarm sounds, and how seldom when it should not."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.shops import MONDAY, Shop, Trade, Trader
from benchmarks.calibration.trials import Measures, Setup, Trial
from peekproof.looks.feed import Feed
from peekproof.looks.results import LedgerEntry
from peekproof.timing import DAY, to_micros
from peekproof.units.outcomes import NO_OUTCOMES, Outcomes

_PROMISED_UNITS = 400


@dataclass(frozen=True)
class Breaking:
    """A shop whose treatment, from that day on, keeps only a share of its purchases."""

    shop: Shop
    day: float
    kept: float = 0.0

    @property
    def at(self) -> float:
        return MONDAY + self.day * DAY

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        trade = self.shop.trade(setup, rng)
        sound = (trade.variant[trade.buyer] == 0) | (trade.bought_at < self.at)
        sound |= rng.random(len(sound)) < self.kept
        return trade._replace(
            buyer=trade.buyer[sound], bought_at=trade.bought_at[sound], amount=trade.amount[sound]
        )


def alarmed(shop: Trader) -> Trial:
    """Exposures and purchases come in time order, and feed the last metric. `treated` counts the
    treatment's units since any break, at the alarm or at the end."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        trade, metrics = shop.trade(setup, rng), setup.registration.metrics
        at = np.append(trade.exposed_at, trade.bought_at)
        step, units = at.argsort(kind="stable").argsort(), len(trade.variant)
        none = np.zeros((len(at), 0), np.int64)
        exposures = Outcomes(
            step[:units], trade.variant, none[:units], none[:units], trade.exposed_at
        )

        # Each purchase takes its unit's old total out, and puts the new one in.
        order = np.lexsort((trade.bought_at, trade.buyer))
        buyer, amount = trade.buyer[order], trade.amount[order]
        after = amount.cumsum() - (amount.cumsum() - amount)[buyer.searchsorted(buyer)]
        values = np.column_stack([(after - amount) * (np.diff(buyer, prepend=-1) == 0), after])
        values = np.sign(values) if metrics[-1].is_binary else values
        stages, covariates = len(setup.rule.ages(metrics[-1])), metrics[-1].adjusters.columns
        both, steps = buyer.repeat(2), step[units:][order].repeat(2)
        changes = Outcomes(
            steps,
            trade.variant[both],
            np.pad(np.tile(values.reshape(-1, 1), stages), [(0, 0), (0, covariates)]),
            np.zeros((len(both), 0), np.int64),
            trade.exposed_at[both],
            np.resize([-1, 1], len(both)),
        ).take(steps.argsort(kind="stable"))

        feed = Feed(
            [NO_OUTCOMES] * len(metrics),
            np.zeros(len(at), bool),
            np.sort(at),
            exposures=exposures,
            changes={len(metrics) - 1: changes},
        )
        times = [e.at for e in setup.monitor().observe(feed) if isinstance(e, LedgerEntry)]
        met = trade.exposed_at <= (to_micros(times[0]) if times else at.max())
        met &= trade.exposed_at >= (shop.at if isinstance(shop, Breaking) else 0)
        treated = np.count_nonzero(trade.variant[met])
        soon = bool(times) and treated <= _PROMISED_UNITS
        return {"alarm": bool(times), "treated": treated, f"within {_PROMISED_UNITS}": soon}

    return trial
