"""Sketches against numpy, and the variance of clustered quantiles against GrowthBook's."""

import numpy as np
import pytest
from scipy import stats

from peekproof.stats.quantiles import Quantiles, expected_z, lognormal_quantile_sd, summaries
from peekproof.stats.sketch import Sketch, add_to_tally, cluster_sums

SHARES = np.array([0.001, 0.1, 0.5, 0.95, 0.99, 0.999])


def page_loads():
    """Each value's unit, and the values. Units differ in how slow they are, and how busy."""
    rng = np.random.default_rng(0)
    unit = np.arange(20_000).repeat(rng.geometric(0.25, 20_000))
    return unit, 200 * np.exp(rng.normal(0, 0.4, 20_000)[unit] + rng.normal(0, 0.4, len(unit)))


def plus(sketch, rows, sign=1):
    return sketch.plus(np.zeros(len(rows), np.int64), 0, rows, np.full(len(rows), sign))


def sketched(values):
    return plus(Sketch.load(b"", clustered=False), np.array(values, float)[:, None])


def read(sketch):
    return sketch.distribution(0, np.ones(1))


def compared(control, treatment, share=0.95):
    table = summaries([read(sketched(control)), read(sketched(treatment))], [1, 1], share)
    return Quantiles(table[:, :1], table[:, 1:], 10)


@pytest.mark.parametrize("seed", range(4))
def test_any_quantile_is_within_a_hundredth_of_numpys(seed):
    rng = np.random.default_rng(seed)
    for values in (
        rng.lognormal(5, 1, 5000),
        rng.standard_cauchy(300) * 10.0 ** rng.integers(-40, 40),
        np.minimum(rng.lognormal(7, 1, 5000).round(), 1234),
        rng.lognormal(3, 1, 2000) * (rng.random(2000) < 0.3),
    ):
        exact = np.quantile(values, SHARES, method="inverted_cdf")
        assert read(sketched(values)).quantiles(SHARES) == pytest.approx(exact, rel=0.01, abs=0)


def test_a_sketch_merges_takes_back_and_stops_growing():
    first, second = np.random.default_rng(0).uniform(100, 1000, (2, 50_000, 1))
    both = plus(sketched(first[:, 0]), second)
    assert both.dump() == sketched(np.append(second, first)).dump()
    assert plus(both, second, -1).dump() == sketched(first[:, 0]).dump()
    assert len(both.keys) == 350


@pytest.mark.parametrize(
    ("share", "quantile", "variance", "se"),
    [(0.5, 200.2868, 9.2566e-6, 0.89485), (0.95, 508.8828, 1.34231e-6, 3.24524)],
)
def test_units_are_the_clusters_as_in_gbstats(share, quantile, variance, se):
    """gbstats 0.8.0's `QuantileClusteredStatistic`: the variance of the share, and the error."""
    unit, values = page_loads()
    tallies = [[] for _ in range(20_000)]
    for own, value in zip(unit.tolist(), values.tolist(), strict=True):
        add_to_tally(tallies[own], value)
    owner = np.arange(20_000).repeat(list(map(len, tallies)))
    arm = read(plus(Sketch.load(b"", clustered=True), cluster_sums(np.hstack(tallies), owner)))
    table = summaries([arm], [20_000], share)
    evidence = Quantiles(table, table, 10)
    assert evidence.means[0][0] == pytest.approx(quantile, rel=0.001)
    assert share * (1 - share) / arm.worth(share) == pytest.approx(variance, rel=0.02)
    assert evidence.se[0] / 2**0.5 == pytest.approx(se, rel=0.1)


def test_the_interval_inverts_the_test():
    rng = np.random.default_rng(1)
    evidence = compared(rng.lognormal(5, 1, 3000), rng.lognormal(5.2, 1, 500))
    for z in (-3.1, -1, 0.5, 2.5):
        assert evidence.z(evidence.difference_at(0, z))[0] == pytest.approx(z)
        assert evidence.z_lift(evidence.lift_at(0, z))[0] == pytest.approx(z)


@pytest.mark.parametrize("timeout", [100, 5000, 1234, 30_001.5])
def test_two_quantiles_at_one_timeout_are_equal_however_many_reach_it(timeout):
    values = np.random.default_rng(2).uniform(0, timeout, (2, 50_000)) * [[1.1], [1.5]]
    evidence = compared(*np.minimum(values, timeout))
    assert (evidence.ready[0], evidence.difference[0], evidence.z()[0]) == (True, 0, 0)


def test_a_tie_that_ends_just_at_the_quantile_is_no_difference():
    """Chance puts the two medians on either side of the gap."""
    evidence = compared([1] * 5020 + [100] * 4980, [1] * 4980 + [100] * 5020, 0.5)
    assert (evidence.difference[0], abs(evidence.z()[0]) < 0.7) == (99, True)


@pytest.mark.parametrize(("share", "sigma"), [(0.1, 2), (0.5, 1), (0.95, 0.5), (0.99, 1.5)])
def test_the_planned_error_is_the_lognormals(share, sigma):
    law = stats.lognorm(sigma, scale=200)
    expected = (share * (1 - share)) ** 0.5 / law.pdf(law.ppf(share))
    assert lognormal_quantile_sd(share, law.ppf(share), law.std()) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("n0", "n1"), [(5000, 5000), (9000, 1000), (1000, 9000)])
@pytest.mark.parametrize("z", [-3, 3])
def test_the_planned_z_is_the_tests_on_evenly_spread_values(n0, n1, z):
    shift = z * (0.95 * 0.05 * (1 / n0 + 1 / n1)) ** 0.5 / stats.norm.pdf(stats.norm.ppf(0.95))
    control, treatment = (stats.norm.ppf((np.arange(n) + 0.5) / n) for n in (n0, n1))
    tested = compared(np.exp(control), np.exp(treatment + shift)).z()
    assert expected_z(0.95, n0, n1, np.array([z])) == pytest.approx(tested, abs=0.08)
