"""The true effects behind a programme of experiments, whose winners were picked for looking good.

Effects are taken to come from one law, which is learnt from all the estimates, winners or not. The
law is a mixture of fixed normals, whose log weights have a normal prior. A posterior is the same
whenever a test stopped and whichever results were then acted on, so over any set that was chosen
by these data the posterior means add up to the true effects, as far as the law has been learnt. It
assumes independent, normal estimates; `benchmarks/impact.py` tries it on others.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from peekproof.stats.arrays import Floats, Ints

DRAWS = 2000

# The normals, as (weight, mean, sd) in units of the gain that matters. Before any data, half of all
# ideas do next to nothing, as many harm as help, and the tail is heavy, as in `stats.shrinkage`.
_NOTHING = (0.5, 0.0, 0.05)
_GAINS = (
    *((0.035, 0.15, 0.05), (0.035, 0.3, 0.05), (0.03, 0.45, 0.06)),
    *((0.025, 0.6, 0.07), (0.03, 0.8, 0.1), (0.035, 1.05, 0.14)),
    *((0.03, 1.4, 0.2), (0.015, 2.0, 0.3), (0.007, 2.8, 0.4), (0.003, 4.0, 0.7)),
)
_LOSSES = tuple((weight, -mean, sd) for weight, mean, sd in _GAINS)
_TAIL = tuple((0.005 / 8**k, 0.0, 8.0 ** (k + 1)) for k in range(5))
_WEIGHT, _MEAN, _SD = np.array([_NOTHING, *_GAINS, *_LOSSES, *_TAIL]).T

# Hamiltonian Monte Carlo: the chains, the moves of each that are dropped and kept, a move's steps.
_CHAINS, _DROPPED, _KEPT, _STEPS = 100, 10, 5, 6


def _prior_spread() -> Floats:
    """A root of the log weights' covariance. Programmes differ in how often anything happens, in
    how large it is and which way, smoothly along the effects, and a little in each weight alone."""
    nothing, place = np.arange(len(_MEAN)) == 0, np.arcsinh(1.5 * _MEAN)
    size = np.arcsinh(1.5 * np.hypot(_MEAN, _SD).clip(max=4)) - 1
    smooth = np.exp(-2 * (place - place[:, None]) ** 2) * np.outer(_MEAN != 0, _MEAN != 0)
    traits = ((9, nothing), (6, size), (2, np.tanh(2 * place)))
    covariance = sum(variance * np.outer(trait, trait) for variance, trait in traits) + 9 * smooth
    return np.asarray(np.linalg.cholesky(covariance + np.eye(len(_MEAN))), float)


_SPREAD = _prior_spread()


@dataclass(frozen=True)
class TrueEffects:
    means: Floats
    draws: Floats
    """From the joint posterior: a row a draw, and a column an effect."""


@np.errstate(all="ignore")
def true_effects(estimates: Floats, errors: Floats, chosen: Ints, seed: int = 0) -> TrueEffects:
    """The posterior of the `chosen` effects. All is in units of each one's gain that matters."""
    rng = np.random.default_rng(seed)
    estimates, errors = estimates[:, None], errors[:, None]
    spreads = np.hypot(errors, _SD)
    fits = softmax(-(((estimates - _MEAN) / spreads) ** 2) / 2 - np.log(spreads), axis=1)
    laws = _laws(fits, rng)

    # Given the normal that it came from, an effect's posterior is a normal too.
    fits, kept = fits[chosen], _SD / spreads[chosen]
    means, sds = _MEAN + kept**2 * (estimates[chosen] - _MEAN), kept * errors[chosen]
    expected = (laws @ (fits * means).T / (laws @ fits.T)).mean(axis=0)

    laws = np.resize(laws, (DRAWS, len(_SD)))
    left = rng.random((DRAWS, len(chosen))) * (laws @ fits.T)
    normal = np.tile(np.arange(len(chosen)) * len(_SD), (DRAWS, 1))
    for weights, fit in zip(laws.T[:-1], fits.T[:-1], strict=True):
        left -= np.outer(weights, fit)
        normal += left > 0
    return TrueEffects(expected, rng.normal(means.take(normal), sds.take(normal)))


def _laws(fits: Floats, rng: np.random.Generator) -> Floats:
    """Draws of the normals' weights from their posterior, a row each.

    A law's place is its log weights' distance from the prior's, on the scale of that prior.
    Importance sampling will not do: the data wall each weight off on one side only.
    """

    def law_at(places: Floats) -> Floats:
        return np.asarray(softmax(np.log(_WEIGHT) + places @ _SPREAD.T, axis=-1))

    def cost(places: Floats) -> Floats:
        return np.asarray((places**2).sum(-1) / 2 - np.log(law_at(places) @ fits.T).sum(-1))

    def slope(places: Floats) -> Floats:
        laws = law_at(places)
        return np.asarray(places - laws * (1 / (laws @ fits.T) @ fits - len(fits)) @ _SPREAD)

    mode = minimize(cost, 0 * _SD, jac=slope, method="L-BFGS-B", tol=1e-5).x  # type: ignore[call-overload, unused-ignore]
    law = law_at(mode)
    scores = (fits * law / (fits @ law)[:, None] - law) @ _SPREAD
    # In these directions the posterior is about as wide as a standard normal.
    axes = np.linalg.cholesky(np.linalg.inv(np.eye(len(_SD)) + scores.T @ scores))
    places, kept = np.tile(mode, (_CHAINS, 1)), []
    for _ in range(_DROPPED + _KEPT):
        step, speed = rng.uniform(0.1, 0.7, (_CHAINS, 1)), rng.standard_normal(places.shape)
        energy, moved = cost(places) + (speed**2).sum(-1) / 2, places
        for _ in range(_STEPS):
            moved = moved + step / 2 * speed @ axes.T
            speed = speed - step * slope(moved) @ axes
            moved = moved + step / 2 * speed @ axes.T
        rise = cost(moved) + (speed**2).sum(-1) / 2 - energy
        places = np.where((rise < rng.exponential(size=_CHAINS))[:, None], moved, places)
        kept.append(places)
    return law_at(np.concatenate(kept[_DROPPED:]))
