"""What the monitor is given: a run of steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.units.outcomes import NO_OUTCOMES, Outcomes


@dataclass
class Feed:
    outcomes: Sequence[Outcomes]
    """For each metric, the units whose values became final."""
    permitted: Bools
    """At each step, whether a look may be taken."""
    at: Ints
    """Each step's time."""
    early: Bools | bool = False
    """Whether `min_duration` is still to pass, by the measure for data with no times."""
    lifted: bool = False
    """Whether no more units can come, so that the wait for it is over."""
    ending: bool = False
    """Whether this is the one step of a `stop` or a `settle`, which calls for a look."""
    exposures: Outcomes = field(default_factory=lambda: NO_OUTCOMES)
    changes: Mapping[int, Outcomes] = field(default_factory=dict)
    """With `exposures`, what joined and left the windowed metrics' sums."""
    looks: Mapping[int, Ints] = field(default_factory=dict)
    """For each windowed metric whose horizon moved, the steps whose times it passed."""
    late: bool = False
    """Whether some value belongs to a time that looks have passed."""
    bias: Floats | None = None
    """At each step, how far variants that come in lumps may bias a look, in standard errors."""

    def __len__(self) -> int:
        return len(self.at)

    def within(self, start: int, steps: int) -> "Feed":
        part = slice(start, start + steps)
        return Feed(
            [rows.within(start, steps) for rows in self.outcomes],
            self.permitted[part],
            self.at[part],
            np.broadcast_to(self.early, len(self))[part],
            self.lifted,
            self.ending,
            self.exposures.within(start, steps),
            {metric: rows.within(start, steps) for metric, rows in self.changes.items()},
            late=self.late,
            bias=None if self.bias is None else self.bias[part],
        )
