"""Checks events against a registration, and takes the identifiers out of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.errors import Fault
from peekproof.timing import DAY, EARLIEST, LATEST, is_plausible, to_micros
from peekproof.units.event import Event
from peekproof.units.layout import Layout, Value
from peekproof.units.ledger import Ledger
from peekproof.units.records import UNEXPOSED, Entry, Fate

MAX_WARNINGS = 20

_UNSET = "Its `time` is in the year {}: it may be unset."
_FUTURE = "Its `time` is over a day in the future: check the clock."
_UNTIMED = "This experiment has a window, so the event needs a `time`."
_NO_ID = (
    "A value that adds up needs an `id` (an order number, say), "
    "so that a retry is not counted twice."
)

# Copying a hasher is quicker than setting one up.
_UNIT_HASHER = blake2b(digest_size=16)


def unit_key(unit: str | int) -> bytes:
    """The only form in which an identifier is stored."""
    hasher = _UNIT_HASHER.copy()
    hasher.update(f"{unit}".encode())
    return hasher.digest()


def event_id(key: bytes, id: str | int) -> int:
    """The only form in which an event's id is stored."""
    return int.from_bytes(blake2b(str(id).encode(), digest_size=8, salt=key).digest()) >> 1


@dataclass(slots=True)
class Batch:
    """The valid events as parallel `keys` and `entries`, and a fault for each invalid one."""

    keys: list[bytes] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    near_misses: dict[str, str] = field(default_factory=dict)
    """For a value's name, one like it that no metric reads."""

    def record(self, ledger: Ledger) -> list[Fate]:
        if self.faults:
            ledger.reject(len(self.faults), self.faults[-1]["detail"])
        if self.near_misses:
            ledger.note_near_misses(self.near_misses)
        return ledger.record(self.keys, self.entries)

    def part(self, start: int, end: int) -> "Batch":
        """Some of the valid events. The first part has the faults."""
        keys, entries, faults = self.keys[start:end], self.entries[start:end], self.faults
        return replace(self, keys=keys, entries=entries, faults=[] if start else faults)

    def warn(self, warning: str) -> bool:
        """Returns whether it was added."""
        if fresh := len(self.warnings) < MAX_WARNINGS and warning not in self.warnings:
            self.warnings.append(warning)
        return fresh


class _RejectedError(Exception):
    pass


class Intake:
    def __init__(self, registration: Registration, rule: Rule | None = None) -> None:
        self.layout = Layout(registration, rule)
        self._names = tuple(self.layout.named)
        self._windowed = {value.position for value in self.layout.values if value.windows}
        self._adding_up = {value.position for value in self.layout.values if value.adds_up}
        self._places: dict[tuple[str, str | None], tuple[int, int]] = {
            (name, level): (segment, position)
            for segment, (name, levels) in enumerate(self.layout.levels.items())
            for level, position in levels.items()
        }

    def read(self, events: Iterable[Event | str], now: int) -> Batch:
        """A string in `events` stands for one that could not be parsed, and says why."""
        batch, variants, named = Batch(), self.layout.variants, self.layout.named
        keys, entries, windowed = batch.keys, batch.entries, self._windowed
        adding_up, latest = self._adding_up, now + DAY if windowed else LATEST - 1
        # The usual event is read with few calls: each would add a tenth to its cost.
        for event in events:
            try:
                if isinstance(event, str):
                    raise _RejectedError(event)
                variant = variants.get(event.variant)  # type: ignore[arg-type]
                if variant is None:
                    variant = self._other_variant(event)
                values = {}
                for name, amount in event.values.items() if event.values else ():
                    value = named.get(name)
                    if value is None:
                        self._unread(name, batch)
                    elif amount is not None:
                        amount += 0.0
                        if amount != 0.0 and amount != 1.0:
                            _check_amount(name, value, amount)
                        values[value.position] = amount
                key, entry = unit_key(event.unit), Entry(variant, values)
                if event.time:
                    entry.time = time = to_micros(event.time)
                    if not EARLIEST <= time <= latest:
                        unset = _UNSET.format(event.time.year)
                        raise _RejectedError(_FUTURE if is_plausible(event.time) else unset)
                elif windowed and (variant != UNEXPOSED or not windowed.isdisjoint(values)):
                    raise _RejectedError(_UNTIMED)
                if adding_up and not adding_up.isdisjoint(values):
                    if event.id is None:
                        raise _RejectedError(_NO_ID)
                    entry.id = event_id(key, event.id)
                if event.segments:
                    entry.segments = self._levels(event.segments, batch)
                if variant == UNEXPOSED and (self.layout.covariates or entry.segments):
                    self._drop_traits(entry, batch)
            except _RejectedError as error:
                index = len(keys) + len(batch.faults)
                batch.faults.append(Fault(index=index, detail=str(error)))
            else:
                keys.append(key)
                entries.append(entry)
        return batch

    def near_misses(self, unread: Iterable[str]) -> dict[str, str]:
        """For a value's name, the first of those that is like it."""
        found: dict[str, str] = {}
        for name in filter(str.isprintable, islice(unread, MAX_WARNINGS)):
            for meant in alike(name[:100], self._names):
                found.setdefault(meant, name[:100])
        return found

    def _unread(self, name: str, batch: Batch) -> None:
        if batch.warn(f"No metric reads the value {name!r:.110}."):
            batch.near_misses = self.near_misses([name]) | batch.near_misses

    def _other_variant(self, event: Event) -> int:
        """The variant of an event that gives it as a number, or not at all."""
        variants = self.layout.variants
        if event.variant is None:
            if self.layout.paired:
                raise _RejectedError("In a paired design every event needs its `variant`.")
            if not event.values:
                raise _RejectedError("An event needs a `variant`, `values`, or both.")
            return UNEXPOSED
        if str(event.variant) not in variants:
            known = ", ".join(map(repr, variants))
            raise _RejectedError(f"Unknown variant {event.variant!r:.110}: use one of {known}.")
        return variants[str(event.variant)]

    def _levels(self, segments: dict[str, str | None], batch: Batch) -> list[int] | None:
        found = None
        for name, level in segments.items():
            if place := self._places.get((name, level)):
                found = found or [-1] * len(self.layout.levels)
                found[place[0]] = place[1]
            elif name not in self.layout.levels:
                batch.warn(f"No segment {name!r:.110} is registered.")
            elif level is not None:
                batch.warn(f"Segment {name!r} has no level {level!r:.110}.")
        return found

    def _drop_traits(self, entry: Entry, batch: Batch) -> None:
        """From an event with a windowed outcome and no exposure. Only units with an outcome would
        have them, which would bias the adjusted result."""
        if self._windowed.isdisjoint(entry.values):
            return
        outcomes = {at: x for at, x in entry.values.items() if at not in self.layout.covariates}
        if entry.segments or len(outcomes) < len(entry.values):
            batch.warn("Covariates and segments count only when sent with or before the exposure.")
            entry.values, entry.segments = outcomes, None


@lru_cache(maxsize=1024)
def alike(name: str, known: tuple[str, ...]) -> list[str]:
    lowered = {each.lower(): each for each in known}
    return [lowered[each] for each in get_close_matches(name.lower(), lowered, cutoff=0.7)]


def _check_amount(name: str, value: Value, amount: float) -> None:
    """For an amount other than 0 and 1, which suit every value."""
    if not -MAX_MAGNITUDE <= amount <= MAX_MAGNITUDE:
        raise _RejectedError(
            f"{name!r} must be a finite number within ±{MAX_MAGNITUDE:g}, not {amount}."
        )
    if value.zero_or_one and not (value.averaged and 0 < amount < 1):
        raise _RejectedError(f"{name!r} is binary: send 0 or 1, not {amount:g}.")
