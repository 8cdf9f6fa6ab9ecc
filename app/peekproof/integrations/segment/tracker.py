"""Turns Segment's track calls into exposures and outcomes."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import chain
from math import isfinite
from typing import Any

from peekproof.engine.experiment import Addressed, Experiment
from peekproof.integrations.attributes import as_name, segments_among
from peekproof.integrations.segment.messages import Flawed, Message, Messages
from peekproof.service.fan_out import FanOut
from peekproof.service.subscriptions import Subscriptions
from peekproof.timing import DAY, SECOND, from_micros, to_micros
from peekproof.units.event import Event
from peekproof.units.intake import event_id, unit_key
from peekproof.units.shared import SharedOutcome

EXPOSURE = "Experiment Viewed"

# GrowthBook's examples write Segment's names in camel case.
_EXPERIMENT = ("experiment_id", "experimentId", "experiment_name", "experimentName")
_VARIANT_NAME = ("variation_name", "variationName")
_VARIANT_ID = ("variation_id", "variationId")

# The gaps between `sentAt` and our clock that the network or a retry can explain: some libraries
# send a batch again with its first `sentAt`. To correct for those would reorder a unit's events.
_MOST_EARLY = 60 * SECOND
_MOST_LATE = DAY

logger = logging.getLogger("peekproof")

_NO_PROPERTIES: dict[str, Any] = {}


class _UnusableError(Exception):
    pass


def share_out(
    request: FanOut, subscriptions: Subscriptions, messages: Messages, now: int
) -> Iterator[Addressed]:
    """Yields the exposures and the rejections, and gives the outcomes to the `request`."""
    batch_skew = _skew(messages.sent_at, now)
    for index, message in enumerate(messages.batch):
        if message.type != "track":
            continue
        viewed = _viewed(subscriptions, message) if message.event == EXPOSURE else None
        source = message.event, None
        subscribers = subscriptions.subscribers(source) if source in subscriptions.fed else None
        if not viewed and (message.event == EXPOSURE or not subscribers):
            _report_unread(request, index, message)
            if not subscribers:
                continue
        skew = _skew(message.sent_at, now) if message.sent_at else batch_skew
        try:
            event = _event(message, now, skew)
            if viewed:
                _expose(event, viewed, message.properties or _NO_PROPERTIES)
        except _UnusableError as error:
            reason = f"Segment event {message.event!r}: {error}"
            told = [viewed] if viewed else list(chain(*subscribers.kinds if subscribers else ()))
            yield from ((experiment, index, reason) for experiment in told)
            if not told:
                request.reject(index, reason)
            continue
        if viewed:
            yield viewed, index, event
        if subscribers:
            person = unit_key(event.unit)
            id = None if event.id is None else event_id(person, event.id)
            outcome = SharedOutcome(_amounts(subscriptions, message), event.time, id, message.event)
            request.share(index, person, outcome, subscribers, message.anonymous_id)


def _viewed(subscriptions: Subscriptions, message: Message) -> Experiment | None:
    for key in _given(message.properties or _NO_PROPERTIES, _EXPERIMENT):
        if key in subscriptions.by_key:
            return subscriptions.by_key[key]
    return None


def _amounts(subscriptions: Subscriptions, message: Message) -> dict[str, float | bool | None]:
    """An experiment rejects the message if a property that it reads is not among them."""
    amounts: dict[str, float | bool | None] = {}
    for name in subscriptions.properties[message.event or ""]:
        with suppress(_UnusableError):
            if isfinite(amount := _number(message.properties or _NO_PROPERTIES, name)):
                amounts[name] = amount
    return amounts


def names_in(messages: Messages) -> Iterator[str | None]:
    """The track events, and the keys of the experiments that were viewed."""
    for message in messages.batch:
        yield message.event
        if message.event == EXPOSURE and message.properties:
            yield from _given(message.properties, _EXPERIMENT)


def _report_unread(request: FanOut, index: int, message: Message) -> None:
    if isinstance(message, Flawed):
        request.reject(index, message.flaw)
    elif message.event == EXPOSURE:
        # Libraries show no reply, and no experiment's health can show this.
        logger.warning("An exposure from Segment named no experiment that takes events")
        key = next(_given(message.properties or _NO_PROPERTIES, _EXPERIMENT), None)
        request.reject(
            index,
            f"No experiment that takes Segment's events is registered as {key!r:.110}."
            if key
            else f"{EXPOSURE!r} needs the experiment's key as the property `experiment_id`.",
        )
    elif message.event:
        request.warn(f"No metric tracks the event {message.event!r:.110}, so it was not stored.")
    else:
        request.reject(index, "A track call needs an `event`.")


def _given(properties: dict[str, Any], names: tuple[str, ...]) -> Iterator[str]:
    return (as_name(properties[name]) for name in names if properties.get(name) is not None)


def _event(message: Message, now: int, skew: int) -> Event:
    if isinstance(message, Flawed):
        raise _UnusableError(message.flaw)
    unit = message.anonymous_id if message.user_id in (None, "") else message.user_id
    if unit is None or unit == "":
        raise _UnusableError("It needs a `userId` or an `anonymousId`.")
    return Event(
        unit,
        time=_time(message, now, skew),
        id=None if message.message_id == "" else message.message_id,
    )


def _expose(event: Event, experiment: Experiment, properties: dict[str, Any]) -> None:
    layout = experiment.layout
    event.variant = _variant(experiment.registration.variants, properties)
    if layout.levels:
        event.segments = segments_among(layout, properties)
    for name, value in layout.named.items():
        if not value.readers and properties.get(name) is not None:
            event.values = {**(event.values or {}), name: _number(properties, name)}


def _variant(variants: list[str], properties: dict[str, Any]) -> str:
    for name in _given(properties, _VARIANT_NAME):
        return name
    for variant in _given(properties, _VARIANT_ID):
        # GrowthBook's ids are positions, unless they were given names.
        positions = {str(position): name for position, name in enumerate(variants)}
        return variant if any(map(str.isdigit, variants)) else positions.get(variant, variant)
    raise _UnusableError("It needs the property `variation_name`.")


def _number(properties: dict[str, Any], name: str) -> float:
    """Prices often come as text, such as "12.50"."""
    try:
        return float(properties[name])
    except (KeyError, TypeError, ValueError, OverflowError):
        raise _UnusableError(f"Its property {name!r} must be a number.") from None


def _skew(sent_at: datetime | None, now: int) -> int:
    skew = now - to_micros(sent_at) if sent_at else 0
    return 0 if -_MOST_EARLY < skew < _MOST_LATE else skew


def _time(message: Message, now: int, skew: int) -> datetime:
    stated = message.timestamp or message.original_timestamp
    if stated is None:
        return from_micros(now)
    # A message with `receivedAt` has been through Segment, which has corrected it already.
    if not skew or message.received_at:
        return stated
    try:
        return from_micros(to_micros(stated) + skew)
    except OverflowError:
        raise _UnusableError("Its `timestamp` and `sentAt` cannot both be right.") from None
