"""python -m benchmarks.calibration.orders FILE [SPLITS]: A/A splits of a shop's real orders.

FILE is CSV with the columns `unit,time,amount`. Each experiment takes eight weeks at random,
exposes each customer just after their first order in them, and measures the next week's orders.
The four weeks before the exposure are the history.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.calibration.calendar_cells import MEAN, RATE, RATIO, UNEVEN, Fields, design
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.shops import Trade
from benchmarks.calibration.trials import Measures, Setup
from benchmarks.calibration.windows import entered, no_claim, settle
from peekproof.design.covariates import HISTORY_SPAN
from peekproof.design.registration import Registration
from peekproof.looks.results import Checkpoint
from peekproof.planning.plan import freeze
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import CLOCK_SKEW, WEEK

_PLAN = 600
_TOLERATED = 1.02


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


def widths(shop: RealShop, plan: Fields, splits: int) -> dict[str, Measures]:
    """The difference's interval with history, as a multiple of that without, look by look."""
    registration = Registration.model_validate({"key": "k", "variants": ["a", "b"], **plan})
    setup, rng = Setup(*freeze(registration)), np.random.default_rng(0)
    ratios = defaultdict[str, list[float]](list)
    for _ in range(splits):
        trade = shop.trade(setup, rng)
        adjusted, plain = (_widths(setup, own) for own in (trade, trade._replace(history=None)))
        for phase, at in adjusted.keys() & plain.keys():
            ratios[phase].append(adjusted[phase, at] / plain[phase, at])
    return {
        phase: {"looks": len(own), "mean": fmean(own), "narrowest": min(own), "widest": max(own)}
        | {"over 2%": fmean(ratio > _TOLERATED for ratio in own)}
        for phase, own in sorted(ratios.items())
    }


def _widths(setup: Setup, trade: Trade) -> dict[tuple[str, datetime], float]:
    """After a verdict or the final look, an interval is the intersection of two looks'."""
    found, phase = {}, "one look"
    for record in settle(entered(setup, trade, history=True), setup, trade):
        if isinstance(record, Checkpoint):
            interval = record.results[0].difference
            if interval and interval.lower is not None and interval.upper is not None:
                found[phase, record.at] = interval.upper - interval.lower
        elif record.verdict or (record.fraction or 0) >= 1:
            phase = "two looks"
    return found


def main(path: str, experiments: str = "1000") -> None:
    orders = pd.read_csv(path, parse_dates=["time"]).sort_values("time")
    time = orders["time"].dt.as_unit("us").astype("int64").to_numpy()
    shop = RealShop(pd.factorize(orders["unit"])[0], time, orders["amount"].to_numpy())
    for name, plan in {
        "rate": design(_PLAN, RATE),
        "rate-90-10": design(_PLAN, RATE, **UNEVEN),
        "rate-90-10-one-sided": design(_PLAN, RATE | {"direction": "decrease"}, sides=1, **UNEVEN),
        "revenue": design(_PLAN, MEAN),
        "revenue-90-10": design(_PLAN, MEAN, **UNEVEN),
        "revenue-covariate": design(_PLAN, MEAN | {"covariate": "before"}),
        "ratio": design(_PLAN, RATIO),
    }.items():
        cell = Cell(f"orders/{name}", plan, no_claim(shop))
        print(name, cell.simulate(int(experiments)), flush=True)
        if not name.endswith(("covariate", "one-sided")):
            print("  widths", widths(shop, plan, int(experiments) // 5), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
