"""Estimates of means and ratios, with or without covariates, and of paired differences.

Each is, to first order, the mean of a weighted sum of a unit's values (the delta method), so one
calculation of variance and skew serves them all. Units must be independent, and a covariate must
be known before exposure.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.covariates import Spread, cost_of_fitting, is_sharper, least_squares
from peekproof.stats.moments import Moments
from peekproof.stats.studentized import Estimate

# An arm whose values are all equal may be so by luck until it has this many.
_CONSTANT_UNITS = 30
# A covariate that is itself a ratio is used once this many units carry its denominator.
_COVARIATE_UNITS = 5
# A sample understates its skewness when it has missed the long tail, which is when that matters.
# So the skew that no like arm cancels counts up to this many times more, and a jump twice.
_UNSEEN_SKEW = 3.0
_UNSEEN_JUMP = 2.0
# Pairs whose mean lies away from their long tail may have met too little of it. They wait for this
# many times their squared skewness, up to a number at which the correction alone holds alpha.
_PAIRS_PER_SQUARED_SKEW, _AMPLE_PAIRS = 100, 500
# In a small sample one arm may have missed a tail that the other has, and so hide its own scale.
# So this share of the tail may be either arm's alone, falling to none at so many units an arm.
_UNSHARED_TAIL, _AMPLE_UNITS = 0.4, 500
# The relative variance that rounding alone gives to values that are meant to be equal.
_ROUNDING = (4 * np.finfo(float).eps) ** 2


class _Linear(NamedTuple):
    """A mean or a ratio of means, with the weights of its first-order expansion."""

    value: Floats
    weights: list[Floats | float]


class ArmSums(NamedTuple):
    """`squares` and `cubes` are sums about the mean. `units` are those that count."""

    n: Floats
    mean: Floats
    squares: Floats
    cubes: Floats
    units: Floats


def independent(
    control: Moments,
    treatment: Moments,
    outcomes: int,
    *,
    ratio: bool = False,
    always: bool = False,
) -> Estimate:
    """The first `outcomes` columns are a value, or a numerator and a denominator. Each other one is
    a covariate or, with `ratio`, two are the parts of one. Their slopes are fitted over both arms
    together (CUPED), and used where they sharpen the estimate, or `always`."""
    samples, columns = (control, treatment), len(control.shift)
    lines = [_linear([sample], range(outcomes)) for sample in samples]
    plain = _arms(samples, lines, outcomes)
    if columns == outcomes:
        return compare(plain[0], plain[1], 0.0)
    covariates = [range(at, at + 1 + ratio) for at in range(outcomes, columns, 1 + ratio)]
    spreads = [_spread(samples, covariate) for covariate in covariates]
    unbalanced = np.any([spread.unbalanced & (not always) for spread in spreads], axis=0)
    usable = np.array([~(spread.dominated | unbalanced) | always for spread in spreads])
    lines, shared = _adjust(samples, lines, range(outcomes), covariates, usable)
    cost = 1.0 if always else cost_of_fitting(control.n + treatment.n, usable.sum(axis=0))
    fitted = [arm._replace(squares=cost * arm.squares) for arm in _arms(samples, lines, outcomes)]
    was, now = (np.array([a.squares / (a.n * (a.n - 1)) for a in arms]) for arms in (plain, fitted))
    used = is_sharper(now, was) | always
    first, second = (ArmSums(*np.where(used, *pair)) for pair in zip(fitted, plain, strict=True))
    return compare(first, second, np.where(used, shared, 0.0))._replace(
        removed=np.where(used, 1 - now.sum(axis=0) / was.sum(axis=0), 0.0), unbalanced=unbalanced
    )


def summarised(control: Moments, treatment: Moments) -> Estimate:
    """Means from totals, in which the sum of cubes is NaN if the skewness was not given.

    Then the skew may be anything from none to that of a gamma law with the same mean and variance,
    and the larger of the pooled and the unpooled variance is used.
    """
    arms, unknown = [], np.zeros(len(control.n), bool)
    for sample in (control, treatment):
        n, mean, (squares, cubes) = sample.n, sample.mean(0), sample.sums[2:]
        sd, missing = np.sqrt(squares / n), np.isnan(cubes) & (squares > 0)
        guess = np.clip(2 * sd / mean, -5, 5) * squares * sd
        arms.append(ArmSums(n, mean, squares, np.where(missing, guess, np.nan_to_num(cubes)), n))
        unknown |= missing
    first, second = arms
    known = compare(first, second, 0.0)
    pooled = (first.squares + second.squares) / (first.n + second.n - 2)
    floor = pooled * (1 / first.n + 1 / second.n) * unknown
    least, most = known.skew
    return known._replace(
        variance=np.maximum(known.variance, floor),
        skew=(
            np.where(unknown, np.minimum(least, 0), least),
            np.where(unknown, np.maximum(most, 0), most),
        ),
    )


def least_pairs(sample_size: float) -> float:
    """Pairs have no second arm from which to learn of a tail that has not shown itself yet."""
    return max(min(sample_size / 4, 200), min(sample_size / 2, 100), 5)


def paired(sample: Moments) -> Estimate:
    """The columns are the control's score, and the treatment's minus it."""
    n, control, difference = sample.n, sample.mean(0), sample.mean(1)
    squares, cubes = sample.spread([0.0, 1.0])
    own, cross = sample.spread([1.0])[0], sample.scatter([1.0], [0.0, 1.0])
    skew = cubes / (squares * np.sqrt(squares))
    needed = np.minimum(_PAIRS_PER_SQUARED_SKEW * skew * skew * n, _AMPLE_PAIRS)
    skew *= 1 + np.minimum(abs(skew) * np.sqrt(n), _UNSEEN_SKEW)
    scale = n * (n - 1)
    return Estimate(
        control=control,
        difference=difference,
        unit_variances=(own / (n - 1), abs(own + 2 * cross + squares) / (n - 1)),
        control_variance=own / scale,
        variance=squares / scale,
        covariance=cross / scale,
        freedom=n - 1,
        skew=(np.minimum(skew, 0), np.maximum(skew, 0)),
        jump=_UNSEEN_JUMP * abs(cubes / squares) / n,
        units=n,
        varies=squares > _ROUNDING * (own + n * (control * control + difference * difference)),
        too_skewed=(skew * difference < 0) & (n < needed),
        arms=((n, squares, cubes),),
    )


def compare(first: ArmSums, second: ArmSums, shared: Floats | float) -> Estimate:
    n0, n1 = first.n, second.n
    s0, s1 = first.squares / (n0 - 1), second.squares / (n1 - 1)
    v0, v1 = s0 / n0, s1 / n1
    variance = v0 + v1
    f0, f1, cubes = v0 / variance, v1 / variance, first.cubes + second.cubes
    # One arm's own skewness is too noisy to use, so the arms share theirs: either they have one
    # distribution, or they have one shape and each its own scale.
    tail, imbalance = cubes / (first.squares + second.squares), 1 / n1 - 1 / n0
    alike = tail * imbalance / np.sqrt(variance)
    shape = cubes / (first.squares * np.sqrt(s0) + second.squares * np.sqrt(s1))
    scaled = shape * (f1 * np.sqrt(f1 / n1) - f0 * np.sqrt(f0 / n0))
    scaled += _UNSEEN_SKEW * (scaled - shape * imbalance / np.sqrt(1 / n0 + 1 / n1))
    varies0 = s0 > _ROUNDING * first.mean * first.mean
    varies1 = s1 > _ROUNDING * second.mean * second.mean
    return Estimate(
        control=first.mean,
        difference=second.mean - first.mean,
        unit_variances=(s0, s1),
        control_variance=v0 + shared,
        variance=variance,
        covariance=-v0,
        freedom=1 / (f0 * f0 / (first.units - 1) + f1 * f1 / (second.units - 1)),
        skew=(np.minimum(alike, scaled), np.maximum(alike, scaled)),
        jump=_UNSEEN_JUMP * abs(tail) / np.maximum(n0, n1),
        units=np.minimum(first.units, second.units),
        varies=(varies0 | varies1)
        & (varies0 | (n0 >= _CONSTANT_UNITS))
        & (varies1 | (n1 >= _CONSTANT_UNITS)),
        arms=tuple((arm.n, arm.squares, arm.cubes) for arm in (first, second)),
    )


def with_unshared_tail(estimate: Estimate) -> Estimate:
    """Widens the range of the skew of two small arms, whose tails may not cancel."""
    (n0, squares0, cubes0), (n1, squares1, cubes1) = estimate.arms
    if not ((n := np.minimum(n0, n1)) < _AMPLE_UNITS).any():
        return estimate
    scale = squares0 * np.sqrt(squares0 / n0) + squares1 * np.sqrt(squares1 / n1)
    beyond_chance = np.fmax(abs(cubes0 + cubes1) / scale - np.sqrt(6 / (n0 + n1)), 0)
    doubt = _UNSHARED_TAIL * np.maximum(1 - n / _AMPLE_UNITS, 0) * beyond_chance / np.sqrt(n)
    least, most = estimate.skew
    return estimate._replace(skew=(least - doubt, most + doubt))


def _linear(samples: list[Moments], columns: range) -> _Linear:
    """The mean of one column, or the ratio of two, over the samples together."""
    if len(samples) == 1:
        means = [samples[0].mean(column) for column in columns]
    else:
        n = samples[0].n + samples[1].n
        means = [(samples[0].total(column) + samples[1].total(column)) / n for column in columns]
    skipped: list[Floats | float] = [0.0] * columns.start
    if len(means) == 1:
        return _Linear(means[0], [*skipped, 1.0])
    ratio = means[0] / means[1]
    return _Linear(ratio, [*skipped, 1 / means[1], -ratio / means[1]])


def _arms(samples: tuple[Moments, Moments], lines: list[_Linear], outcomes: int) -> list[ArmSums]:
    return [
        ArmSums(
            sample.n,
            line.value,
            *sample.spread(line.weights),
            _carriers(sample, 1) if outcomes == 2 else sample.n,
        )
        for sample, line in zip(samples, lines, strict=True)
    ]


def _spread(samples: tuple[Moments, Moments], covariate: range) -> Spread:
    weights = _linear([*samples], covariate).weights
    arms = [(s.n, _linear([s], covariate).value, *s.spread(weights)) for s in samples]
    return Spread(*np.array(arms).swapaxes(0, 1))


def _adjust(
    samples: tuple[Moments, Moments],
    lines: list[_Linear],
    outcome: range,
    covariates: list[range],
    usable: Bools,
) -> tuple[list[_Linear], Floats]:
    """Each arm less what its covariates predict, and the variance that this gives to both alike."""
    control, treatment = samples
    n = control.n + treatment.n
    y, *xs = (_linear([*samples], columns) for columns in (outcome, *covariates))
    gaps = [treatment.mean(column) - control.mean(column) for column in range(covariates[-1].stop)]

    def scatter(left: _Linear, right: _Linear) -> Floats:
        first, second = (reduce(np.add, map(np.multiply, e.weights, gaps)) for e in (left, right))
        within = sum(sample.scatter(left.weights, right.weights) for sample in samples)
        return np.asarray(within + control.n * treatment.n / n * second * first)

    for own, x, covariate in zip(usable, xs, covariates, strict=True):
        own &= sum(s.spread(x.weights)[0] for s in samples) > _ROUNDING * n * x.value * x.value
        if len(covariate) == 2:
            own &= np.minimum(*(_carriers(s, covariate[1]) for s in samples)) >= _COVARIATE_UNITS
    cross = np.array([scatter(y, x) for x in xs])
    slopes = least_squares(np.array([[scatter(x, on) for on in xs] for x in xs]), cross, usable)

    def less(at: int, prediction: Floats | float) -> Floats:
        return np.where(usable[at], -slopes[at] * prediction, 0.0)

    adjusted = []
    for sample, (value, weights) in zip(samples, lines, strict=True):
        for at, (x, covariate) in enumerate(zip(xs, covariates, strict=True)):
            own = _linear([sample], covariate)
            value = value + less(at, own.value - x.value)
            weights = [*weights, *(less(at, weight) for weight in own.weights[covariate.start :])]
        adjusted.append(_Linear(value, weights))
    return adjusted, -np.sum(
        [less(at, own / (n * (n - 1))) for at, own in enumerate(cross)], axis=0
    )


def _carriers(sample: Moments, column: int) -> Floats:
    """How many units a denominator in effect rests on: (Σd)² / Σd²."""
    total = sample.total(column)
    squares = sample.spread([0.0] * column + [1.0])[0] + total * total / sample.n
    carriers: Floats = total * total / squares
    return carriers
