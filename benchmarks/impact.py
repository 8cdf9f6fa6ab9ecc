"""python -m benchmarks.impact [PORTFOLIO ...]: a programme's total gain, beside its true one.

Each experiment runs through the engine, is read every other day, and is stopped and shipped as its
verdict advises. Programmes are drawn from a pool of those, and go through the report.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.random import Generator

from benchmarks.calibration.methods import PORTFOLIO
from peekproof.design.registration import Registration
from peekproof.engine.engine import Engine
from peekproof.engine.experiment import Experiment
from peekproof.engine.work import new_experiment
from peekproof.impact.report import Period, impact_of
from peekproof.impact.trials import Trial, trial_of
from peekproof.planning.plan import freeze
from peekproof.timing import DAY
from peekproof.units.commands import Stop, Totals

BASELINE, MDE, READINGS = 0.1, 0.05, 7
SIZES = (20, 100)


class Portfolio(NamedTuple):
    effect: Callable[[Generator], float]
    """As a multiple of the `mde`."""
    treatments: int = 1
    sample_size: int | None = None
    eager: bool = False
    """Whether the team also ships whatever is ahead at the end."""


class Run(NamedTuple):
    trial: Trial
    true_lift: float
    """Of what was shipped, if anything was."""


def _mixed(weights: dict[float, float]) -> Callable[[Generator], float]:
    return lambda rng: rng.choice(list(weights), p=list(weights.values()))


PORTFOLIOS = {
    "usual": Portfolio(_mixed(PORTFOLIO)),
    "normal": Portfolio(lambda rng: rng.normal(0, 0.7)),
    "heavy-tailed": Portfolio(lambda rng: np.clip(0.4 * rng.standard_t(2), -15, 15)),
    "mostly-harmful": Portfolio(lambda rng: rng.normal(-0.5, 1)),
    "mostly-good": Portfolio(lambda rng: rng.exponential(1)),
    "rare-large-wins": Portfolio(_mixed({0: 0.9, 3: 0.1})),
    "all-small": Portfolio(_mixed({0.35: 1})),
    "all-large": Portfolio(_mixed({1.7: 1})),
    "nothing-works": Portfolio(_mixed({0: 1})),
    "three-treatments": Portfolio(_mixed(PORTFOLIO), treatments=3),
    "underpowered": Portfolio(_mixed(PORTFOLIO), sample_size=30_000),
    "ships-if-ahead": Portfolio(_mixed(PORTFOLIO), eager=True),
}


def pool_of(portfolio: Portfolio, experiments: int, rng: Generator) -> list[Run]:
    metric = {"key": "purchase", "type": "binary", "window": "none", "baseline": BASELINE}
    registration = Registration(
        key="idea",
        source="totals",
        variants=list("abcd"[: 1 + portfolio.treatments]),
        sample_size=portfolio.sample_size,
        min_duration="none",
        metrics=[metric | {"mde": {"relative": MDE}}],
    )
    experiment = new_experiment(*freeze(registration), DAY)
    return [_run(experiment, portfolio, rng) for _ in range(experiments)]


def _run(experiment: Experiment, portfolio: Portfolio, rng: Generator) -> Run:
    variants, engine = experiment.registration.variants, Engine(experiment, history=False)
    lifts = {v: MDE * portfolio.effect(rng) * (v != variants[0]) for v in variants}
    step, buyers = experiment.rule.sample_size // len(variants) // READINGS + 1, 0
    for reading in range(1, READINGS + 1):
        buyers += rng.binomial(step, BASELINE * (1 + np.array([*lifts.values()])))
        n, now = reading * step, (1 + 2 * reading) * DAY
        arms = {v: {"n": n, "mean": k / n} for v, k in zip(variants, buyers, strict=True)}
        engine.apply(Totals({"purchase": arms}), now)
        if (status := engine.status).verdict != "continue":
            break
    ahead = variants[np.argmax(buyers)] if portfolio.eager and np.argmax(buyers) else None
    shipped = status.winner or ahead
    engine.apply(Stop(ship=shipped), now)
    trial = trial_of(experiment.registration, engine.head, engine.status.model_dump_json().encode())
    assert trial
    return Run(trial, lifts[shipped] if shipped else 0.0)


def measure(pool: list[Run], size: int, programmes: int, rng: Generator) -> dict[str, float]:
    """Means over the programmes that shipped something. Gains are in multiples of the `mde`."""
    rows = []
    for _ in range(programmes):
        runs = [pool[at] for at in rng.integers(0, len(pool), size)]
        trials = [replace(run.trial, key=str(at)) for at, run in enumerate(runs)]
        impact = impact_of(trials, "purchase", Period())
        if impact.total and impact.observed:
            lifts = np.array([run.true_lift for run in runs if run.trial.verdict != "invalid"])
            truth, total, lift = BASELINE * lifts.sum(), impact.total.difference, impact.total.lift
            rows.append(
                {
                    "truth": truth / BASELINE / MDE,
                    "observed": impact.observed.difference.estimate / BASELINE / MDE,
                    "total": total.estimate / BASELINE / MDE,
                    "miss": abs(total.estimate - truth) / BASELINE / MDE,
                    "covered": total.lower <= truth <= total.upper,
                    "lift covered": lift.lower <= (1 + lifts).prod() - 1 <= lift.upper,
                }
            )
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.impact", description=__doc__)
    parser.add_argument("portfolios", nargs="*", help=f"some of {', '.join(PORTFOLIOS)}")
    parser.add_argument("--experiments", type=int, default=2000, help="in each pool")
    parser.add_argument("--programmes", type=int, default=200, help="of each size")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    for name in options.portfolios or PORTFOLIOS:
        rng = np.random.default_rng(crc32(name.encode()))
        pool = pool_of(PORTFOLIOS[name], options.experiments, rng)
        for size in options.sizes:
            found = measure(pool, size, options.programmes, rng)
            if truth := found["truth"]:
                found |= {key: found[key] / truth for key in ("observed", "total", "miss")}
            figures = (f"{key} {value:.2f}" for key, value in found.items())
            print(f"{name:18}{size:4}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    main()
