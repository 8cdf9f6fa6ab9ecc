"""A registered experiment: all that never changes about it."""

from datetime import datetime

from app.experiments.event import Event
from app.experiments.fields import Reply, to_micros
from app.experiments.intake import Intake
from app.experiments.plan import Plan
from app.experiments.records import State
from app.experiments.registration import Registration
from app.experiments.rule import Rule


class Registered(Reply):
    key: str
    registration: Registration
    """With every default filled in."""
    registered_at: datetime
    fingerprint: str
    """SHA-256 of the registration in RFC 8785 form."""
    plan: Plan
    state: State = "running"


class Experiment:
    def __init__(self, id: int, registered: Registered, rule: Rule) -> None:
        self.id = id
        self.key = registered.key
        self.registered = registered
        self.registered_at = to_micros(registered.registered_at)
        self.registration = registered.registration
        self.rule = rule
        self.intake = Intake(self.registration)
        self.layout = self.intake.layout


Addressed = tuple[Experiment, int, Event | str]
"""An event for an experiment, or why it is unusable, with its index in a request."""
