"""How a rule cuts time: cohorts by the time of exposure, and stages by the time since."""

from msgspec import Struct

from peekproof.design.metric import Metric
from peekproof.timing import DAY, HOUR, SECOND, WEEK

# Each divides the next, so cohorts can be merged.
_WIDTHS = (SECOND, 10 * SECOND, 60 * SECOND, 600 * SECOND, HOUR, 6 * HOUR, DAY, WEEK)


class Calendar(Struct, frozen=True, kw_only=True):
    """Frozen in a rule, so a default here never changes."""

    stages: tuple[float, ...] = (1 / 28, 1 / 7, 3 / 7, 5 / 7, 6 / 7)
    """The shares of a window at which a stage ends, but for the last."""
    period: int = 6 * HOUR
    """The week is balanced in parts of this length, and no cohort starts out wider."""
    most_cohorts: int = 384
    """Past this many, neighbours are merged."""
    pooled_units: int = 100
    """Thin cohorts are compared together until they hold this many."""
    least_information: float = 0.8
    """As the rule's own, allowing for what balancing the week costs."""
    unlike_timing_alpha: float = 1e-4
    """The level at which the variants' timing differs, so that only closed windows are used."""
    known_share: float = 0.6
    """An exposure is in the span once this share of its outcome's variance is known."""
    strays: float = 0.025
    """The share of the exposures, at each end, that cannot stretch the span."""
    longest_pause: int = 3 * DAY
    """A longer time with no exposure counts as this much of the span."""

    def width(self, metric: Metric) -> int:
        """The first width of its cohorts."""
        widest = min(max(metric.window_end // 4, min(metric.window_end, HOUR)), self.period)
        return max(width for width in _WIDTHS if width <= max(widest, SECOND))

    def ages(self, metric: Metric) -> tuple[int, ...]:
        """When each stage ends, after the exposure. The first takes in any delay."""
        width, window = self.width(metric), metric.window_micros or 0
        ages = {max(round(share * window / width), 1) * width for share in self.stages}
        ends = (*sorted(age for age in ages if age < window), window)
        return tuple(metric.delay_micros + age for age in ends)


def wider(width: int) -> int:
    return next((each for each in _WIDTHS if each > width), 4 * width)
