"""What the checks remember: running counts, with a value a variant."""

import numpy as np
from msgspec import Struct, field

from peekproof.health import lag, onset
from peekproof.health.lateness import Lateness
from peekproof.health.lumps import Lumps
from peekproof.health.periods import Periods
from peekproof.health.pulses import Pulses
from peekproof.stats.arrays import Ints

Marks = dict[str, Ints]
"""For each `Counter`, `step × variants + variant` each time that it rose."""
Tally = dict[str, list[int]]

NO_STEPS = np.zeros(0, np.int64)


class HealthState(Struct):
    tally: Tally = {}
    split_failed: bool = False
    ends: dict[str, list[float]] = {}
    """The first and the latest value of each metric in each variant."""
    trails: dict[int, list[lag.Arrivals]] = {}
    lumps: dict[str, Lumps] = {}
    """By the counter of their stream."""
    periods: Periods = field(default_factory=Periods)
    complete: bool = False
    """Whether a `settle` or a `stop` has said that nothing is on its way."""
    notes: list[onset.Note] = []
    pulses: Pulses = field(default_factory=Pulses)
    lateness: Lateness = field(default_factory=Lateness)
    quiet: list[tuple[str, int]] = []
    """`Health.quiet` when a horizon last moved, which is the same for any batching."""
