"""Reads a comparison's lists of scores as arrays. As Python's lists they take ten times more."""

import re
from typing import Any

import numpy as np
from pydantic_core import from_json

from peekproof.api.bodies import MAX_VALUES, MIB, count_values
from peekproof.api.routing import parse_json
from peekproof.comparison.request import check_score_count
from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.stats.arrays import Floats

# Text is matched too, so that no bracket inside it is taken for a list's.
_TEXT_OR_FLAT_LIST = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|\[([^][{}"]*+)\]', re.DOTALL)
_SOME_SCORES = re.compile(rb"(?!\Z)(.{1,100000}+[^,]*+),?", re.DOTALL)


def split_scores(body: bytes) -> tuple[Any, dict[str, bytes]]:
    """The parsed body with its lists of scores left empty, and the text of those by entry."""
    lists: list[bytes] = []

    def lift(match: re.Match[bytes]) -> bytes:
        if match[1] is None:
            return match[0]
        lists.append(match[1])
        return b"[%d]" % (len(lists) - 1)

    rest, found = _TEXT_OR_FLAT_LIST.subn(lift, body, count=2 * MAX_VALUES)
    if found == 2 * MAX_VALUES or len(rest) > MIB:
        raise TooLargeError(
            f"Apart from lists of plain numbers, the body may hold {MAX_VALUES:,} fields in 1 MiB."
        )
    count_values(rest)
    check_score_count(sum(text.count(b",") + 1 for text in lists))
    document, texts = parse_json(rest), {}
    if isinstance(document, dict) and isinstance(scores := document.get("scores"), dict):
        for name, given in scores.items():
            match given:
                case [int(position)]:
                    scores[name], texts[name] = [], lists[position]
    for name in ("range", "clusters") if isinstance(document, dict) else ():
        match document.get(name):
            case [int(position)]:
                count_values(lists[position])
                document[name] = parse_json(b"[%b]" % lists[position])
    return document, texts


def read_scores(name: str, text: bytes) -> Floats:
    try:
        parts = [
            np.array(from_json(b"[%b]" % some[1]), float) for some in _SOME_SCORES.finditer(text)
        ]
    except (ValueError, OverflowError):
        parts = []
    scores = np.concatenate([np.empty(0), *parts])
    if len(scores) != text.count(b",") + bool(text.strip()):
        raise InvalidInputError(f"The scores of {name!r:.110} are not a JSON list of numbers.")
    return scores
