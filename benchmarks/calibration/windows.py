"""Simulated experiments in calendar time, fed to the analysis as the ledger would feed it."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.shops import Shop, Trade, Trader
from benchmarks.calibration.trials import CLAIMS, Measures, Setup, Trial, judge
from peekproof.design.metric import Metric
from peekproof.engine.analysis import Analysis
from peekproof.health.counts import Marks
from peekproof.looks.results import History, LedgerEntry
from peekproof.stats.arrays import Floats, Ints
from peekproof.timing import DAY, HOUR, to_micros
from peekproof.units.effects import Beat, Count
from peekproof.units.layout import Layout, Value
from peekproof.units.outcomes import Outcomes


def values_by_stage(trade: Trade, metric: Metric, ages: Sequence[int]) -> Floats:
    """Each unit's row: its outcomes so far at each age, then its covariates."""
    stage = np.searchsorted(ages, trade.bought_at - trade.exposed_at[trade.buyer], side="right")
    totals = np.zeros((len(trade.variant), len(ages) + 1, len(metric.outcomes)))
    amounts = np.column_stack([trade.amount, np.ones(len(stage))])[:, : len(metric.outcomes)]
    np.add.at(totals, (trade.buyer, stage), abs(amounts) if metric.is_binary else amounts)
    so_far = totals[:, :-1].cumsum(axis=1).reshape(len(totals), -1)
    so_far = so_far > 0 if metric.is_binary else so_far
    named = [trade.before] * len(metric.covariates)
    return np.column_stack([so_far, *named, *_history(trade, metric)]).astype(float)


def _history(trade: Trade, metric: Metric) -> list[Floats]:
    units, columns = len(trade.variant), metric.adjusters.history
    if trade.history is None or not columns:
        return [np.zeros(units)] * columns
    buyer, amount = trade.history
    orders, spent = (np.bincount(buyer, weights, units) * 1.0 for weights in (None, amount))
    if metric.is_binary:
        return [np.sign(orders), np.log1p(orders)]
    return [np.sign(orders if metric.type == "ratio" else abs(spent)), spent, orders][:columns]


def entered(
    setup: Setup, trade: Trade, levels: Ints | None = None, *, history: bool = False
) -> Analysis:
    """Sends it all, with no look. The last metric alone gets values, so it may be a guardrail."""
    analysis = Analysis(setup.registration, setup.rule, history=history)
    *others, metric = setup.registration.metrics
    step = np.arange(len(trade.variant))
    levels = np.zeros((len(step), 0), np.int64) if levels is None else levels
    values = values_by_stage(trade, metric, setup.rule.ages(metric))
    exposures = Outcomes(step, trade.variant, values[:, :0], levels, trade.exposed_at)
    rows = Outcomes(step, trade.variant, values, levels, trade.exposed_at).take(values.any(axis=1))
    marks, changes = marks_of(setup, trade.variant, trade.buyer), {len(others): rows}
    analysis.observe(trade.exposed_at, marks, {}, exposures, changes, beats=_beats(setup, trade))
    return analysis


def marks_of(setup: Setup, variant: Ints, owner: Ints) -> Marks:
    """What health counts, if each step exposes a unit and brings the last metric's values."""
    cells = np.arange(len(variant)) * len(setup.registration.variants) + variant
    marks: Marks = {Count.EXPOSED: cells}
    for value in _inputs(setup):
        marks |= {value.heard: cells[owner], Count.HEARD.of(value.position): cells[owner][:1]}
    return marks


def _inputs(setup: Setup) -> list[Value]:
    named = Layout(setup.registration).named
    return [named[name] for name in setup.registration.metrics[-1].inputs]


def _beats(setup: Setup, trade: Trade) -> list[int]:
    order = trade.bought_at.argsort()
    buyer, time = trade.buyer[order], trade.bought_at[order]
    kind, first = np.full(len(buyer), Beat.REPEAT), np.unique(buyer, return_index=True)[1]
    kind[first], ages = 0, (time - trade.exposed_at[buyer] - 1) // HOUR * Beat.HOUR + Beat.AGE
    beats = np.append(time // HOUR * Beat.HOUR + kind, ages[first])
    beats += trade.variant[np.append(buyer, buyer[first])]
    return np.add.outer([v.position * Beat.VALUE for v in _inputs(setup)], beats).ravel().tolist()


def settle(analysis: Analysis, setup: Setup, trade: Trade) -> History:
    *others, metric = setup.registration.metrics
    end = trade.exposed_at[-1:] + metric.window_end
    return analysis.observe(
        end, {Count.SETTLED: np.zeros(1, np.int64)}, {}, horizons={len(others): int(end[0])}
    )


def analysed(
    setup: Setup, trade: Trade, levels: Ints | None = None
) -> tuple[Analysis, list[LedgerEntry]]:
    """Sends it all, then settles."""
    analysis = entered(setup, trade, levels)
    history = settle(analysis, setup, trade)
    return analysis, [entry for entry in history if isinstance(entry, LedgerEntry)]


def no_claim(shop: Trader) -> Trial:
    """Runs on past every stop. Any claim is false; for a guardrail, the harm equals its margin."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        analysis, entries = analysed(setup, shop.trade(setup, rng))
        closed_only = analysis.monitor.results()[-1].closed_windows_only
        return judge(entries) | {"closed only": closed_only}

    return trial


def no_claim_in_segments(shop: Shop) -> Trial:
    def trial(setup: Setup, rng: Generator) -> Measures:
        trade, (names,) = shop.trade(setup, rng), setup.registration.segments.values()
        levels = (rng.random((len(trade.variant), 1)) ** 2 * len(names)).astype(np.int64)
        results = analysed(setup, trade, levels)[0].monitor.segment_results()
        return {"false": any(result.verdict in CLAIMS for result in results)}

    return trial


def days_until_advised(shop: Trader) -> Trial:
    """Stops at the first verdict or the final look. The days include the `grace`."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        trade = shop.trade(setup, rng)
        entries = [entry for entry in analysed(setup, trade)[1] if entry.kind != "alarm"]
        end = next(entry for entry in entries if entry.verdict or (entry.fraction or 0) >= 1)
        verdicts = [entry.verdict for entry in entries if entry.at == end.at]
        return {
            "power": "better" in verdicts,
            "worse": "worse" in verdicts,
            "days": (to_micros(end.at) - trade.exposed_at[0]) / DAY + 1 / 24,
        }

    return trial
