"""The cells of quantile metrics, and of caps by quantile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.calibration.calendar_cells import SPENDING
from benchmarks.calibration.cell import Cell
from benchmarks.calibration.laws import Draw, Law, means, revenue
from benchmarks.calibration.trials import CLAIMS, Measures, Setup, Trial, run, until_advised
from benchmarks.calibration.windows import marks_of, no_claim
from peekproof.engine.analysis import Analysis
from peekproof.looks.results import LedgerEntry
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.sketch import BUCKET_BITS, TALLIED, buckets_of, cluster_sums
from peekproof.timing import DAY
from peekproof.units.effects import Count
from peekproof.units.outcomes import Outcomes

Fields = dict[str, Any]

_START = 20_000 * DAY
_LATENCY = stats.lognorm(0.6, scale=200)
P95: Fields = {"type": "quantile", "quantile": 0.95, "window": "none", "direction": "decrease"}
DAILY = P95 | {"window": "P1D"}
CAPPED: Fields = {"type": "mean", "window": "none", "cap": {"quantile": 0.99}}
FIGURES = {"baseline": float(_LATENCY.ppf(0.95)), "mde": {"relative": 0.15}}
UNEVEN: Fields = {"weights": [90, 10]}


def latency(rng: Generator, n: int) -> Floats:
    return rng.lognormal(np.log(200), 0.6, n)


def pareto(rng: Generator, n: int) -> Floats:
    """It has no mean."""
    return 100 * rng.random(n) ** -1.25


def rounded(rng: Generator, n: int) -> Floats:
    """Whole milliseconds, with a p95 of 13."""
    return (latency(rng, n) / 40).round()


def narrow(rng: Generator, n: int) -> Floats:
    """A benchmark's run times. About half of them are in the median's bucket."""
    return rng.normal(1007, 7.7, n)


def split_tie(rng: Generator, n: int) -> Floats:
    """Just 5% time out, so chance puts the p95 at the timeout or far below it."""
    return np.where(rng.random(n) < 0.05, 5000, np.minimum(latency(rng, n).round(-2), 400))


def timeouts(rng: Generator, variant: Ints) -> Floats:
    """Both p95s are the timeout, which 8% of the control reach and 15% of the treatment."""
    late = rng.random(len(variant)) < np.take([0.08, 0.15], variant)
    return np.where(late, 1234, np.minimum(latency(rng, len(variant)).round(), 1234))[:, None]


def same_p95(rng: Generator, variant: Ints) -> Floats:
    """The treatment is twice as spread, about the same p95."""
    z = rng.standard_normal(len(variant)) - stats.norm.ppf(0.95)
    return 500 * np.exp(0.4 * (1 + variant) * z)[:, None]


def singly(*laws: Law | None, plans: float = 1.5) -> Trial:
    """One value a unit. Any claim is false; for a guardrail, the harm equals its margin."""

    def trial(setup: Setup, rng: Generator) -> Measures:
        units = round(plans * setup.rule.sample_size)
        return _judged(list(run(setup, rng, setup.monitor(), laws, units)))

    return trial


@dataclass(frozen=True)
class Visits:
    """Page loads in a day's window, over 12 days. A third of their variance is the unit's own."""

    loads: Callable[[Generator, int], Ints] = lambda rng, n: rng.geometric(0.25, n) - 1
    scale: float = 1
    busy_are_slow: float = 0

    def draw(self, rng: Generator, variant: Ints) -> tuple[Ints, Floats]:
        loads = self.loads(rng, len(variant))
        own = rng.normal(0, 0.12**0.5, len(variant)) + self.busy_are_slow * np.log1p(loads)
        unit = np.arange(len(variant)).repeat(loads)
        ms = 200 * np.exp(own[unit] + rng.normal(0, 0.24**0.5, len(unit)))
        return unit, ms * self.scale ** variant[unit]

    def quantile_sd(self) -> float:
        """By the delta method on a large sample, with the log-normal's own density."""
        unit, ms = self.draw(np.random.default_rng(0), np.zeros(200_000, np.int64))
        excess = np.bincount(unit, (ms <= FIGURES["baseline"]) - 0.95, 200_000)
        return float(excess.std() * 200_000 / len(ms) / _LATENCY.pdf(_LATENCY.ppf(0.95)))

    def __call__(self, setup: Setup, rng: Generator) -> Measures:
        units, metric = round(1.5 * setup.rule.sample_size), len(setup.registration.metrics) - 1
        step, variant = np.arange(units), setup.assign(rng, units)
        at = _START + np.sort(rng.integers(0, 12 * DAY, units))
        exposures = Outcomes(step, variant, np.zeros((units, 0)), np.zeros((units, 0), int), at)
        unit, ms = self.draw(rng, variant)
        keys, counts = np.unique(unit << BUCKET_BITS | buckets_of(ms), return_counts=True)
        owner, buckets = np.divmod(keys, 1 << BUCKET_BITS)
        rows = exposures.take(owner)
        rows.values = cluster_sums(buckets * TALLIED + counts, owner)
        analysis, end = Analysis(setup.registration, setup.rule, history=False), at[-1:] + DAY
        analysis.observe(at, marks_of(setup, variant, unit), {}, exposures, {metric: rows})
        history = analysis.observe(end, {Count.SETTLED: step[:1]}, {}, horizons={metric: end[0]})
        entries = [entry for entry in history if isinstance(entry, LedgerEntry)]
        if not setup.registration.metrics[0].mde:
            return _judged(entries)
        last = next(entry for entry in entries if entry.verdict or (entry.fraction or 0) >= 1)
        return {"power": any(e.verdict == "better" for e in entries if e.at == last.at)}


def _judged(entries: list[LedgerEntry]) -> Measures:
    return {
        "false": any(entry.verdict in CLAIMS for entry in entries),
        "alarm": any(entry.kind == "alarm" for entry in entries),
    }


def cell(name: str, size: int | None, metric: Fields, trial: Trial, **fields: Any) -> Cell:
    """A guardrail whose margin is the true effect gets a verdict just when its interval misses."""
    metrics = [metric]
    if "margin" in metric:
        metrics = [{"type": "binary", "window": "none"}, metric | {"role": "guardrail"}]
    design = {"sample_size": size, "metrics": [m | {"key": f"m{i}"} for i, m in enumerate(metrics)]}
    return Cell(name, design | fields, trial, planned=size is None, share=0.1)


def null(name: str, draw: Draw, size: int = 3000, metric: Fields = P95, **fields: Any) -> Cell:
    return cell(f"quantile/{name}", size, metric, singly(means(draw)), **fields)


def _busy(rng: Generator, n: int) -> Ints:
    return rng.lognormal(0.5, 1.3, n).astype(np.int64)


_BY_SD = FIGURES | {"sd": float(_LATENCY.std())}
_QUICKER = until_advised(means(latency, scale=0.85))

CELLS = [
    null("p95", latency),
    null("median", latency, 400, P95 | {"quantile": 0.5}),
    null("p99-pareto-90-10", pareto, 10_000, P95 | {"quantile": 0.99}, **UNEVEN),
    null("rounded", rounded),
    null("split-tie", split_tie),
    null("narrow", narrow, 5000, P95 | {"quantile": 0.5}),
    cell("quantile/timeouts", 3000, P95, singly(timeouts)),
    cell("quantile/unlike-shapes-90-10", 6000, P95, singly(same_p95), **UNEVEN),
    cell("quantile/clusters", 2000, DAILY, Visits()),
    cell("quantile/busy-clusters", 1000, DAILY, Visits(_busy, 1, 0.15)),
    cell("quantile/busy-clusters-90-10", 3000, DAILY, Visits(_busy, 1, 0.15), **UNEVEN),
    cell(
        "quantile/difference",
        3000,
        P95 | {"margin": {"absolute": 150}},
        singly(None, means(latency, shift=150)),
    ),
    cell(
        "quantile/narrow-difference",
        5000,
        P95 | {"margin": {"absolute": 4}},
        singly(None, means(narrow, shift=4)),
    ),
    cell("quantile/lift-clusters", 2000, DAILY | {"margin": {"relative": 0.5}}, Visits(scale=1.5)),
    cell("quantile/power", None, P95 | _BY_SD, _QUICKER),
    replace(cell("quantile/power-90-10", None, P95 | _BY_SD, _QUICKER, **UNEVEN), at_least=True),
    cell(
        "quantile/power-clusters",
        None,
        DAILY | FIGURES | {"quantile_sd": Visits().quantile_sd()},
        Visits(scale=0.85),
    ),
    cell(
        "quantile/power-rounded",
        None,
        P95 | _BY_SD,
        until_advised(lambda rng, v: means(latency, scale=0.85)(rng, v).round(-1)),
    ),
    cell("cap/revenue-90-10", 20_000, CAPPED, singly(means(revenue)), **UNEVEN),
    cell("cap/window", 3500, CAPPED | {"window": "P7D"}, no_claim(SPENDING)),
]
