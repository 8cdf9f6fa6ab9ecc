"""Chooses a unit's variant from memory and a plain read. Only its exposure is a write."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from peekproof.design.reach import as_level
from peekproof.errors import ConflictError, UnavailableError
from peekproof.service import metrics
from peekproof.service.rounds import Rounds
from peekproof.serving.board import Flag
from peekproof.serving.buckets import bucket, variant_at
from peekproof.serving.enrolments import Enrolments
from peekproof.serving.exposures import Exposures, Unstored
from peekproof.store.database import Database
from peekproof.timing import from_micros, wall_clock
from peekproof.units.event import Event, Identifier
from peekproof.units.intake import unit_key

_MILLISECOND = 1000

Reason = Literal[
    "enrolled",
    "served",
    "override",
    "outside_audience",
    "outside_layer",
    "outside_traffic",
    "stopped",
]


class AssignmentRequest(Struct, forbid_unknown_fields=True):
    """A unit that is about to see the experiment. Its first exposure takes the `segments`.

    The `attributes` are matched against the audience, and never stored.
    """

    unit: Identifier
    segments: dict[str, str | None] = {}
    attributes: dict[str, Any] = {}


class Assignment(Struct, omit_defaults=True):
    """`variant` is what to show: null for a unit that is not enrolled, and `reason` says why.

    `withdrawn` is the unit's own variant, if the control is served in its place. `exposure` is
    there only if that is not stored: `pending` will be tried again, and `lost` will not.
    """

    variant: str | None
    reason: Reason
    withdrawn: str | None = None
    exposure: Unstored | None = None
    warnings: list[str] = []


class Assigner:
    def __init__(self, database: Database, exposures: Exposures, seconds: float) -> None:
        """It waits `seconds` at most, to learn whether a unit is enrolled and to store it."""
        self._exposures, self._seconds = exposures, seconds
        self._enrolments = Rounds("enrolments", Enrolments(database).find)

    async def assign(self, flag: Flag, request: AssignmentRequest) -> Assignment:
        """An exposed unit keeps its variant, whoever assigned it, unless another is served."""
        with self._exposures.right_of_way.take():
            return await self._assign(flag, request)

    async def _assign(self, flag: Flag, request: AssignmentRequest) -> Assignment:
        experiment, key, began = flag.experiment, unit_key(request.unit), time.monotonic()
        check_assignable(flag)
        (enrolled,) = await self._enrolled([flag], request.unit, key)
        assignment = _choose(flag, request, enrolled)
        if assignment.warnings:
            self._exposures.note_missing_attribute(experiment)
        variant = assignment.variant if assignment.reason == "enrolled" else assignment.withdrawn
        if variant is None or not _keeps_units(flag):
            return assignment
        if enrolled is not None and self._exposures.waiting_variant(experiment, key) is None:
            return assignment
        # SDKs cut times to milliseconds, and an outcome must not seem to precede its exposure.
        now = wall_clock() // _MILLISECOND * _MILLISECOND
        exposure = Event(request.unit, variant, time=from_micros(now), segments=request.segments)
        if request.segments:
            assignment.warnings = experiment.intake.read([exposure], now).warnings
            # Whatever else was sent would take memory for as long as the exposure waits.
            exposure.segments = {
                name: level
                for name, levels in experiment.layout.levels.items()
                if (level := request.segments.get(name)) in levels
            }
        assignment.exposure = await self._exposures.store(
            experiment, key, exposure, began, self._seconds
        )
        return assignment

    async def foretell(self, flags: Sequence[Flag], request: AssignmentRequest) -> list[Assignment]:
        """What `assign` would give in each experiment. It records nothing."""
        with self._exposures.right_of_way.take():
            enrolled = await self._enrolled(flags, request.unit, unit_key(request.unit))
        return [_choose(flag, request, own) for flag, own in zip(flags, enrolled, strict=True)]

    async def close(self) -> None:
        await self._enrolments.close()

    async def _enrolled(
        self, flags: Sequence[Flag], unit: str | int, key: bytes
    ) -> list[int | None]:
        asked = [f.experiment for f in flags if _keeps_units(f) and not _forced(f, unit)]
        # Before the read, because an exposure may leave the queue in the middle of it.
        known = {(e.id, key): self._exposures.waiting_variant(e, key) for e in asked}
        if None in known.values():
            try:
                found = await self._enrolments.ask((asked, key), self._seconds)
                known = {place: found.get(place, waiting) for place, waiting in known.items()}
            except UnavailableError:
                metrics.unread_assignments.inc()
        return [known.get((flag.experiment.id, key)) for flag in flags]


def check_assignable(flag: Flag) -> None:
    if flag.experiment.layout.paired:
        raise ConflictError(
            "A paired design scores every unit under every variant: none is chosen."
        )


def _keeps_units(flag: Flag) -> bool:
    """With totals the warehouse holds the exposures, and the service knows no unit."""
    return flag.experiment.registration.source == "events" and flag.state != "archived"


def _forced(flag: Flag, unit: str | int) -> Assignment | None:
    if (name := flag.overrides.get(str(unit))) is not None:
        return Assignment(name, "override")
    if flag.served.variant is not None:
        return Assignment(flag.experiment.registration.variants[flag.served.variant], "served")
    return None


def _choose(flag: Flag, request: AssignmentRequest, variant: int | None) -> Assignment:
    registration = flag.experiment.registration
    if forced := _forced(flag, request.unit):
        return forced
    if variant is None:
        if flag.state != "running":
            return Assignment(None, "stopped")
        if outside := _outside_audience(registration.audience, request.attributes):
            return outside
        layer = registration.layer
        if layer and not layer.range[0] <= bucket(layer.seed, request.unit) < layer.range[1]:
            return Assignment(None, "outside_layer")
        variant = variant_at(registration, flag.share, bucket(registration.key, request.unit))
        if variant is None:
            return Assignment(None, "outside_traffic")
    if variant in flag.served.withdrawn:
        return Assignment(registration.variants[0], "served", registration.variants[variant])
    return Assignment(registration.variants[variant], "enrolled")


def _outside_audience(
    audience: Mapping[str, list[str]], attributes: Mapping[str, Any]
) -> Assignment | None:
    if missing := [name for name in audience if attributes.get(name) is None]:
        warnings = [f"The audience needs the attribute {name!r}." for name in missing]
        return Assignment(None, "outside_audience", warnings=warnings)
    for name, levels in audience.items():
        own = attributes[name] if isinstance(attributes[name], list) else [attributes[name]]
        if not any(as_level(each) in levels for each in own):
            return Assignment(None, "outside_audience")
    return None
