"""The way since a `better` or a `safe`, so that its latest stretches can be judged apart."""

from math import sqrt

from peekproof.looks.contrast import Contrast
from peekproof.looks.run import Run
from peekproof.looks.state import Sample, Waypoint
from peekproof.stats.arrays import Floats, Ints

GROWTH = 1 + 1 / 32
"""Of the units, from one waypoint to the next."""
# They reach back over the latest half of the units.
_MOST_WAYPOINTS = 24
# A stretch is lopsided at the first z. One just before it belongs with it at the second.
_LOPSIDED_Z, _LEANING_Z = 4, 2


def note_waypoints(contrast: Contrast, run: Run, units: Floats, steps: Ints) -> None:
    """After the `run`. Takes the units at each of its steps, and the steps that health permits."""
    standing, ruling = contrast.standing, contrast.standing.ruling
    if not (contrast.deciding and contrast.mended and ruling):
        return
    if ruling.verdict not in ("better", "safe"):
        return
    if contrast.schedule.silent and contrast.unsent and contrast.unsent.flatters:
        return
    decided = max((milestone.step for milestone in run.milestones if milestone.ruling), default=0)
    steps, waypoints = steps[steps.searchsorted(decided) :], list(standing.waypoints)
    while len(steps := steps[units[steps] >= waypoints[-1].units * GROWTH] if waypoints else steps):
        step, steps = int(steps[0]), steps[1:]
        waypoints.append(Waypoint(float(units[step]), run.interim(step).samples))
    standing.waypoints = tuple(waypoints[-_MOST_WAYPOINTS:])


def size_of(contrast: Contrast, samples: list[Sample]) -> int:
    return sum(map(contrast.estimator.count, samples))


def earlier(contrast: Contrast, samples: list[Sample]) -> list[list[Sample]]:
    """The samples at each waypoint that came before these."""
    noted = (waypoint.samples for waypoint in contrast.standing.waypoints)
    return [own for own in noted if size_of(contrast, own) < size_of(contrast, samples)]


def before_rollout(contrast: Contrast, samples: list[Sample]) -> list[Sample]:
    """The samples as they were before their split changed, if it has.

    The split's check takes some hundreds of units to fail. With no times, those would be compared
    with the other variant's earlier ones.
    """
    if len(samples) == 1 or contrast.estimator.span(samples[0]) is not None:
        return samples
    way = earlier(contrast, samples)
    leans = [_lean(contrast, then, samples) for then in way]
    if abs(most := max(leans, key=abs, default=0)) < _LOPSIDED_Z:
        return samples
    onset, side = leans.index(most), most / abs(most)
    while onset and side * _lean(contrast, way[onset - 1], way[onset]) > _LEANING_Z:
        onset -= 1
    return way[onset]


def _lean(contrast: Contrast, then: list[Sample], now: list[Sample]) -> float:
    """The z of the treatment's share of the units between two moments, against its share before."""
    before, since = size_of(contrast, then), size_of(contrast, now) - size_of(contrast, then)
    old, new = (contrast.estimator.count(samples[-1]) for samples in (then, now))
    share = old / before
    variance = share * (1 - share) * since * (1 + since / before)
    return (new - old - share * since) / sqrt(variance) if variance > 0 else 0.0
