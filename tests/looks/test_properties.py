"""Random designs and awkward data, held to what must be true of every experiment."""

import json
from itertools import pairwise

import numpy as np
import pytest

from peekproof.looks.feed import Feed
from peekproof.looks.monitor import Monitor
from peekproof.units.outcomes import Outcomes
from tests.looks.feeding import MEAN, RATE, RATIO, plan

pytestmark = pytest.mark.filterwarnings("error")

STEPS = 400
METHODS = [
    {"type": "anytime"},
    {"type": "group_sequential", "looks": 3},
    {"type": "mixture"},
    {"type": "bayesian", "prior_sd": 0.5},
    {"type": "fixed"},
]
KINDS = [
    RATE,
    MEAN,
    RATIO,
    RATE | {"covariate": "before"},
    MEAN | {"covariate": "before"},
    RATIO | {"covariate": "before"},
    RATIO | {"covariate": "before", "denominator_covariate": "earlier"},
]


def experiment(seed):
    """A plan, each metric's rows, and the steps at which a look is permitted."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    paired, variants = pick(True, False, False), ["a", "b", "c"][: pick(2, 3)]
    metrics = []
    for role in ("primary", pick("primary", "secondary", "guardrail", "guardrail")):
        effect = {pick("absolute", "relative"): pick(0.05, 0.3, 0.9)}
        metrics.append(
            pick(*KINDS[: 2 if paired else None])
            | {"role": role, "direction": pick("increase", "decrease")}
            | {"margin" if role == "guardrail" else "mde": effect}
        )
    registration, rule = plan(
        pick(30, 200),
        *metrics,
        variants=variants,
        method=METHODS[seed % len(METHODS)],
        sides=pick(1, 2, 2),
        design="paired" if paired else "independent",
        segments=pick({}, {"os": ["ios", "android"]}),
    )
    outcomes = []
    for metric in registration.metrics:
        step = np.flatnonzero(rng.random(STEPS) < 0.8)
        variant = rng.integers(0, 1 if paired else len(variants), len(step))
        shape = (
            len(step),
            len(variants) if paired else len(metric.outcomes) + metric.adjusters.columns,
        )
        values = rng.lognormal(0, pick(0, 0.3, 1), shape) * (rng.random(shape) < pick(1, 1, 0.1))
        treated = np.ones(len(step), bool) if paired else variant == 1
        # The effect may reverse halfway, so that kept intervals come under strain.
        values[treated, int(paired)] *= np.where(step < STEPS / 2, *rng.choice([0.4, 1, 2.5], 2))[
            treated
        ]
        if metric.type == "binary":
            values[:, : None if paired else 1] = values[:, : None if paired else 1] > 0.9
        else:
            values *= pick(1, 1, 1, -1, 1e46, 1e-120)
        levels = rng.integers(-1, 2, (len(step), len(registration.segments)))
        outcomes.append(Outcomes(step, variant, values, levels))
    return registration, rule, outcomes, np.repeat(rng.random(STEPS // 20) < 0.8, 20)


def observe(monitor, outcomes, permitted, start, end):
    parts = []
    for rows in outcomes:
        own = (rows.step >= start) & (rows.step < end)
        parts.append(
            Outcomes(
                rows.step[own] - start, rows.variant[own], rows.values[own], rows.segments[own]
            )
        )
    return monitor.observe(Feed(parts, permitted[start:end], np.arange(start, end)))


@pytest.mark.parametrize("seed", range(40))
def test_batching_polling_and_restarts_change_nothing(seed):
    registration, rule, *data = experiment(seed)
    whole = Monitor(registration, rule)
    expected = observe(whole, *data, 0, STEPS)
    cuts = np.random.default_rng(seed).integers(1, STEPS - 2, 6)
    state, records = None, []
    for start, end in pairwise(sorted({0, *cuts, *(cuts + 1), STEPS})):
        monitor = Monitor(registration, rule, state)
        records += observe(monitor, *data, start, end)
        monitor.results()
        state = monitor.dump()
    assert state == whole.dump()
    assert records == expected


@pytest.mark.parametrize("seed", range(100, 170))
def test_interval_p_value_and_verdict_always_agree(seed):
    registration, rule, *data = experiment(seed)
    monitor, spent, finals = Monitor(registration, rule, history=False), 0, {}
    metrics = {metric.key: metric for metric in registration.metrics}
    for start in range(0, STEPS, 40):
        observe(monitor, *data, start, start + 40)
        assert spent <= monitor.alpha_spent <= registration.alpha
        spent = monitor.alpha_spent
        for index, result in enumerate(monitor.results() + monitor.segment_results()):
            json.dumps(result.model_dump(exclude={"decision": {"at"}}), allow_nan=False)
            decided = result.verdict in ("better", "worse", "safe")
            if decided or index in finals:
                assert finals.setdefault(index, result.decision) == result.decision
            if result.p_value is None:
                assert result.waiting_for
                assert not decided
                continue
            assert (result.p_value <= registration.alpha) == decided
            decision = result.decision
            for shown in (result, decision or result):
                for interval in filter(None, (shown.difference, shown.lift)):
                    assert interval.lower is None or interval.lower <= interval.estimate
                    assert interval.upper is None or interval.upper >= interval.estimate
            if has_left(decision, result):
                continue
            for verdict in shown_by_intervals(result, metrics[result.metric]):
                assert verdict == (result.verdict if decided else None)


def has_left(decision, result):
    """Whether the interval on show has had to follow its estimate out of the decision's."""
    pairs = zip(*((r.difference, r.lift) for r in (decision or result, result)), strict=True)
    return any(
        (then.lower is not None and (now.lower is None or now.lower < then.lower))
        or (then.upper is not None and (now.upper is None or now.upper > then.upper))
        for then, now in pairs
        if then and now
    )


def shown_by_intervals(result, metric):
    intervals, threshold, good = [result.difference, result.lift], 0, "better"
    if metric.margin and not result.segment:
        intervals = [result.difference if metric.margin.absolute else result.lift]
        threshold, good = -metric.sign * (metric.margin.absolute or metric.margin.relative), "safe"
    for interval in filter(None, intervals):
        above = interval.lower is not None and interval.lower > threshold
        below = interval.upper is not None and interval.upper < threshold
        yield None if above == below else good if above == (metric.sign > 0) else "worse"
