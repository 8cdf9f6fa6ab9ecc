"""The little that a report needs of each experiment.

Every figure comes from the status, so a report can tell no more of a blind experiment than that.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import msgspec

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.looks.hindsight import gain_that_matters
from peekproof.units.records import Head, State
from peekproof.verdicts.verdict import Verdict

# Past this many times the gain that matters, squares would overflow.
_FURTHEST = 1e30


class Measured(NamedTuple):
    """One treatment's difference from the control."""

    difference: float
    error: float
    scale: float
    """The gain that matters, signed like a gain."""
    control: float
    share: float
    """The treatment's share of the two variants' units."""
    has_lift: bool


class Rollout(NamedTuple):
    variant: str
    at: int
    taken_back: bool


@dataclass(frozen=True, slots=True)
class Trial:
    key: str
    state: State
    verdict: Verdict
    began: int
    ended: int
    """When it last had data, or was rolled out."""
    rollout: Rollout | None
    targeted: bool
    """Whether it enrolled only an audience."""
    metrics: dict[str, Metric]
    measured: dict[str, dict[str, Measured]]
    """By metric, then by treatment. It is empty while the data are invalid or hidden."""


class _Arm(msgspec.Struct):
    n: int
    mean: float | None


class _Estimate(msgspec.Struct):
    estimate: float


class _Result(msgspec.Struct):
    metric: str
    variant: str
    control: _Arm
    treatment: _Arm
    difference: _Estimate | None
    lift: _Estimate | None
    standard_error: float | None = None


class _Status(msgspec.Struct):
    state: State
    verdict: Verdict
    progress: float
    results: list[_Result]


_STATUS = msgspec.json.Decoder(_Status)


def trial_of(registration: Registration, head: Head, status_json: bytes) -> Trial | None:
    """None until it has had data."""
    if head.last_event_at is None:
        return None
    status, metrics = _STATUS.decode(status_json), {m.key: m for m in registration.metrics}
    measured: dict[str, dict[str, Measured]] = {key: {} for key in metrics}
    for result, figures in _measured(metrics, status):
        measured[result.metric][result.variant] = figures
    rollout = _rollout(head, registration.variants)
    times = [head.first_event_at, head.last_event_at, rollout.at if rollout else None]
    return Trial(
        key=registration.key,
        state=status.state,
        verdict=status.verdict,
        began=min(filter(None, times)),
        ended=max(filter(None, times)),
        rollout=rollout,
        targeted=bool(registration.audience),
        metrics=metrics,
        measured=measured,
    )


def _measured(metrics: dict[str, Metric], status: _Status) -> Iterator[tuple[_Result, Measured]]:
    for result in status.results if status.verdict != "invalid" else ():
        control, error, metric = result.control.mean, result.standard_error, metrics[result.metric]
        if not (result.difference and error and control is not None):
            continue
        difference = result.difference.estimate
        scale = gain_that_matters(metric, control, error, status.progress)
        if scale and max(abs(difference), error) < _FURTHEST * scale:
            share = result.treatment.n / (result.control.n + result.treatment.n)
            has_lift = result.lift is not None and control > 0
            yield result, Measured(difference, error, metric.sign * scale, control, share, has_lift)


def _rollout(head: Head, variants: list[str]) -> Rollout | None:
    """The latest treatment that everyone was served, and since when."""
    runs = groupby(reversed(head.served), attrgetter("variant"))
    for later, (variant, changes) in enumerate(runs):
        if variant:
            return Rollout(variants[variant], min(c.since for c in changes), taken_back=later > 0)
    return None
