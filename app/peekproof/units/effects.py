"""What the ledger hands to the analysis. Field order is part of the stored format."""

from enum import StrEnum
from typing import Any, Final, NewType

from msgspec import Struct, field

from peekproof.units.records import Passed, Pauses

MetricCounter = NewType("MetricCounter", str)


class Count(StrEnum):
    """What is counted by variant, for the health checks. The values are stored."""

    EXPOSED = "exposed"
    PAIRS = "pairs"
    DURATION_PASSED = "ripe"
    SETTLED = "settled"
    WAIT_LIFTED = "lifted"
    VARIANT_CONFLICTS = "variant_conflicts"
    VALUE_CONFLICTS = "value_conflicts"
    WINDOWED_VALUES = "values"
    LATE_VALUES = "late"
    LATE_UNITS = "late_units"
    MOVED_AFTER_STOP = "moved"
    UPGRADED = "upgraded"
    RETRACTED = "retracted"
    LINKED = "linked"
    DOUBTED = "doubted"
    APART = "apart"

    # This is counted for each counter that a merge lowers.
    TAKEN_BACK = "taken back"

    # These are counted for each named value, by its position.
    HEARD = "heard"
    CONTRADICTED = "contradicted"
    EARLY_IN = "early in"
    EARLY_OUT = "early out"
    ECHOED = "echoed"

    # These are counted for each metric.
    REPORTED = "reported"
    ZEROS = "zeros"
    NO_COVARIATE = "no covariate"
    COVARIATES_IN = "covariates in"
    COVARIATES_OUT = "covariates out"
    RISES = "rises"
    FALLS = "falls"
    LIKE_FIRST = "like first"

    def of(self, metric: int | str) -> MetricCounter:
        return MetricCounter(f"{self} {metric}")


Counter = Count | MetricCounter


class Beat:
    """A windowed value as one number: its variant, plus whichever of these apply."""

    REPEAT: Final = 20
    ZERO: Final = 40
    BLANK: Final = 60
    """A 0 that came with the exposure."""
    AGE: Final = 80
    """A unit's first value has a second beat, in which the hour is its age: -1 if that is 0."""
    VALUE: Final = 100
    """Times its position."""
    HOUR: Final = 256 * VALUE
    """Times its hour."""


class OutcomeLists(Struct, array_like=True, omit_defaults=True):
    """The columns of `Outcomes`, as lists that can grow. Tables are flattened row by row."""

    step: list[int] = field(default_factory=list)
    variant: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    segments: list[int] = field(default_factory=list)
    time: list[int] = field(default_factory=list)
    sign: list[int] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    """The length of each row, where rows are tallies."""


class Effects(Struct, array_like=True, omit_defaults=True):
    """What one command means for the analysis. A step is an event, a closing or a tick."""

    at: int
    steps: int = 0
    marks: dict[str, list[int]] = {}
    """For each `Counter`, `step × variants + variant` each time that it rose."""
    rows: dict[int, OutcomeLists] = {}
    """For each metric, the units whose values became final."""
    totals: dict[str, dict[str, Any]] | None = None
    exposures: OutcomeLists = field(default_factory=OutcomeLists)
    """The units that joined a cohort, or left one. They have no `values`."""
    changes: dict[int, OutcomeLists] = {}
    """For each windowed metric, the values so far that joined a cohort's sums, or left them."""
    horizons: dict[int, int] = {}
    """For each windowed metric whose horizon moved, where it now is."""
    pauses: Pauses | None = None
    """All that there have been, if what is served has changed."""
    passed: dict[int, Passed] = {}
    unclaimed: int = 0
    """With horizons: the head's `passed`, and the ids that have had values but no exposure."""
    beats: list[int] = []
    """A `Beat` for each deciding value within its unit's windows, and for each 0."""
