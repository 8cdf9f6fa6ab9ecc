"""All that a monitor remembers. Its size does not grow with the units."""

from math import inf

import msgspec
from msgspec import Struct, field

from peekproof.errors import ConflictError
from peekproof.looks.results import ResultVerdict
from peekproof.units.records import NEVER, Pauses

STATE_VERSION = 2

_LONG_AGO = -NEVER

Sample = list[float]
"""A sample's shift for each column, then its sums."""

Range = tuple[float, float]


class Bounds(Struct, array_like=True, frozen=True):
    difference: Range
    lift: Range | None
    lift_side: Range = (-inf, inf)
    """Where a verdict has placed the lift, even while the lift has no interval."""


class LatestLook(Struct, array_like=True, frozen=True):
    """The latest look that had enough data. The interval on show is always a look's."""

    samples: list[Sample]
    critical: Range
    """The z of the lower bound and of the upper."""
    z: float
    boundary: float
    held: bool = False
    """Whether `min_duration` kept it from declaring anything but harm."""


class Ruling(Struct, array_like=True, frozen=True):
    verdict: ResultVerdict
    units: int
    at: int
    control: float
    difference: float
    bounds: Bounds
    p_value: float
    adjusted: float | None
    span: float | None = None
    se: float | None = None


class Waypoint(Struct, array_like=True, frozen=True):
    """A comparison's samples at some moment since its decision."""

    units: float
    """The metric's, over all variants."""
    samples: list[Sample]


class Standing(Struct, array_like=True):
    """Where one comparison stands."""

    seen: float = 0.0
    """Its units at its latest look."""
    fraction: float = 0.0
    since: float = 0.0
    """The fraction at its first look that had enough data."""
    least_se: float = inf
    evidence: Range = (-inf, -inf)
    """The most seen so far for a gain, and for a loss."""
    latest: LatestLook | None = None
    kept: Bounds | None = None
    """What its decisions and its final look established."""
    ruling: Ruling | None = None
    cleared: bool = False
    """Whether a look has ruled out a loss as large as the gain that matters."""
    waypoints: tuple[Waypoint, ...] = ()


class Schedule(Struct, array_like=True):
    """The looks at one treatment on one metric, which its segments share."""

    taken: tuple[float, ...] = ()
    watched: float = 0.0
    silent: bool = False
    """Whether the latest figures lacked a `Contrast.unheard` or `unsent` value."""


class StoredCohorts(Struct, array_like=True):
    """A `CohortTable`, whose arrays are kept as their bytes, and the looks at it."""

    width: int
    untimed: bool
    """Whether a time of 0 stands for none."""
    starts: bytes = b""
    ends: bytes = b""
    sums: bytes = b""
    shift: bytes = b""
    latest: bytes = b""
    next_look: int = 0
    """With no window: the units at the next look."""
    horizon: int = _LONG_AGO
    looked: int = _LONG_AGO
    """With a window: the time of the latest look."""
    stale: bool = True
    """Whether the figures may have changed since `latest`."""
    sketch: bytes = b""


class CapState(Struct, array_like=True):
    value: float | None = None
    """None until it is fixed."""
    capped: int = 0
    waiting: bytes = b""
    floor: float = 0.0
    """From here on, with a window. Only values above the floor wait."""
    changes: int = 0
    keys: bytes = b""
    counts: bytes = b""
    last: int = _LONG_AGO
    """The latest exposure."""
    horizon: int = _LONG_AGO
    since: int = _LONG_AGO
    """The time from which there are looks."""
    valued: int = 0
    """The units whose value is not 0, with a window or without."""


class AlarmWait(Struct, array_like=True, frozen=True):
    """Harm that a burst of values proved. It sounds if it still stands at this time or size."""

    until: int
    units: float
    proof: float


class Collapse(Struct, array_like=True):
    """What `collapses` had at its latest look."""

    counts: list[float] = []
    """Empty before the first look, and after a pause."""
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    lasts: bool = False


class AlarmState(Struct, array_like=True):
    samples: list[list[Sample]] = []
    since: dict[int, int] = {}
    """For each treatment whose alarm is sounding."""
    peaks: dict[int, float] = {}
    """For each treatment, the highest z at which harm has been proven."""
    sketch: bytes = b""
    values: int = 0
    recent: list[list[float]] = []
    """For each of the latest values: its variant, and the units exposed by then."""
    waits: dict[int, AlarmWait] = {}
    places: float = 0.0
    """The sum, over the `values`, of the units exposed by then."""
    collapses: dict[int, Collapse] = {}


class MetricState(Struct, array_like=True):
    """The outer lists hold all units first, then each segment level."""

    samples: list[list[Sample]]
    standings: list[list[Standing]]
    schedules: list[Schedule]
    cohorts: StoredCohorts | None = None
    """In place of `samples`, once units have times."""


class MonitorState(Struct):
    version: int
    metrics: list[MetricState]
    next_checkpoint: int = 1
    alarms: dict[int, AlarmState] = {}
    pauses: Pauses = {}
    caps: dict[int, CapState] = {}


class _Versioned(Struct):
    version: int


def load(data: bytes) -> MonitorState:
    if msgspec.msgpack.decode(data, type=_Versioned).version > STATE_VERSION:
        raise ConflictError("A newer release of Peekproof wrote this experiment: upgrade this one.")
    return msgspec.msgpack.decode(data, type=MonitorState)
