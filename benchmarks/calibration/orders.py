"""python -m benchmarks.calibration.orders FILE [SPLITS]: A/A splits of a shop's real orders.

FILE is CSV with the columns `unit,time,amount`. Each experiment takes eight weeks at random,
exposes each customer just after their first order in them, and measures the next week's orders.
The four weeks before the exposure are the history.
"""

import sys
from dataclasses import dataclass
from math import inf
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.calibration.calendar_cells import MEAN, RATE, RATIO, UNEVEN, Fields, design
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.shops import Trade
from benchmarks.calibration.trials import Measures, Setup
from benchmarks.calibration.windows import analysed, no_claim
from peekproof.design.covariates import HISTORY_SPAN
from peekproof.design.registration import Registration
from peekproof.planning.plan import freeze
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import CLOCK_SKEW, WEEK

_PLAN = 600


@dataclass(frozen=True)
class RealShop:
    unit: Ints
    time: Ints
    amount: Floats

    def trade(self, setup: Setup, rng: Generator) -> Trade:
        start = rng.integers(self.time[0] + 4 * WEEK, self.time[-1] - 9 * WEEK)
        past, first, end = self.time.searchsorted([start - 4 * WEEK, start, start + 8 * WEEK])
        orders = first + np.sort(np.unique(self.unit[first:end], return_index=True)[1])
        number = np.full(self.unit.max() + 1, -1)
        number[self.unit[orders]] = np.arange(len(orders))
        exposed_at, buyer = self.time[orders] + 1, number[self.unit]
        later = (buyer >= 0) & (self.time >= exposed_at[buyer])
        earlier = past + np.flatnonzero(buyer[past:first] >= 0)
        before = np.bincount(buyer[earlier], self.amount[earlier], len(orders))
        purchases = buyer[later], self.time[later], self.amount[later]
        known = (buyer >= 0) & (self.time >= exposed_at[buyer] - HISTORY_SPAN)
        known &= self.time < exposed_at[buyer] - CLOCK_SKEW
        history = buyer[known], self.amount[known]
        return Trade(setup.assign(rng, len(orders)), exposed_at, before, *purchases, history)


def widths(shop: RealShop, plan: Fields, splits: int) -> Measures:
    """The difference's last interval with history, as a multiple of that without."""
    registration = Registration.model_validate({"key": "k", "variants": ["a", "b"], **plan})
    setup, rng, ratios = Setup(*freeze(registration)), np.random.default_rng(0), []
    for _ in range(splits):
        trade = shop.trade(setup, rng)
        adjusted, plain = (_width(setup, own) for own in (trade, trade._replace(history=None)))
        ratios += [adjusted / plain] if plain < inf else []
    return {"intervals": len(ratios), "mean": fmean(ratios), "widest": max(ratios)}


def _width(setup: Setup, trade: Trade) -> float:
    interval = analysed(setup, trade)[0].monitor.results()[0].difference
    if interval is None or interval.lower is None or interval.upper is None:
        return inf
    return interval.upper - interval.lower


def main(path: str, experiments: str = "1000") -> None:
    orders = pd.read_csv(path, parse_dates=["time"]).sort_values("time")
    time = orders["time"].dt.as_unit("us").astype("int64").to_numpy()
    shop = RealShop(pd.factorize(orders["unit"])[0], time, orders["amount"].to_numpy())
    for name, plan in {
        "rate": design(_PLAN, RATE),
        "revenue": design(_PLAN, MEAN),
        "revenue-90-10": design(_PLAN, MEAN, **UNEVEN),
        "revenue-covariate": design(_PLAN, MEAN | {"covariate": "before"}),
        "ratio": design(_PLAN, RATIO),
    }.items():
        cell = Cell(f"orders/{name}", plan, no_claim(shop))
        print(name, cell.simulate(int(experiments)), flush=True)
        for method in () if "covariate" in name else ("fixed", "anytime"):
            found = widths(shop, plan | {"method": {"type": method}}, int(experiments) // 5)
            print(f"  widths, {method}", found, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
