"""What covariates do to a comparison within cohorts."""

from typing import NamedTuple

import numpy as np

from peekproof.stats import means
from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.covariates import cost_of_fitting, is_sharper
from peekproof.stats.staged import Equivalent, Staged
from peekproof.stats.studentized import Studentized

# With fewer, history could explain all of a rare outcome's few events by luck.
_FEWEST_WITH_HISTORY = 30
# The z²/4 of Wilson's interval, at a usual boundary.
_AS_IF_EVENTS = 2.0


class Adjustment(NamedTuple):
    arms: Equivalent
    removed: Floats
    """The share of the difference's variance."""
    worth: Floats
    """Each arm's finished units that would be as precise, with the same covariates."""
    unbalanced: Bools


def adjust(plain: Staged, full: Staged, history: int, *, keeps_width: bool) -> Adjustment:
    """`full` has the covariates, of which the last `history` are the history. Where they may bias
    the comparison, or do not sharpen it, it stays `plain`. `keeps_width` is the rule's."""
    stages = {0, full.columns.stages - 1}
    spreads = [
        [full.covariate(at, stage) for stage in stages] for at in range(full.columns.covariates)
    ]
    uneven = np.array([np.any([each.unbalanced for each in own], axis=0) for own in spreads])
    usable = ~np.array([np.any([each.dominated for each in own], axis=0) for own in spreads])
    if history:
        having = full.covariate(len(spreads) - history, max(stages))
        usable[-history:] &= (having.n * having.mean).sum(axis=0) >= _FEWEST_WITH_HISTORY
        # History that has all been taken back leaves rounding errors, which rule 3 heeded.
        uneven[-history:] &= ((having.n * having.mean).sum(axis=0) > 1e-6) | (not keeps_width)
    unbalanced = np.asarray(uneven.any(axis=0))
    usable &= ~unbalanced
    before = plain.equivalent
    if not usable.any():
        return Adjustment(before, np.zeros(unbalanced.shape), before.n, unbalanced)

    after = full.fitting(usable).equivalent
    cost = cost_of_fitting(before.carriers.sum(axis=0), usable.sum(axis=0))
    was, now = before.squares / before.n**2, cost * after.squares / after.n**2
    share = before.n / before.n.sum(axis=0)
    # History grows while its store is new, so a line from the first cohorts would overrate later
    # ones. Both arms have that error alike, so covariates set the difference and not the level.
    mean = after.mean + (share * (before.mean - after.mean)).sum(axis=0)
    shared = np.maximum((share * share * (was - now)).sum(axis=0), 0) + 0 * mean
    arms = after._replace(
        mean=mean, squares=cost * after.squares, seen=cost * after.seen, shared=shared
    )
    used = usable.any(axis=0) & is_sharper(now, was)
    if full.columns.rate:
        # Its test reads only counts, so they carry the gain, less the level's error in a lift.
        lift = mean[1] / mean[0] - 1
        gain = np.fmax(was.sum(axis=0) / (now.sum(axis=0) + lift * lift * shared[0]), 1)
        mean = mean.clip(0, 1)
        if keeps_width:
            # Given its covariates, an arm's noise is that of the rate it had, not the adjusted one.
            gain = gain * _unit_variance(mean, before.n) / _unit_variance(before.mean, before.n)
        arms = arms._replace(n=before.n * gain, mean=mean)
    else:
        # A fit that leaves the long tail lowers the variance, but raises the skew.
        used &= _evidence(arms).is_as_narrow_as(_evidence(before))
    return Adjustment(
        Equivalent(*np.where(used, arms, before)),
        np.where(used, 1 - now.sum(axis=0) / was.sum(axis=0), 0.0),
        np.where(used, after.n, before.n),
        unbalanced,
    )


def _unit_variance(rate: Floats, units: Floats) -> Floats:
    """As an interval's width reflects it, which does not vanish at a rate of 0 or 1."""
    return np.asarray(rate * (1 - rate) + _AS_IF_EVENTS / units)


def _evidence(arms: Equivalent) -> Studentized:
    figures = np.array([arms.n, arms.mean, arms.squares, arms.cubes, arms.carriers])
    control, treatment = (means.ArmSums(*figures[:, arm]) for arm in (0, 1))
    return Studentized(means.compare(control, treatment, 0.0), 0)
