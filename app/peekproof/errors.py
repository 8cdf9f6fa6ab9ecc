"""Refusals that name their cause. The API sends them as problem documents; the CLI prints them."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired

from typing_extensions import TypedDict

MAX_FAULTS = 100

_EFFECT = 'Write {"relative": 0.05} for 5% of the baseline, or {"absolute": 0.01} for one point.'
# What to write in the fields that people most often get wrong.
_CURES = {
    "window": 'Write a duration such as "P7D" to have each unit\'s values added up, as when only '
    'purchases are logged; or "none" if you send one final value for every unit, zeros too.',
    "mde": _EFFECT,
    "margin": _EFFECT,
    "method": 'Write an object, such as {"type": "group_sequential"}.',
    "key": 'Write a short name with no spaces, such as "checkout-v2".',
    "alpha": "It is the chance of a false verdict, usually 0.05 (5%).",
    "power": "It is the chance of finding a real gain, usually 0.8 (80%).",
    "baseline": "Write a plain number: a rate of 10% is 0.1.",
    "quantile": "The p95 is 0.95.",
    "design": 'It is "paired" if every unit is scored under every variant.',
}


class Fault(TypedDict):
    """One thing that is wrong, where it is, and how to mend it."""

    detail: str
    location: NotRequired[str]
    index: NotRequired[int]


class PeekproofError(Exception):
    """The base of every error that a user can cause or wait out."""

    status = 500

    def __init__(self, detail: str, faults: Sequence[Fault] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.faults = list(faults)

    def in_full(self) -> str:
        """The detail, and a line for each fault."""
        lines = (": ".join(filter(None, (f.get("location"), f["detail"]))) for f in self.faults)
        return "\n  ".join([self.detail, *lines])


class UnauthorizedError(PeekproofError):
    status = 401


class ForbiddenError(PeekproofError):
    status = 403


class NotFoundError(PeekproofError):
    status = 404


class ConflictError(PeekproofError):
    status = 409


class TooLargeError(PeekproofError):
    status = 413


class InvalidInputError(PeekproofError):
    status = 422


class UnavailableError(PeekproofError):
    """The request may be sent again shortly."""

    status = 503


def faults_of(
    errors: Sequence[Mapping[str, Any]], cures: Mapping[str, str] = _CURES
) -> list[Fault]:
    """Pydantic's errors as faults. The offending input is left out: it may be huge, or NaN."""
    return [
        Fault(
            location=".".join(str(part) for part in error["loc"]), detail=_explained(error, cures)
        )
        for error in errors[:MAX_FAULTS]
    ]


def _explained(error: Mapping[str, Any], cures: Mapping[str, str]) -> str:
    message: str = error["msg"]
    if error["type"] == "extra_forbidden":
        return "Unknown field: remove it, or check its spelling."
    if error["type"] == "value_error":
        return message.removeprefix("Value error, ")
    for name, bound in error.get("ctx", {}).items():
        # Pydantic writes out all the digits of the limits that keep sums finite.
        if name == "ge" and 0 < bound < 1e-20:
            message = "It must be above 0" + f", by {bound:g} at least" * (error["input"] > 0)
        elif name in ("ge", "le") and abs(bound) > 1e20:
            message = f"It must be within ±{abs(bound):g}"
    cure = cures.get(error["loc"][-1]) if error["loc"] else None
    return f"{message}. {cure}" if cure else message
