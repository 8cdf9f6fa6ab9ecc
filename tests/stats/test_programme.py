import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from peekproof.stats import programme
from peekproof.stats.programme import true_effects


def test_a_large_programme_finds_the_shrinkage_of_its_own_law():
    """With normal effects, the posterior is the textbook's."""
    rng = np.random.default_rng(1)
    errors = rng.uniform(0.3, 0.6, 1500)
    estimates = rng.normal(rng.normal(0.3, 0.6, len(errors)), errors)
    won = np.flatnonzero(estimates > 2 * errors)
    kept = 0.36 / (0.36 + errors[won] ** 2)
    effects = true_effects(estimates, errors, won)
    assert effects.means.sum() == pytest.approx((0.3 + kept * (estimates[won] - 0.3)).sum(), 0.05)
    assert effects.draws.std(0).mean() == pytest.approx((kept**0.5 * errors[won]).mean(), 0.1)


def test_the_sampler_agrees_with_weighing_draws_from_the_prior():
    rng = np.random.default_rng(2)
    estimates, errors = np.array([1.2, 0.9, 0.1, -0.3, 0.2]), np.full(5, 0.4)
    places = rng.standard_normal((150_000, len(programme._SD)))
    laws = softmax(np.log(programme._WEIGHT) + places @ programme._SPREAD.T, axis=1)
    normals = (rng.random((len(laws), 5, 1)) > laws.cumsum(1)[:, None, :-1]).sum(2)
    truths = rng.normal(programme._MEAN[normals], programme._SD[normals])
    weights = norm.pdf(estimates, truths, errors).prod(1)
    effects = true_effects(estimates, errors, np.arange(5))
    expected = np.average(truths, axis=0, weights=weights)
    assert effects.means == pytest.approx(expected, abs=0.05)
    assert effects.draws.mean(0) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("estimate", "error"), [(50, 0.3), (1, 1e-9), (-1e25, 1), (3e4, 10)])
def test_a_plain_effect_is_not_shrunk(estimate, error):
    estimates, errors = np.array([estimate, 0, 0.1]), np.array([error, 0.4, 0.4])
    effects = true_effects(estimates, errors, np.array([0]))
    assert effects.means[0] == pytest.approx(estimate, rel=0.01)
