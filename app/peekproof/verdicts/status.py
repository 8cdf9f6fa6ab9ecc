"""Everything a dashboard shows of an experiment."""

from datetime import datetime

from pydantic import Field

from peekproof.design.fields import Reply
from peekproof.health.state import Check
from peekproof.looks.results import Alarm, Result
from peekproof.units.records import State
from peekproof.verdicts.serving import Serving
from peekproof.verdicts.verdict import Verdict


class Pipeline(Reply):
    """Data that the results do not hold, or hold in altered form."""

    open_units: int
    """Exposed units with a window still open."""
    waiting_units: int
    """Units that have values but no exposure yet."""
    late_values: int
    """Values that came after looks had passed their time."""
    outside_values: int
    """Values timed before their unit's window or after it."""
    late_covariates: int = 0
    """Units whose covariate is timed after their exposure, and so is not used."""
    late_history: int = 0
    """Units that were sent history too long after their exposure, so that it is not used."""
    rejected_events: int
    capped: dict[str, int]
    """For each metric with a `cap`, how many units it clipped."""


class Status(Reply):
    key: str
    fingerprint: str
    state: State
    last_event_at: datetime | None
    verdict: Verdict
    winner: str | None
    rivals: list[str] = Field(default=[])
    """The treatments that may yet do better than the winner."""
    summary: str
    alarms: list[Alarm] = Field(default=[])
    units: dict[str, int]
    """Exposed units."""
    sample_size: int
    progress: float
    """The share of the planned sample's information that the analysis has."""
    alpha_spent: float
    next_look: int | None
    """The analysed units at which the next scheduled look is due."""
    estimated_completion: datetime | None
    """When the planned sample will be analysed, at the pace so far."""
    traffic_share: float
    serving: Serving = Serving()
    results: list[Result]
    segments: list[Result]
    health: list[Check]
    pipeline: Pipeline
