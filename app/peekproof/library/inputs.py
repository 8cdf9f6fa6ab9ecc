"""Reads Python objects as the JSON that the HTTP API would be sent, and refuses with one error."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import ValidationError

from peekproof.errors import InvalidInputError, PeekproofError, faults_of
from peekproof.planning.models import PlanRequest
from peekproof.timing import is_plausible

JsonObject = Mapping[str, Any]


@contextmanager
def one_error() -> Iterator[None]:
    """Turns every refusal into an `InvalidInputError` whose message lists the faults."""
    try:
        try:
            yield
        except ValidationError as error:
            raise PeekproofError("The input is not valid.", faults_of(error.errors())) from None
    except PeekproofError as error:
        raise InvalidInputError(error.in_full(), error.faults) from None


def as_json(value: object) -> bytes:
    try:
        return json.dumps(value, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(f"The input is not plain data: {error}.") from None


def _plain(value: object) -> object:
    match value:
        case date():
            return value.isoformat()
        case np.datetime64():
            return str(value.astype("datetime64[us]"))
        case np.generic() | np.ndarray():
            return value.tolist()
        case Decimal():
            return float(value)
        case UUID():
            return str(value)
        case Mapping():
            return dict(value)
        case Iterator():
            return list(value)
    raise TypeError(f"it holds a {type(value).__name__}")


def read_plan(registration: JsonObject) -> PlanRequest:
    if not isinstance(registration, Mapping):
        raise InvalidInputError(f"A registration is a dict, not a {type(registration).__name__}.")
    return PlanRequest.model_validate_json(as_json(registration))


def read_time(time: datetime | str, name: str) -> datetime:
    try:
        moment = datetime.fromisoformat(str(time))
    except ValueError:
        moment = None
    if moment is None or not is_plausible(moment):
        raise InvalidInputError(f"`{name}` must be a datetime or ISO 8601 text, not {time!r:.60}.")
    return moment
