"""The changes of status that people should hear about."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field

from peekproof.design.fields import Reply
from peekproof.health.state import Check, undermined
from peekproof.looks.results import Alarm, ResultVerdict, Segment
from peekproof.verdicts.status import Status
from peekproof.verdicts.verdict import Verdict, harms_among

NoticeType = Literal[
    "experiment.verdict",
    "experiment.alarm",
    "experiment.harm",
    "experiment.doubt",
    "experiment.health_failed",
    "experiment.recovered",
    "webhook.test",
]


class ResultHeadline(Reply):
    """The part of a result that says what is proven."""

    variant: str
    metric: str
    segment: Segment | None = None
    verdict: ResultVerdict


class Headline(Reply):
    """The part of a status whose changes are news."""

    verdict: Verdict
    health: list[Check]
    alarms: list[Alarm] = Field(default=[])
    results: list[ResultHeadline] = Field(default=[])
    segments: list[ResultHeadline] = Field(default=[])

    @property
    def failing(self) -> list[Check]:
        return [check for check in self.health if check.state == "fail"]


class NoticeData(Reply):
    """Taken from the status alone, so it shows nothing that a blind experiment hides."""

    key: str
    fingerprint: str
    verdict: Verdict
    previous_verdict: Verdict
    winner: str | None
    summary: str
    units: dict[str, int]
    failing: list[Check]
    alarm: Alarm | None = None
    """The one that an `experiment.alarm` announces."""
    new_harms: list[ResultHeadline] = Field(default=[])
    """The results that have just become `worse`."""
    doubts: list[Check] = Field(default=[])
    """The warnings that undermine the verdict. Do not act on a treatment that one names."""


class Notice(Reply):
    """A webhook's body, in the shape that Standard Webhooks recommends."""

    type: NoticeType
    timestamp: datetime
    data: NoticeData | None

    @property
    def text(self) -> str:
        if self.data is None:
            return "Peekproof can reach this webhook."
        if self.data.alarm:
            return f"{self.data.key}: {self.data.alarm.summary}"
        causes = (check.detail for check in self.data.failing)
        further = [cause for cause in causes if cause not in self.data.summary]
        opening = ["The health checks pass again."] * (self.data.previous_verdict == "invalid")
        parts = (
            [self.data.summary, *further] if self.data.failing else [*opening, self.data.summary]
        )
        return f"{self.data.key}: {' '.join(parts)}"


def notices_of(before: Headline, status: Status, at: datetime) -> Iterator[Notice]:
    data = NoticeData(
        key=status.key,
        fingerprint=status.fingerprint,
        verdict=status.verdict,
        previous_verdict=before.verdict,
        winner=status.winner,
        summary=status.summary,
        units=status.units,
        failing=Headline(verdict=status.verdict, health=status.health).failing,
        new_harms=_new_harms(before, status),
        doubts=[check for check in status.health if check.undermines],
    )
    doubted, doubted_before = {*undermined(status.health)}, {*undermined(before.health)}
    known = {(alarm.variant, alarm.metric) for alarm in before.alarms}
    for alarm in status.alarms:
        if (alarm.variant, alarm.metric) not in known:
            alarmed = data.model_copy(update={"alarm": alarm})
            yield Notice(type="experiment.alarm", timestamp=at, data=alarmed)
    if {check.check for check in data.failing} - {check.check for check in before.failing}:
        yield Notice(type="experiment.health_failed", timestamp=at, data=data)
    elif (before.verdict, status.verdict) == ("invalid", "continue"):
        yield Notice(type="experiment.recovered", timestamp=at, data=data)
    elif status.verdict != before.verdict:
        yield Notice(type="experiment.verdict", timestamp=at, data=data)
    elif data.new_harms:
        yield Notice(type="experiment.harm", timestamp=at, data=data)
    elif not data.failing and doubted - doubted_before:
        yield Notice(type="experiment.doubt", timestamp=at, data=data)
    elif not data.failing and doubted_before - doubted:
        yield Notice(type="experiment.recovered", timestamp=at, data=data)


def _new_harms(before: Headline, status: Status) -> list[ResultHeadline]:
    known = before.results + before.segments
    harms = (
        ResultHeadline(variant=r.variant, metric=r.metric, segment=r.segment, verdict=r.verdict)
        for r in harms_among(status.results + status.segments)
    )
    return [harm for harm in harms if harm not in known]
