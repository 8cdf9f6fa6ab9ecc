from functools import cache

import numpy as np
import pytest

from peekproof.stats.anytime import ALPHA_SHAPE, BETA_SHAPE, anytime_boundary
from peekproof.stats.boundary import Look
from tests.stats.brownian import error_of, z_paths

RUNS = 20_000
BEFORE = np.linspace(0.05, 0.999, 300) ** 2
AFTER = np.geomspace(1.02, 1000, 60)
# Moving a bound in by this much makes a grid of looks act like unbroken watching.
OVERSHOOT = 0.5826 * np.sqrt(np.diff(BEFORE, prepend=0) / BEFORE)


@cache
def null_paths():
    return z_paths(np.array([*BEFORE, 1, *AFTER]), RUNS, seed=3)


@pytest.mark.parametrize(
    ("alpha", "sides", "shape"),
    [(0.05, 2, ALPHA_SHAPE), (0.3, 2, ALPHA_SHAPE), (0.01, 1, ALPHA_SHAPE), (0.2, 1, BETA_SHAPE)],
)
def test_unbroken_watching_spends_alpha_as_stated(alpha, sides, shape):
    boundary = anytime_boundary(alpha, sides, shape)
    critical = [*boundary.watch(BEFORE) - OVERSHOOT, boundary.final, *boundary.after(AFTER)]
    excess = (abs(null_paths()) if sides == 2 else null_paths()) - critical
    for looks, fraction in ((210, BEFORE[209]), (300, 0.999), (301, 1), (361, 1000)):
        spent = alpha * boundary.spent(fraction)
        crossed = (excess[:, :looks].max(axis=1) >= 0).mean()
        assert crossed == pytest.approx(spent, abs=3.5 * error_of(spent, RUNS))
    for level in (0.002, 0.1, 0.5) if shape is ALPHA_SHAPE else ():
        p_value = boundary.p_value(np.quantile(excess.max(axis=1), 1 - level))
        assert p_value >= level - 3 * error_of(level, RUNS)


@pytest.mark.parametrize("start", [0.1, 0.3, 0.95])
def test_watching_that_starts_late_still_spends_it_all(start):
    boundary, watched = anytime_boundary(0.2, 1, BETA_SHAPE).starting_at(start), min(start, 0.9)
    z = null_paths()
    early = (z[:, :300] >= boundary.watch(BEFORE) - OVERSHOOT)[:, watched <= BEFORE].any(axis=1)
    assert early.mean() == pytest.approx(0.2 * BETA_SHAPE.watching, abs=0.012)
    assert (early | (z[:, 300] >= boundary.final)).mean() == pytest.approx(0.2, abs=0.012)


@pytest.mark.parametrize(("looks", "late"), [(300, 10), (200, 1), (0, 5)])
def test_a_late_final_look_spends_what_is_left(looks, late):
    boundary, z = anytime_boundary(0.2, 2), abs(null_paths())
    final = boundary.scheduled(Look(AFTER[late], watched=BEFORE[looks - 1] if looks else 0))
    early = (z[:, :looks] >= (boundary.watch(BEFORE) - OVERSHOOT)[:looks]).any(axis=1)
    crossed = (early | (z[:, 301 + late] >= final)).mean()
    assert crossed == pytest.approx(0.2 * boundary.spent(1), abs=3.5 * error_of(0.2, RUNS))


def test_alpha_spent_rises_and_never_passes_alpha():
    boundary = anytime_boundary(0.05, 2)
    spent = [boundary.spent(t) for t in [0, *np.geomspace(1e-9, 1e9, 200)]]
    assert spent == sorted(spent)
    assert spent[0] == 0
    assert 0.999 < spent[-1] <= 1


@pytest.mark.parametrize("drift", [3.0, 6.0])
def test_the_adjusted_estimate_is_too_high_half_the_time(drift):
    boundary, runs = anytime_boundary(0.05, 2), 500
    fractions = np.arange(1, 2001) / 2000
    z = z_paths(fractions, runs, seed=4, drift=drift)
    stops = (z >= np.append(boundary.watch(fractions[:-1]), -np.inf)).argmax(axis=1)
    at, seen = fractions[stops], z[np.arange(runs), stops]
    adjusted = [
        boundary.adjusted(z, Look(t, watched=t - 1 / 2000)) for z, t in zip(seen, at, strict=True)
    ]
    assert (seen / at**0.5 > drift).mean() > 0.58
    assert (adjusted / at**0.5 > drift).mean() == pytest.approx(0.5, abs=3 * error_of(0.5, runs))


def test_only_looks_that_could_have_decided_shrink_an_estimate():
    boundary = anytime_boundary(0.05, 2)
    look = Look(0.5, watched=0.499)
    assert boundary.adjusted(9.0, look._replace(since=0.5)) == 9
    always, lately = boundary.adjusted(3.1, look), boundary.adjusted(3.1, look._replace(since=0.45))
    assert 2.5 < always < lately < 3.1
    assert boundary.adjusted(-3.1, look) == -always
