"""The gains of shipped changes, one by one and together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peekproof.design.fields import Reply
from peekproof.impact.trials import Trial
from peekproof.looks.bounds import finite
from peekproof.looks.results import Interval
from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.programme import DRAWS, true_effects

Change = tuple[Trial, str]
"""An experiment, and one of its treatments."""

_TAIL = round(0.025 * DRAWS)


class Gain(Reply):
    """Treatment minus control, whichever way is good."""

    difference: Interval | None
    """For a total: the sum, or null if the experiments define the metric differently."""
    lift: Interval | None
    """For a total: the lifts compounded, or null if some control's mean may not be above zero."""


class Gains(NamedTuple):
    each: list[Gain]
    total: Gain


@np.errstate(all="ignore")
def gains_of(known: Sequence[Trial], metric: str, changes: Sequence[Change]) -> tuple[Gains, Gains]:
    """As they were observed, and as they are to be expected given all that is `known`."""
    figures = np.array([trial.measured[metric][variant] for trial, variant in changes])
    observed, _, scale, control, share, has_lift = figures.T
    expected = _posterior(known, metric, changes) * scale
    # Part of a winner's luck is a control that came out low.
    true_control = control + share * (observed - expected[0])
    return (
        _gains(observed[None], control, has_lift > 0),
        _gains(expected, true_control, (has_lift > 0) & (true_control > 0)),
    )


def _posterior(known: Sequence[Trial], metric: str, changes: Sequence[Change]) -> Floats:
    """A row of means, then the draws. Ideas that aim at the metric move it unlike those that
    only watch it, so each kind has a law of its own."""
    table = np.empty((1 + DRAWS, len(changes)))
    for aimed in {_aims_at(trial, metric) for trial, _ in changes}:
        alike = {
            (trial.key, variant): (own.difference / own.scale, own.error / abs(own.scale))
            for trial in known
            if _aims_at(trial, metric) == aimed
            for variant, own in trial.measured[metric].items()
        }
        rows = {name: row for row, name in enumerate(alike)}
        chosen = {
            column: rows[trial.key, variant]
            for column, (trial, variant) in enumerate(changes)
            if (trial.key, variant) in rows
        }
        estimates, errors = np.array(list(alike.values())).T
        effects = true_effects(estimates, errors, np.array([*chosen.values()]), seed=int(aimed))
        table[:, list(chosen)] = np.vstack([effects.means, effects.draws])
    return table


def _aims_at(trial: Trial, metric: str) -> bool:
    return trial.metrics[metric].role == "primary"


def _gains(differences: Floats, controls: Floats, has_lift: Bools) -> Gains:
    """`differences` has a row of estimates, then any draws."""
    lifts = np.where(has_lift, differences / controls, np.nan)
    compounded = (1 + lifts).clip(0).prod(axis=1) - 1
    *each, total = (
        Gain(difference=difference, lift=lift)
        for difference, lift in zip(
            _intervals(np.column_stack([differences, differences.sum(axis=1)])),
            _intervals(np.column_stack([lifts, compounded])),
            strict=True,
        )
    )
    return Gains(each, total)


def _intervals(table: Floats) -> list[Interval | None]:
    estimates, draws = table[0], np.sort(table[1:].T)
    ends = draws[:, [_TAIL, -1 - _TAIL]] if draws.size else np.full((len(estimates), 2), np.nan)
    return [
        None
        if finite(estimate) is None
        else Interval(estimate=estimate, lower=finite(lower), upper=finite(upper))
        for estimate, (lower, upper) in zip(estimates.tolist(), ends.tolist(), strict=True)
    ]
