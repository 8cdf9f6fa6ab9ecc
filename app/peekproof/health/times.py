"""Outcomes that are timed before their exposure, by another time zone or by their date alone."""

from collections.abc import Iterator
from math import log

import numpy as np

from peekproof.health.grading import SLIGHTED, Symptom, warning
from peekproof.health.periods import PERIOD, Periods
from peekproof.stats.multinomial import log_evidence_against
from peekproof.timing import DAY
from peekproof.units.layout import Layout
from peekproof.units.records import Head

# People may well be busier before an exposure than after it, though seldom by this much.
_USUAL_EXCESS = 2


def misplaced_times(
    layout: Layout, head: Head, periods: Periods, alpha: float
) -> Iterator[Symptom]:
    """Such outcomes fall in no window, so they would hide an effect without a trace."""
    registration = layout.registration
    for name, value in layout.named.items():
        before, after = head.nearby.get(value.position, (0, 0))
        latest, _ = head.latest_values.get(value.position, (0, 0))
        if not before or latest < (head.started_at or latest) + DAY:
            continue
        # The day after is cut short for the newest units, and by a shorter window.
        span = min(value.longest, DAY)
        seen = periods.covered(span, latest - PERIOD // 2, 1) * span / DAY
        shares = np.array([_USUAL_EXCESS, seen]) / (_USUAL_EXCESS + seen)
        evidence = log_evidence_against(np.array([before, after]), shares, concentration=10)
        if before * seen > after * _USUAL_EXCESS and evidence >= -log(alpha):
            readers = (registration.metrics[at].key for at in value.readers)
            yield warning(
                "event_times",
                True,
                f"{before:,} units have {name!r} timed in the day before their exposure, and only "
                f"{after:,} in the day after. If its times or the exposures' lack their time zone, "
                "or have a date alone, the windows miss those outcomes and hide any effect. "
                "Wrongly timed exposures can be sent again. Wrongly timed values stay, even if "
                "they are sent again, so they need a new experiment.",
            ).doubting(readers, registration.variants[1:], (*SLIGHTED, "safe"))
