"""Which experiments people should see first."""

from enum import IntEnum

import msgspec


class Attention(IntEnum):
    """What a running experiment needs. Once it is stopped, it needs none."""

    NONE = 0
    DECISION = 1
    """It has its verdict, or no treatment is left in it, and nobody has ended it."""
    INVALID = 2
    HARM = 3
    ALARM = 4


class _Alarm(msgspec.Struct):
    variant: str


class _Serving(msgspec.Struct, frozen=True):
    variant: str | None = None
    withdrawn: tuple[str, ...] = ()


class _Result(msgspec.Struct):
    variant: str
    role: str
    verdict: str


class _Glance(msgspec.Struct):
    verdict: str
    results: list[_Result]
    alarms: list[_Alarm] = []
    serving: _Serving = _Serving()


def attention_of(status_json: bytes) -> Attention:
    try:
        status = msgspec.json.decode(status_json, type=_Glance)
    except msgspec.DecodeError:
        # A newer release may store another form.
        return Attention.NONE
    # Harm that has been withdrawn needs nobody.
    everyone, withdrawn = status.serving.variant, status.serving.withdrawn
    served = {everyone} if everyone else {r.variant for r in status.results}.difference(withdrawn)
    if any(alarm.variant in served for alarm in status.alarms):
        return Attention.ALARM
    if status.verdict == "invalid":
        return Attention.INVALID
    harmful = {r.variant for r in status.results if r.verdict == "worse" and r.role != "secondary"}
    if served & harmful:
        return Attention.HARM
    over = status.verdict != "continue" or everyone or not served
    return Attention.DECISION if over else Attention.NONE
