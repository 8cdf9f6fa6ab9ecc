"""Aliases from one JSON object, a JSON array, or NDJSON."""

import msgspec

from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.files.json_events import MAX_EVENTS, UNREADABLE
from peekproof.units.links import Alias, Link

_decode = msgspec.json.Decoder(Alias | list[Alias]).decode_lines


def read_aliases(body: bytes) -> list[Link]:
    try:
        parts = _decode(body)
    except UNREADABLE as error:
        raise InvalidInputError(
            f'{error!s:.300}. No alias was taken. Send, say, {{"unit": "user-7", "was": '
            '"visitor-3"}, or an array of those.'
        ) from None
    aliases = [alias for part in parts for alias in (part if isinstance(part, list) else [part])]
    if len(aliases) > MAX_EVENTS:
        raise TooLargeError(f"A request may hold {MAX_EVENTS:,} aliases: split it.")
    return [alias.link for alias in aliases]
