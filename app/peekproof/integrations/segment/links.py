"""The links between ids that Segment's calls state."""

from collections.abc import Iterable, Sequence

from peekproof.integrations.segment.messages import Flawed, Message
from peekproof.service.fan_out import FanOut
from peekproof.units.intake import unit_key
from peekproof.units.links import Link
from peekproof.units.records import Fate

_LINKING = ("identify", "alias")


def links_in(messages: Iterable[Message]) -> dict[Link, list[int]]:
    """Any call with two ids is a link. Each is given once, with the calls that state it."""
    found: dict[tuple[str, str], list[int]] = {}
    for index, message in enumerate(messages):
        if message.user_id not in (None, ""):
            for was in (message.previous_id, message.anonymous_id):
                if was not in (None, ""):
                    found.setdefault((str(message.user_id), str(was)), []).append(index)
    return {(unit_key(unit), unit_key(was)): calls for (unit, was), calls in found.items()}


def report(
    request: FanOut, messages: Sequence[Message], fates: Iterable[tuple[list[int], Fate | str]]
) -> None:
    """A call that only links has its link's fate. Any other stands, under its `userId`."""
    for index, message in enumerate(messages):
        if message.type in _LINKING:
            if isinstance(message, Flawed):
                request.reject(index, message.flaw)
            elif message.type == "alias" and {message.user_id, message.previous_id} & {None, ""}:
                request.reject(index, "An alias call needs a `userId` and a `previousId`.")
    for calls, fate in fates:
        for index in calls:
            if messages[index].type not in _LINKING:
                if isinstance(fate, str):
                    request.warn(f"A call's two ids were not linked. {fate}")
            elif isinstance(fate, str):
                request.reject(index, fate)
            else:
                request.note(index, fate if index == calls[0] else Fate.DUPLICATE)
