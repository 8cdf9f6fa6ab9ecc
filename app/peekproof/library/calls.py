"""The questions that take one call."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from peekproof.errors import InvalidInputError
from peekproof.files import compare as comparing
from peekproof.files.columns import Columns
from peekproof.files.numbers import Decimal
from peekproof.files.times import DateOrder
from peekproof.library.inputs import JsonObject, as_json, one_error, read_plan, read_time
from peekproof.library.results import ComparisonResult, PlanResult, ReplayResult
from peekproof.offline.replay import replay
from peekproof.planning.plan import make_plan


@one_error()
def plan(registration: JsonObject) -> PlanResult:
    """Solves for the sample size or, if that is given, for the power and the least effect.

    >>> rate = {"key": "bought", "type": "binary", "window": "none", "baseline": 0.1}
    >>> test = {"variants": ["old", "new"], "metrics": [rate | {"mde": {"absolute": 0.02}}]}
    >>> plan(test).power >= 0.8
    True
    """
    request = read_plan(registration)
    return PlanResult.of(make_plan(request), request)


@one_error()
def analyze(
    registration: JsonObject,
    events: Any,
    *,
    unit: str | None = None,
    variant: str | None = None,
    time: str | None = None,
    id: str | None = None,
    values: Mapping[str, str] | str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    event: str | None = None,
    where: Sequence[str] | str | None = None,
    skip_others: bool = False,
    whole_days: bool = False,
    sheet: str | None = None,
    through: datetime | str | None = None,
) -> ReplayResult:
    """What would the experiment have decided, and when?

    `events` is a pandas, polars or Arrow frame or a file's path, a list of those, or a list of
    event dicts. The options are those of `peekproof replay`: `unit` to `id` name columns, and
    `values` gives the column of each registered value that is named otherwise.

    >>> rate = {"key": "bought", "type": "binary", "window": "none"}
    >>> test = {"variants": ["old", "new"], "metrics": [rate], "sample_size": 1000}
    >>> events = [
    ...     {"unit": n, "variant": ["old", "new"][n % 2], "values": {"bought": n % 10 in (0, 1, 3)}}
    ...     for n in range(1000)
    ... ]
    >>> analyze(test, events).winner
    'new'
    """
    design = read_plan(registration).registration("replay")
    if isinstance(values, Mapping):
        values = ",".join(f"{name}={column}" for name, column in values.items())
    names = {"unit": unit, "variant": variant, "time": time, "id": id, "event": event}
    forms = {"values": values, "decimal": decimal, "dates": dates, "whole_days": whole_days}
    rows = {"where": where, "skip_others": skip_others, "sheet": sheet}
    columns = TypeAdapter(Columns).validate_python(names | forms | rows)
    if isinstance(events, list | tuple | Iterator):
        events = list(events)
        if not events or any(isinstance(each, Mapping) for each in events):
            events = _as_lines(events, columns)
    end = None if through is None else read_time(through, "through")
    return ReplayResult.of(replay(design, events, columns, end), design)


def _as_lines(events: list[object], columns: Columns) -> bytes:
    if not events or not all(isinstance(event, Mapping) for event in events):
        raise InvalidInputError("A list of events must hold dicts, and at least one.")
    if columns != Columns():
        raise InvalidInputError(
            "Event dicts have fixed names, so they take no column options. For rows with names of "
            "your own, give a frame."
        )
    return b"\n".join(map(as_json, events))


@one_error()
def compare(scores: Any, **options: Any) -> ComparisonResult:
    """Compares models' finished scores: is the new one really better?

    `scores` is a pandas, polars or Arrow frame or a path, or a list of them. The options are
    those of `peekproof compare`, such as `control="old"` or `entry=["old", "new"]`.
    """
    return ComparisonResult.of(comparing.compare(scores, **options))
