"""When a running experiment is likely to be decided, at the pace of its latest exposures."""

from datetime import datetime
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from peekproof.engine.experiment import Experiment
from peekproof.health.periods import PERIOD, Periods
from peekproof.planning.days import DaysForecast
from peekproof.planning.forecast import Forecast
from peekproof.planning.models import Days, PlanRequest
from peekproof.timing import DAY, HOUR, WEEK, from_micros
from peekproof.units.ledger import TRIALS

_FURTHEST_DAYS = 3650


class Outlook(NamedTuple):
    units_per_day: float
    latest: datetime
    """Of the final look."""
    no_effect: datetime | None
    at_mde: datetime | None
    """The mean times of the decision, among the runs that are still undecided by now."""


def outlook_of(experiment: Experiment, periods: Periods, steady_since: int = 0) -> Outlook | None:
    """The plan's days, as if the units so far had all come at the pace of the last week.

    It reads no outcome, so a blind experiment can show it. `steady_since` is when the traffic was
    last changed. None until exposures with times show a pace, and once the final look is due.
    """
    counts = {period * PERIOD: sum(own) for period, own in sorted(periods.counts.items())}
    reached = zip(counts, accumulate(counts.values()), strict=True)
    launch = next((start for start, units in reached if units > TRIALS), None)
    if launch is None or not experiment.rule.calendar:
        return None
    now = max(periods.latest)
    # The period of the launch, or of a change, is only partly at the new pace.
    since = (max(launch, steady_since, now - WEEK - PERIOD) // PERIOD + 1) * PERIOD
    recent = sum(units for start, units in counts.items() if start >= since)
    if now - since < HOUR or not recent:
        return None
    pace = float(f"{recent * DAY / (now - since):.2g}")
    elapsed = sum(counts.values()) / pace
    days = _days(experiment, pace, round(elapsed * 4) / 4)
    if not elapsed < days.largest < _FURTHEST_DAYS:
        return None
    earliest = launch + experiment.registration.least_span(timed=True)

    def date(day: float) -> datetime:
        return from_micros(max(now + round((day - elapsed) * DAY), earliest, now))

    no_effect, at_mde = (date(day) if day else None for day in (days.no_effect, days.at_mde))
    return Outlook(pace, date(days.largest), no_effect, at_mde)


@lru_cache(maxsize=256)
def _days(experiment: Experiment, pace: float, elapsed: float) -> Days:
    """Its arguments are rounded, so that a live page seldom has to integrate."""
    request = PlanRequest.model_construct(**dict(experiment.registration), units_per_day=pace)
    return DaysForecast(request, Forecast(request), experiment.rule.sample_size).days(after=elapsed)
