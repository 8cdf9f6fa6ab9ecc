"""A metric's baseline and spread, from the controls of past experiments that measured the same."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from itertools import islice
from math import sqrt

from peekproof.design.fields import Reply
from peekproof.design.metric import Metric
from peekproof.engine.experiment import Experiment
from peekproof.service.reader import Reader
from peekproof.verdicts.status import Status

# The product changes, so only the latest few count.
_LATEST = 5
_FEWEST_UNITS = 100


class PastControl(Reply):
    """The control of one past experiment, over its units whose windows have ended."""

    experiment: str
    registered_at: datetime
    units: int
    mean: float
    sd: float | None
    """For a quantile, its `quantile_sd`."""


class Lessons:
    """What one experiment teaches, as it stands. Its status is read only if that is asked for."""

    def __init__(self, reader: Reader, experiment: Experiment) -> None:
        self._reader, self._experiment = reader, experiment
        # An audience is no sample of everyone.
        metrics = [] if experiment.registration.audience else experiment.registration.metrics
        self._metrics = {_measure(metric): metric for metric in reversed(metrics)}

    def control(self, measure: str) -> PastControl | None:
        return self._controls[measure] if measure in self._metrics else None

    @cached_property
    def _controls(self) -> dict[str, PastControl | None]:
        status = self._reader.view(self._experiment).status
        return {name: _control(self._experiment, m, status) for name, m in self._metrics.items()}


class Past:
    """The experiments that are over, newest first."""

    def __init__(self, lessons: Iterable[Lessons]) -> None:
        self._lessons = list(lessons)

    def controls(self, metric: Metric) -> list[PastControl]:
        measure = _measure(metric)
        found = (lessons.control(measure) for lessons in self._lessons)
        return list(islice(filter(None, found), _LATEST))


def _measure(metric: Metric) -> str:
    return json.dumps(metric.measure, sort_keys=True)


def pooled(metric: Metric, controls: list[PastControl]) -> dict[str, float]:
    """Whichever of `baseline` and `sd` they give, each control counting by its units."""
    if not controls:
        return {}
    figures = {"baseline": _mean([(c.mean, c.units) for c in controls])}
    if variances := [(c.sd**2, c.units) for c in controls if c.sd]:
        spread = sqrt(_mean(variances)) * _scale(metric, figures["baseline"])
        figures["quantile_sd" if metric.quantile else "sd"] = spread
    return figures


def _scale(metric: Metric, learnt: float) -> float:
    """How the spread follows a metric's own `baseline`, where that is not the learnt one."""
    if not metric.baseline or metric.baseline * learnt <= 0:
        return 1.0
    times = metric.baseline / learnt
    # A sum may be lower because fewer units have any, which takes less off its spread.
    return max(times, sqrt(times)) if metric.type == "mean" else times


def _mean(weighted: list[tuple[float, int]]) -> float:
    return sum(x * units for x, units in weighted) / sum(units for _, units in weighted)


def _control(experiment: Experiment, metric: Metric, status: Status) -> PastControl | None:
    """The status of a blind experiment has no means, so it teaches nothing."""
    result = next((result for result in status.results if result.metric == metric.key), None)
    if status.verdict == "invalid" or result is None or (arm := result.control).observed is None:
        return None
    # A check names only the first value that it misses, so a result that waits may lack another.
    doubts = [check.detail for check in status.health if check.lacks_values]
    if any(result.waiting_for or repr(name) in doubt for doubt in doubts for name in metric.inputs):
        return None
    units, mean = arm.observed.n, arm.observed.mean
    # Values that never vary are those of a feed that sent nothing, or only its buyers.
    if units < _FEWEST_UNITS or mean is None or not arm.variance:
        return None
    if metric.is_binary and not 0 < mean < 1:
        return None
    # What covariates took out of the variance is put back: the next plan may have none.
    left = 1 - (result.variance_removed or 0)
    return PastControl(
        experiment=experiment.key,
        registered_at=experiment.registered.registered_at,
        units=units,
        mean=mean,
        sd=None if metric.is_binary or left <= 0 else sqrt(arm.variance / left),
    )
