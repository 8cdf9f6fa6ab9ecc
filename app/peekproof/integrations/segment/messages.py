"""Messages from the bodies of Segment's tracking API."""

import json
import sys
from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.files.json_events import MAX_EVENTS, UNREADABLE, with_seconds

_TIMES = ("timestamp", "originalTimestamp", "sentAt", "receivedAt")
_Id = Annotated[str, Meta(max_length=256)] | int | None


class Message(Struct, rename="camel", gc=False):
    """A Segment call. Only these fields are read, and of any but a `track` only the ids."""

    type: str = "track"
    event: str | None = None
    user_id: _Id = None
    anonymous_id: _Id = None
    previous_id: _Id = None
    message_id: _Id = None
    properties: dict[str, Any] | None = None
    timestamp: datetime | None = None
    original_timestamp: datetime | None = None
    sent_at: datetime | None = None
    received_at: datetime | None = None


class Flawed(Message, kw_only=True):
    """What is left of an invalid message: enough to tell which experiments should hear of it."""

    flaw: str


class Messages(Struct, rename="camel"):
    batch: list[Message]
    sent_at: datetime | None = None


class _Document(Message):
    """A batch, or else one message."""

    batch: list[Message] | None = None


class _Keyed(Struct, rename="camel"):
    write_key: Any = None


_decode = msgspec.json.Decoder(_Document | list[Message]).decode
_decode_key = msgspec.json.Decoder(_Keyed).decode


def read_messages(body: bytes) -> Messages:
    """A library's batch, one message, or the bare list that a webhook destination sends."""
    try:
        document = _decode(body)
    except UNREADABLE:
        return _read_one_by_one(_parse_leniently(body))
    if isinstance(document, list):
        return Messages(_within_limit(document))
    if document.batch is None:
        return Messages([document])
    return Messages(_within_limit(document.batch), document.sent_at)


def write_key_in(body: bytes) -> str | None:
    try:
        key = _decode_key(body).write_key
    except UNREADABLE:
        document = _parse_leniently(body) if b'"writeKey"' in body else None
        key = document.get("writeKey") if isinstance(document, dict) else None
    return key if isinstance(key, str) else None


def _read_one_by_one(document: Any) -> Messages:
    match document:
        case {"batch": list(items)}:
            try:
                sent_at = msgspec.convert(document.get("sentAt"), datetime)
            except msgspec.ValidationError:
                sent_at = None
        case list(items):
            sent_at = None
        case dict() if "batch" not in document:
            items, sent_at = [document], None
        case _:
            raise InvalidInputError('Send {"batch": [messages]}, a list of messages, or one.')
    return Messages(list(map(_message, _within_limit(items))), sent_at)


def _within_limit(items: list[Any]) -> list[Any]:
    if len(items) > MAX_EVENTS:
        raise TooLargeError(f"A batch may hold {MAX_EVENTS:,} messages: split it.")
    return items


def _parse_leniently(body: bytes) -> Any:
    """Reads NaN and half an emoji, which SDKs do send, so that neither costs a whole batch."""
    try:
        return json.loads(body)
    except UNREADABLE as error:
        raise InvalidInputError(f"The body is not valid JSON: {error}.") from None


def _message(item: Any) -> Message:
    try:
        message = msgspec.convert(with_seconds(item, *_TIMES), Message)
        ids = message.user_id, message.anonymous_id, message.previous_id, message.message_id
        msgspec.json.encode(ids)
    except msgspec.ValidationError as error:
        flaw = sys.intern(f"{error!s:.300}.")
    except UnicodeError:
        flaw = "It holds text that is not valid Unicode."
    else:
        return message
    fields = item if isinstance(item, dict) else {}
    properties = fields.get("properties")
    return Flawed(
        type=str(fields.get("type") or "track"),
        event=str(fields.get("event")),
        properties=properties if isinstance(properties, dict) else None,
        flaw=flaw,
    )
