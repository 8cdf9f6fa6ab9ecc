"""A registered experiment: all that never changes about it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, Self, cast

from pydantic import PrivateAttr, SerializerFunctionWrapHandler, field_serializer

from peekproof.design.fields import Reply
from peekproof.design.older import Document, read_registration
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.errors import ConflictError, UnavailableError
from peekproof.looks.results import Checkpoint, LedgerEntry
from peekproof.planning.plan import Plan
from peekproof.timing import to_micros
from peekproof.units.event import Event
from peekproof.units.intake import Intake
from peekproof.units.records import State

_TAKES = {
    "events": 'This experiment takes events. Totals need `"source": "totals"`.',
    "totals": "This experiment was registered with `source: totals`: post its totals.",
}


class Registered(Reply):
    key: str
    registration: Registration
    """As it was stored: with every default of that day filled in."""
    registered_at: datetime
    fingerprint: str
    """SHA-256 of the registration in RFC 8785 form."""
    plan: Plan
    state: State = "running"

    def check_takes(self, source: Literal["events", "totals"]) -> None:
        if self.registration.source != source:
            raise ConflictError(_TAKES[self.registration.source])

    _stored: Document | None = PrivateAttr(default=None)

    @classmethod
    def read(cls, document: Document, rule: Rule) -> Self:
        """A stored one. Its `registration` is today's model, but is written as it was stored."""
        stored = document["registration"]
        registration = read_registration(stored, rule.version)
        registered = cls.model_validate(document | {"registration": registration})
        registered._stored = stored
        return registered

    @classmethod
    def of(cls, registered: "Registered", **fields: Any) -> Self:
        """A copy with more fields, whose registration is still written as it was stored."""
        copy = cast(Self, cls.model_construct(**dict(registered) | fields))
        copy._stored = registered._stored
        return copy

    # A return type would take the registration's place in the OpenAPI schema.
    @field_serializer("registration", mode="wrap")
    def _as_stored(self, registration: Registration, write: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return self._stored or write(registration)


class ExperimentHistory(Reply):
    checkpoints: list[Checkpoint]
    """A few hundred at most, for charts."""
    ledger: list[LedgerEntry]

    @classmethod
    def of(cls, entries: Sequence[Checkpoint | LedgerEntry]) -> Self:
        return cls(
            checkpoints=[entry for entry in entries if isinstance(entry, Checkpoint)],
            ledger=[entry for entry in entries if isinstance(entry, LedgerEntry)],
        )


class Experiment:
    def __init__(self, id: int, registered: Registered, rule: Rule) -> None:
        self.id = id
        self.key = registered.key
        self.registered = registered
        self.registered_at = to_micros(registered.registered_at)
        self.registration = registered.registration
        self.rule = rule
        self.intake = Intake(self.registration, rule)
        self.layout = self.intake.layout


class Unreadable:
    """An experiment that a newer release registered. This one must neither read nor change it."""

    def __init__(self, document: Document) -> None:
        self.key: str = document["key"]
        self.names = {self.key, *_texts(document["registration"].get("metrics"))}
        """Whatever its metrics mean, the values and track events that they read are among these."""

    def refusal(self) -> UnavailableError:
        return UnavailableError(
            f"{self.key!r} was registered by a newer release, so this replica did nothing for it: "
            "upgrade Peekproof, and send the request again."
        )


def refuse_any_reader(unreadable: Sequence[Unreadable], names: Iterable[object]) -> None:
    """Ends a request that was taken for the other experiments, if one of these misses a part."""
    sent = set(names if unreadable else ())
    for experiment in unreadable:
        if not experiment.names.isdisjoint(sent):
            raise experiment.refusal()


def _texts(part: object) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, dict | list):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _texts(item)


Addressed = tuple[Experiment, int, Event | str]
"""An event for an experiment, or why it is unusable, with its index in a request."""
