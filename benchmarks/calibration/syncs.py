"""Cells for `sync`, which adds up a warehouse's rows while their windows are still open."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.cell import Cell
from benchmarks.calibration.shops import AT_ONCE, MONDAY, QUICK, Shop
from benchmarks.calibration.trials import Measures, Setup, Trial, judge
from benchmarks.calibration.verdicts import design
from peekproof.integrations.warehouse.summary import summarise
from peekproof.looks.feed import Feed
from peekproof.timing import DAY, SECOND, from_micros
from peekproof.units.outcomes import NO_OUTCOMES

_QUERY = """SELECT variant, datetime(seen, 'unixepoch') AS exposed_at, bought <= {now} AS m0
FROM units WHERE seen <= {now}"""


def synced(shop: Shop, window: int) -> Trial:
    """Every third day, on SQLite."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        trade, monitor, records = shop.trade(setup, rng), setup.monitor(), []
        bought = np.full(len(trade.variant), np.inf)
        bought[trade.buyer] = trade.bought_at / SECOND
        names = np.take(setup.registration.variants, trade.variant).tolist()
        rows = zip(names, (trade.exposed_at // SECOND).tolist(), bought.tolist(), strict=True)
        with TemporaryDirectory() as folder:
            with closing(sqlite3.connect(path := Path(folder) / "shop.db")) as database, database:
                database.execute("CREATE TABLE units (variant, seen, bought)")
                database.executemany("INSERT INTO units VALUES (?, ?, ?)", rows)
            for cut in range(MONDAY + 3 * DAY, int(trade.exposed_at[-1]) + DAY, 3 * DAY):
                query = _QUERY.format(now=(cut + window) // SECOND)
                cutoffs = {metric.key: from_micros(cut) for metric in setup.registration.metrics}
                sent = summarise(f"sqlite:///{path}", query, setup.registration, cutoffs)
                monitor.replace_totals(sent.totals)
                records += monitor.observe(Feed([NO_OUTCOMES], np.ones(1, bool), np.array([cut])))
        return judge(records)

    return trial


_SOONER = Shop(days=9, units_a_day=500, timings=(QUICK, AT_ONCE))
_PLAN = design({"type": "binary"}, source="totals", sample_size=3500)
CELLS = [Cell("totals/sync-buys-sooner", _PLAN, synced(_SOONER, 7 * DAY), share=0.1)]
