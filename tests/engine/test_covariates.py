"""Covariates sharpen a result, and nothing that a variant can influence is one."""

import numpy as np
import pytest

from peekproof.audit.verify import verify
from peekproof.design.older import read_registration
from peekproof.errors import InvalidInputError
from peekproof.planning.plan import freeze
from peekproof.units.commands import Settle
from tests.live import BASKET, CRASH, PURCHASE, REVENUE, at, health, plan
from tests.service.test_sharing import share

N = 200
DAILY = REVENUE | {"window": "P1D"}
SEGMENTS = {"segments": {"plan": ["free", "paid"]}}

_random = np.random.default_rng(0)
GREEN, PAID = _random.integers(0, 2, (2, N))
BEFORE, AGE = _random.gamma(4, 5, (2, N))
AFTER = 10 + 2 * GREEN + BEFORE + AGE / 2 + 9 * PAID + _random.normal(0, 3, N)


def exposure(n):
    return {"unit": n, "variant": "green" if GREEN[n] else "control", "time": at(days=30)}


def order(n, amounts, day):
    return {
        "unit": n,
        "id": str(day),
        "values": {"revenue": float(amounts[n])},
        "time": at(days=day),
    }


def level(n):
    return {"segments": {"plan": "paid" if PAID[n] else "free"}}


def effect(*covariates):
    design = np.column_stack([GREEN, np.ones(N), *covariates])
    return pytest.approx(np.linalg.lstsq(design, AFTER)[0][0])


def finished(rig, more=lambda n: {}):
    rig.clock.set(days=32)
    rig.send([order(n, AFTER, 30.5) | more(n) for n in range(N)])
    rig.apply(Settle(rig.clock()))
    verify(rig.export())
    return rig.status["results"][0]


def test_values_segments_and_history_are_fitted_together(register):
    rig = register(DAILY | {"covariate": ["age", "plan", "history"]}, **SEGMENTS)
    rig.clock.set(days=30)
    rig.send([order(n, BEFORE, 20) for n in range(N)])
    rig.send([exposure(n) | level(n) | {"values": {"age": float(AGE[n])}} for n in range(N)])
    result = finished(rig)
    assert result["difference"]["estimate"] == effect(BEFORE, AGE, PAID)
    assert result["variance_removed"] > 0.9


@pytest.mark.parametrize("timed", [False, True])
def test_final_values_take_several_too(register, timed):
    rig = register(REVENUE | {"covariate": ["age", "plan"]}, min_duration="none", **SEGMENTS)
    rig.clock.set(days=31)
    sent = ({"revenue": float(AFTER[n]), "age": float(AGE[n])} for n in range(N))
    untimed = {} if timed else {"time": None}
    rig.send([exposure(n) | level(n) | {"values": own} | untimed for n, own in enumerate(sent)])
    rig.stop()
    # With no times the slopes also take in the variants' difference, as tea-tasting's do.
    design = np.column_stack([np.ones(N), AGE, PAID])
    left = AFTER - design @ np.linalg.lstsq(design, AFTER)[0]
    pooled = pytest.approx(left[GREEN == 1].mean() - left[GREEN == 0].mean())
    found = rig.status["results"][0]["difference"]["estimate"]
    assert found == (effect(AGE, PAID) if timed else pooled)


@pytest.mark.parametrize(("version", "wider"), [(3, True), (4, False)])
def test_history_that_moves_a_small_variants_rate_does_not_widen_its_interval(
    register, version, wider
):
    """Green drew few regulars, so its adjusted rate is nearer a half."""
    events = []
    for n in range(400):
        regular, bought = (n < 8, n < 2) if n < 40 else (n % 2, n % 10 in (1,))
        events.append(exposure(0) | {"unit": n, "variant": "green" if n < 40 else "control"})
        days = [20] * regular + [30.5] * bought
        events += [{"unit": n, "values": {"purchase": 1}, "time": at(days=day)} for day in days]
    widths = []
    for covariate in ("history", "none"):
        metric = PURCHASE | {"window": "P1D", "covariate": covariate}
        rig = register(metric, weights=[9, 1], min_duration="none", version=version)
        rig.clock.set(days=32)
        rig.send(events)
        rig.apply(Settle(rig.clock()))
        interval = rig.status["results"][0]["difference"]
        widths.append(interval["upper"] - interval["lower"])
    assert (widths[0] > widths[1]) == wider


def test_a_level_that_comes_with_a_purchase_is_no_covariate(register):
    rig = register(DAILY | {"covariate": "plan"}, **SEGMENTS)
    rig.clock.set(days=30)
    rig.send([exposure(n) for n in range(N)])
    result = finished(rig, level)
    assert (result["difference"]["estimate"], result["variance_removed"]) == (effect(), 0)


def test_history_that_follows_a_live_exposure_is_not_used(register):
    """As when a sign-in, which a variant may bring about, fetches an account's orders."""
    rig = register(DAILY)
    rig.clock.set(days=30)
    rig.send([exposure(n) for n in range(N)])
    rig.clock.set(days=30, seconds=1)
    rig.send([order(n, BEFORE, 20) for n in range(N)])
    rig.send([exposure(n) | {"time": at(days=30, seconds=-1)} for n in range(N)])
    assert finished(rig)["difference"]["estimate"] == effect()
    assert rig.status["pipeline"]["late_history"] == N


def test_only_what_would_have_been_history_counts_as_late(register):
    rig = register(DAILY)
    rig.clock.set(days=30)
    rig.send([exposure(n) for n in range(3)])
    rig.clock.set(days=30, seconds=1)
    rig.send([order(0, BEFORE, 1), order(1, 0 * BEFORE, 20)])
    assert rig.status["pipeline"]["late_history"] == 0
    rig.replica().send([order(0, BEFORE, 20), order(0, BEFORE, 21)])
    assert rig.status["pipeline"]["late_history"] == 1


def test_history_for_one_variant_alone_is_set_aside(register):
    rig = register(DAILY)
    rig.clock.set(days=32)
    rig.send([order(n, BEFORE, 20) for n in np.flatnonzero(GREEN).tolist()])
    rig.send([exposure(n) for n in range(N)])
    assert finished(rig)["difference"]["estimate"] == effect()
    assert health(rig.status)["covariates"] == "warn"


@pytest.mark.parametrize("shared", [False, True])
def test_history_alone_does_not_show_that_a_guardrail_is_being_sent(register, shared):
    guardrail = CRASH | {"window": "P1D"}
    rig = register(DAILY, guardrail, min_duration="none")
    past = [{"unit": n, "values": {"crash": 1}, "time": at(days=-1)} for n in range(N)]
    share(rig, past, [rig]) if shared else rig.send(past)
    rig.send([exposure(n) | {"time": at()} for n in range(N)])
    rig.advance(days=9)
    assert "none has come" in rig.status["results"][1]["waiting_for"]


def test_an_earlier_exposure_takes_what_follows_it_out_of_the_history(register):
    rig = register(DAILY)
    rig.clock.set(days=32)
    rig.send([order(n, BEFORE, 20) for n in range(N)] + [order(n, AFTER, 30.5) for n in range(N)])
    rig.send([exposure(n) | {"time": at(days=31)} for n in range(N)])
    rig.send([exposure(n) for n in range(N)])
    assert finished(rig)["difference"]["estimate"] == effect(BEFORE)


@pytest.mark.parametrize(
    ("version", "covariate", "values", "history"),
    [(3, None, (), 2), (3, "none", (), 0), (2, None, (), 0), (2, "history", ("history",), 0)],
)
def test_only_a_new_registration_has_a_history(version, covariate, values, history):
    (metric,) = read_registration(plan(DAILY | {"covariate": covariate}), version).metrics
    assert metric.adjusters == (values, (), history)


@pytest.mark.parametrize(
    ("metric", "fault"),
    [
        (REVENUE | {"covariate": "history"}, "over a `window`"),
        (DAILY | {"covariate": ["age", "none"]}, 'has no "none"'),
        (DAILY | {"covariate": ["history", *"abcdefghi"]}, "11 columns"),
        (BASKET | {"covariate": ["a"], "denominator_covariate": "b"}, "name both"),
    ],
)
def test_covariates_that_cannot_be_used_are_refused(metric, fault):
    with pytest.raises(InvalidInputError, match=fault):
        freeze(read_registration(plan(metric), 3))


@pytest.mark.parametrize("metric", [DAILY | {"sd": 1}, PURCHASE | {"window": "P1D"}])
def test_a_plan_counts_on_history_only_with_a_correlation(metric):
    sized = metric | {"baseline": 0.3, "mde": {"absolute": 0.02}}
    plain, default, correlated = (
        freeze(read_registration(plan(sized | own, sample_size=None), 3))[1].sample_size
        for own in ({"covariate": "none"}, {}, {"correlation": 0.7})
    )
    assert (default, correlated / plain) == (plain, pytest.approx(0.51, abs=0.01))
