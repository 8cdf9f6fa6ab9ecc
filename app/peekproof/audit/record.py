"""The figures that an export states and `verify` recomputes.

They are a part of the status, under its names. They change only with the export's format, so a
status may gain fields and checks, and reword its prose.
"""

from typing import Any

import msgspec
from msgspec import Struct


class RecordedArm(Struct):
    n: int
    mean: float | None


class RecordedInterval(Struct):
    estimate: float
    lower: float | None
    upper: float | None


class RecordedFinding(Struct):
    verdict: str
    difference: RecordedInterval | None
    lift: RecordedInterval | None
    p_value: float | None


class RecordedDecision(RecordedFinding):
    units: int
    at: str


class RecordedResult(RecordedFinding):
    metric: str
    variant: str
    segment: dict[str, str] | None
    control: RecordedArm
    treatment: RecordedArm
    decision: RecordedDecision | None


class RecordedStatus(Struct):
    state: str
    verdict: str
    winner: str | None
    units: dict[str, int]
    results: list[RecordedResult]
    segments: list[RecordedResult]


def record_of(status_json: msgspec.Raw | bytes | str) -> Any:
    return msgspec.to_builtins(msgspec.json.decode(status_json, type=RecordedStatus))
