"""What the ledger reads and keeps. Field order is part of the stored format."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct, field

State = Literal["running", "stopped", "archived"]

UNEXPOSED = -1
NEVER = 2**62
EVENT_IDS = 2**56
"""A unit tells its events apart by their ids' remainders by this."""

Pauses = dict[int, list[tuple[int, int]]]
"""For each treatment, the start and end of each time that its comparison has been paused."""


class Fate(IntEnum):
    """What became of an event. Of several fates, the greatest is the one reported."""

    AFTER_STOP = 0
    DUPLICATE = 1
    ACCEPTED = 2
    CONFLICT = 3
    REJECTED = 4


class Entry(Struct, array_like=True, omit_defaults=True, gc=False):
    """A valid event without its unit. Names have become positions."""

    variant: int
    values: dict[int, float]
    time: int | None = None
    id: int | None = None
    segments: list[int] | None = None


class Unit(Struct, array_like=True, omit_defaults=True, gc=False):
    number: int
    variant: int
    finals: Mapping[int, float]
    """Covariates and values with no window; in a paired design, those of every variant. It is
    replaced, never changed, because it may be an entry's own."""
    segments: list[int] | None = None
    variant_conflict: bool = False
    value_conflict: bool = False
    seen_under: int = 0
    """Paired designs: a bit for each variant that has exposed it."""
    exposed_at: int = 0
    """0 if its exposure had no time."""
    arrived_at: int = 0
    """When its exposure reached the service; until then, when its last value did."""
    turn: int = 0
    """Where units close one by one: its place in the order of exposures."""
    closed: int = 0
    """And how many of the experiment's windows have closed for it."""
    timed: dict[int, tuple[int, int, float]] | None = None
    """Windowed values as (position, time, amount), under a key that a retry repeats."""
    had_late: bool | int = 0
    """A bit for each value of which one came late; earlier releases had one for all."""
    covariate_times: dict[int, int] | None = None
    had_late_covariate: bool = False
    stored_apart: int = 0
    """How many of its windowed values a database keeps outside its row."""
    totals: dict[int, list[float]] | None = None
    """For such a unit, what those values come to for each metric, where that is known."""
    contradicted: tuple[int, ...] = ()
    """The values of which it was sent two."""
    linked: bool = False
    """Whether it stands for a person who has several ids."""
    merged: bool = False
    """Whether another of its person's units stands for it."""
    apart: bool = False
    """Whether it would have been merged, had it not been analysed."""
    doubted: bool = False
    """Whether it has been counted as a second exposure that signing in revealed."""
    history: dict[int, tuple[int, float]] | None = None
    """For each value, how many positive ones its history has, and the sum of all."""
    history_closed_after: int | None = None
    """Once some has come too late: how many of `timed` had come before."""
    exposed_with: list[int] | None = None
    """The segments of its first exposure, where a metric has some as covariates."""
    passed: int = 0
    """Two bits for each value: whether it counts among `Passed.units`, and `Passed.earlier`."""
    nearby: int = 0
    """Two bits for each value: whether it counts on each side of `Head.nearby`."""
    valued: tuple[int, ...] = ()
    """The deciding values that it has had within its windows."""
    early: tuple[str, ...] = ()
    """Those that it had in the hour or the day before its exposure, as their counters name them."""
    history_whole: bool = False
    """Whether all that came too late would have added nothing to its history."""


MergeKind = Literal["linked", "merged", "restored", "apart", "conflict"]


class Merge(Struct, omit_defaults=True):
    """A change that a link made to a unit, `after` so many of its command's events."""

    after: int
    unit: int
    kind: MergeKind
    doubted: int = UNEXPOSED
    """The variant against which the health check counts it, if it does."""


class Passed(Struct, frozen=True, omit_defaults=True):
    """What a windowed value has been under units' other ids."""

    units: int = 0
    total: float = 0.0
    """The units that have had it so within a window, and the sum of its sizes."""
    earlier: int = 0
    """The units that had it so in as long a time before their exposure."""
    shared: bool = False
    """Whether any was a shared outcome, of which an experiment sees only its own people's."""
    since: int = 0
    """The time of the oldest value that `earlier` counts. The feed may reach no further back."""

    def __add__(self, more: "Passed") -> "Passed":
        sums = self.units + more.units, self.total + more.total, self.earlier + more.earlier
        since = min(self.since or more.since, more.since or self.since)
        return Passed(*sums, self.shared or more.shared, since)


class Served(Struct, array_like=True, frozen=True):
    """What units are served from some time on: by default, the split."""

    since: int = 0
    variant: int | None = None
    withdrawn: tuple[int, ...] = ()

    def in_place_of(self, variant: int) -> int:
        if self.variant is not None:
            return self.variant
        return 0 if variant in self.withdrawn else variant

    def named(self, variants: list[str]) -> tuple[str | None, list[str]]:
        everyone = None if self.variant is None else variants[self.variant]
        return everyone, [variants[position] for position in self.withdrawn]


class Head(Struct, omit_defaults=True):
    """The ledger's own state, apart from its units."""

    registered_at: int
    state: State = "running"
    share: float = 1.0
    served: list[Served] = []
    """Each change, in order."""
    shipped: int | None = None
    overridden: set[bytes] = set()
    """The keys of the units that are served a variant by name."""
    heeded: dict[int, int] = {}
    """For each treatment, when the latest alarm that withdrew it began."""
    lost_exposures: int = 0
    missing_attributes: int = 0
    crashes: int = 0
    """Processes that assigned, and ended without storing all or saying what was left."""
    crashed_after: int = 0
    """When the latest of them was last heard from."""
    units: int = 0
    turns: int = 0
    """The latest `Unit.turn`."""
    started_at: int | None = None
    """The time from which `min_duration` runs."""
    first_event_at: int | None = None
    """When the first exposure reached the service."""
    last_event_at: int | None = None
    duration_passed: bool = field(default=False, name="ripe")
    waiting: int = 0
    """The units that have values, and no exposure yet."""
    outside: int = 0
    """The exposed units' values that lie in no window."""
    predating: int = 0
    """The events that are timed before the registration, history aside."""
    rejected: int = 0
    last_rejection: str = ""
    capped: dict[int, int] = {}
    totals: dict[str, dict[str, Any]] = {}
    """By metric and variant, the counts in a warehouse's latest post."""
    logged_at: int = 0
    """The time of the latest log entry."""
    first_exposures: int = 0
    """How many have set `started_at`."""
    last_exposed_at: int = 0
    late_covariates: int = 0
    late_history: int = 0
    horizons: dict[int, int] = {}
    """For each windowed metric, the time up to which looks have been taken."""
    advanced_at: int = 0
    """When a horizon last moved."""
    latest_values: dict[int, tuple[int, int]] = {}
    """For each windowed value, the latest time that it has had, and when that one arrived."""
    values_heard: dict[int, int] = {}
    sightings: list[tuple[int, dict[int, int]]] = []
    """The horizons that wait out their `grace`, each after the time at which it was seen."""
    sighted_at: int = 0
    upgraded: bool = False
    """Whether an experiment from an earlier release has been given today's mends."""
    followed_after: int | None = None
    """For such an experiment, the last `turn` that came before it had an alarm."""
    heard: list[int] = []
    """The windowed values that have come at least once."""
    near_misses: dict[str, str] = {}
    """For a value's name, the first like it that came and that no metric reads."""
    earlier_totals: list[dict[str, dict[str, Any]]] = []
    """`totals` before each of the latest posts."""
    depths: dict[int, dict[int, dict[int, int]]] = {}
    """For each funnel and variant, how many units have taken just so many steps."""
    tallied: dict[int, int] = {}
    """For each windowed quantile, how many times a unit's values have changed."""
    passed: dict[int, Passed] = {}
    """By the values' positions."""
    expired: int = 0
    """The units whose exposure never came."""
    nearby: dict[int, list[int]] = {}
    """For each windowed value, the units that had it in the day before their exposure, and in the
    day after."""
    variants_reached: dict[int, list[int]] = {}
    """For each windowed value, the latest time that it has had in each variant."""
    uneven_sightings: list[tuple[int, dict[int, int]]] = []
    """As `sightings`, of horizons that only some variants had reached."""
    strides: dict[int, int] = {}
    """For each windowed metric, the furthest that its horizon has moved at once."""

    @property
    def serves(self) -> Served:
        return self.served[-1] if self.served else Served()
