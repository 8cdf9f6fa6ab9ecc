"""Events from one JSON object, a JSON array, or NDJSON."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.units.event import Event

MAX_EVENTS = 100_000
MAX_FIELDS = 2_000_000
MAX_CONTAINERS = 6 * MAX_EVENTS

_DECODER = msgspec.json.Decoder(Event | list[Event])
_LINE_OF_NDJSON = re.compile(rb"\n[ \t]*\{|\A[^\n]*\}[ \t\r]*\n\s*\S")
_TO_THE_MINUTE = re.compile(r"\A[\d-]{10}[Tt ]\d\d:\d\d(?![:\d])")
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
_CURES = {
    ".time`": 'Write `time` as RFC 3339 text, such as "2027-01-31T09:58:00Z" or '
    '"2027-01-31T10:58:00+01:00", not as seconds since 1970 or a date alone.',
    ".values": 'Write `values` as numbers by name, with no quotes on them: {"purchase": 1}.',
}
_SHAPE = (
    f"An event has {', '.join(Event.__struct_fields__)}, as in "
    '{"unit": "u1", "variant": "green", "values": {"purchase": 1}}. Send several as a bare array.'
)


def read_json_events(body: bytes) -> list[Event | str]:
    """Each event in order or, in the place of an invalid one, the reason."""
    # Counting punctuation bounds the memory that parsing can take, before any is taken.
    if _holds_over(MAX_CONTAINERS, b"{[", body) or _holds_over(MAX_FIELDS, b",\n", body):
        raise TooLargeError(
            f"A request may hold {MAX_EVENTS:,} events, with {MAX_FIELDS:,} fields and "
            f"{MAX_CONTAINERS:,} objects between them: split it."
        )
    with suppress(*UNREADABLE):
        match _DECODER.decode_lines(body):
            case [list() as events]:
                return _within_limit(events)
            case [Event(), *_] as events if list not in map(type, events):
                return _within_limit(events)
    # Something is at fault. The standard parser reads NaN, and so can blame the one event.
    try:
        parsed = json.loads(body)
    except UNREADABLE as error:
        if body.lstrip().startswith(b"[") or not _LINE_OF_NDJSON.search(body):
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise InvalidInputError(f"The body is not valid JSON: {cause}.") from None
        return list(map(read_line, _within_limit(list(filter(bytes.strip, body.split(b"\n"))))))
    return list(map(_to_event, _within_limit(parsed if isinstance(parsed, list) else [parsed])))


def read_line(line: bytes | str) -> Event | str:
    """One line of NDJSON as an event, or the reason why it is not one."""
    try:
        return _to_event(json.loads(line))
    except UNREADABLE as error:
        return f"The line is not valid JSON: {error}."


def with_seconds(item: object, *times: str) -> object:
    """ISO 8601 lets a time end at its minute, as Java's and HTML's do; RFC 3339 does not."""
    if isinstance(item, dict):
        for name in times:
            if isinstance(text := item.get(name), str):
                item[name] = _TO_THE_MINUTE.sub(r"\g<0>:00", text)
    return item


def _to_event(item: object) -> Event | str:
    try:
        event = msgspec.convert(with_seconds(item, "time"), Event)
        msgspec.json.encode(event)
    except msgspec.ValidationError as error:
        cause = str(error)
        cure = next((cure for place, cure in _CURES.items() if place in cause), _SHAPE)
        return f"{cause[:300]}. {cure}"
    except UnicodeError:
        return "The event holds text that is not valid Unicode."
    return event


def _holds_over(most: int, marks: bytes, body: bytes) -> bool:
    # `bytes.count` takes five times as long.
    counts = (np.count_nonzero(np.frombuffer(body, np.uint8) == mark) for mark in marks)
    return len(body) > most and bool(sum(counts) > most)


def _within_limit(items: list[Any]) -> list[Any]:
    if len(items) > MAX_EVENTS:
        raise TooLargeError(
            f"A request may hold {MAX_EVENTS:,} events, not {len(items):,}: split it."
        )
    return items
