"""The base model and the field types that every request shares."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from peekproof.timing import DAY, MICROSECOND

# Third moments of sums of such values still fit in a float.
MAX_MAGNITUDE = 1e50

KEY_PATTERN = re.compile(r"^[A-Za-z0-9][A-Za-z0-9._~-]{0,99}$")

_TIMEDELTA = TypeAdapter(timedelta)


class Strict(BaseModel):
    """Refuses unknown fields, NaN, and `true` or `"1"` where a number belongs."""

    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Reply(BaseModel):
    """What the service sends. Unbounded numbers are written as `null`."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


def if_given(*, max_length: int | None = None) -> Any:
    """A field that is written only if it is given, so that what is stored is what was sent."""
    return Field(default=None, max_length=max_length, exclude_if=lambda value: value is None)


def duration_micros(duration: str) -> int:
    return _TIMEDELTA.validate_python(duration) // MICROSECOND


def check_duration(text: str) -> str:
    # Months and years have no fixed length, and P1M is a common slip for PT1M.
    exact = text.startswith("P") and not {"M", "Y"} & set(text.partition("T")[0])
    with suppress(ValueError):
        if exact and duration_micros(text) <= 3650 * DAY:
            return text
    raise ValueError(
        "write an ISO 8601 duration of at most 3650 days, in weeks, days, hours, minutes or "
        'seconds, such as "P7D" or "PT30M"'
    )


def _check_printable(text: str) -> str:
    if not text.isprintable() or not text.strip():
        raise ValueError("a name needs printable characters, with no line breaks or tabs")
    return text


Duration = Annotated[str, Field(max_length=40, examples=["P7D"]), AfterValidator(check_duration)]
Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_check_printable)]
Key = Annotated[str, Field(pattern=KEY_PATTERN.pattern)]
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
Positive = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
