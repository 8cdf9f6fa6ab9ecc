"""A warehouse's totals as the samples that the same units would have made as events."""

from collections.abc import Sequence

from peekproof.design.registration import Registration
from peekproof.design.summable import products, summed_values
from peekproof.looks.estimator import Estimator
from peekproof.looks.series import Series
from peekproof.looks.state import Sample
from peekproof.units.outcomes import ArmTotals, GroupTotals
from peekproof.units.sums import described, groups_of


def replace_samples(registration: Registration, series: Series, arms: Sequence[ArmTotals]) -> None:
    for variant, arm in enumerate(arms):
        if variant not in series.halted:
            groups = groups_of(registration, arm)
            for samples, group in zip(series.state.samples, groups, strict=True):
                samples[variant] = sample_of(series.estimator, group)


def sample_of(estimator: Estimator, group: GroupTotals) -> Sample:
    """The estimator may read fewer values than were summed, as an alarm's reads no covariate."""
    names = summed_values(estimator.metric)
    if len(names) == 1:
        return estimator.summary(described(group, names[0]))
    if not group.sums:
        return estimator.empty()
    shift = [(group.shift or {}).get(name, 0.0) for name in names]
    return [*shift, float(group.n), *(group.sums[key] for key in products(names))]
