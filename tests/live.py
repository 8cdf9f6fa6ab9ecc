"""Drives one experiment: `Live` over HTTP, and `Rig` on a database with a clock that tests move."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count

import msgspec
import pytest
from fastapi.testclient import TestClient

from peekproof.audit.export import export
from peekproof.design.older import read_registration, tuning_of
from peekproof.design.rule import RULE_VERSION, make_rule
from peekproof.files.json_events import read_json_events
from peekproof.planning.plan import freeze
from peekproof.service.reader import Reader
from peekproof.service.recorder import Recorder, events_job
from peekproof.settings import Settings
from peekproof.timing import to_micros
from peekproof.units.commands import Stop
from peekproof.web.site import create_site
from tests.server import ADMIN_KEY

START = datetime(2020, 1, 1, tzinfo=UTC)

PURCHASE = {"key": "purchase", "type": "binary", "window": "none"}
REVENUE = {"key": "revenue", "type": "mean", "window": "none"}
BASKET = REVENUE | {"key": "basket", "type": "ratio", "numerator": "paid", "denominator": "orders"}
CRASH = PURCHASE | {
    "key": "crash",
    "role": "guardrail",
    "direction": "decrease",
    "margin": {"absolute": 0.1},
}

# For a test of `api` in which the kind of database plays no part.
on_sqlite = pytest.mark.parametrize("api", ["sqlite"], indirect=True)

_numbers = count()


def plan(*metrics, **fields):
    """A registration under a new key."""
    return {
        "key": f"live-{next(_numbers)}",
        "sample_size": 1000,
        "variants": ["control", "green"],
        "metrics": list(metrics or [PURCHASE]),
    } | fields


def at(**since_start):
    return (START + timedelta(**since_start)).isoformat()


def rate(share, n):
    """Zeros and ones, spread evenly."""
    return [int(round((i + 1) * share, 9)) - int(round(i * share, 9)) for i in range(n)]


def around(mean, n):
    return [mean + (-1) ** i for i in range(n)]


def units(name="purchase", **arms):
    """An event for each value of each arm, interleaved. None exposes the unit with no value."""
    placed = [
        ((i + 0.5) / len(values), variant, value)
        for variant, values in arms.items()
        for i, value in enumerate(values)
    ]
    return [
        {"unit": f"u{next(_numbers)}", "variant": variant, "values": {name: value}}
        for _, variant, value in sorted(placed, key=lambda unit: unit[0])
    ]


def with_values(events, name, **arms):
    """Gives the units of `events` a second value."""
    values = {variant: iter(arm) for variant, arm in arms.items()}
    return [e | {"values": e["values"] | {name: next(values[e["variant"]])}} for e in events]


def counts(receipt):
    """The counts that are not zero."""
    return {
        name: receipt[name]
        for name in ("accepted", "duplicates", "conflicts", "after_stop", "rejected")
        if receipt[name]
    }


def health(status):
    """The checks that do not pass."""
    return {c["check"]: c["state"] for c in status["health"] if c["state"] != "pass"}


@contextmanager
def serving(database_url):
    """An admin's client of a new in-process service on a migrated database."""
    site = create_site(Settings(database_url=database_url, admin_key=ADMIN_KEY))
    with TestClient(site, headers={"Authorization": f"Bearer {ADMIN_KEY}"}) as client:
        yield client


class Live:
    def __init__(self, api, *metrics, **fields):
        self.api, self.plan = api, plan(*metrics, **fields)
        self.key = self.plan["key"]
        self.path = f"/v1/experiments/{self.key}"
        self.registered = _expect(api.post("/v1/experiments", json=self.plan), 201)

    def get(self, route="", expect=200):
        return _expect(self.api.get(self.path + route), expect)

    def post(self, route, body=None, expect=200):
        content = body if isinstance(body, str | bytes) else msgspec.json.encode(body)
        return _expect(self.api.post(self.path + route, content=content), expect)

    def send(self, events, expect=200):
        return self.post("/events", events, expect)

    def settle(self, **since_start):
        return self.post("/settle", {"through": at(**since_start)})["closed"]

    @property
    def status(self):
        return self.get("/status")

    @property
    def result(self):
        return self.status["results"][0]


def _expect(response, status):
    assert response.status_code == status, response.text
    return response.json()


class Clock:
    def __init__(self):
        self.set()

    def set(self, **since_start):
        self.now = to_micros(START + timedelta(**since_start))

    def __call__(self):
        return self.now


class Rig:
    """One process's recorder and reader. `replica` gives another process on the same experiment."""

    def __init__(self, database, key, clock):
        self.database, self.clock = database, clock
        self.recorder, self.reader = Recorder(database, clock), Reader(database)
        self.experiment = self.reader.experiment(key)

    @classmethod
    def register(cls, database, *metrics, version=RULE_VERSION, day=0, **fields):
        """With the `version` of an earlier release's rule, it is as that release made it."""
        registration, made, _ = freeze(read_registration(plan(*metrics, **fields), version))
        rule, clock = make_rule(registration, made.sample_size, tuning_of(version)), Clock()
        clock.set(days=day)
        Recorder(database, clock).register(registration, made, rule)
        return cls(database, registration.key, clock)

    def replica(self):
        return Rig(self.database, self.experiment.key, self.clock)

    def job(self, events):
        parsed = read_json_events(msgspec.json.encode(events))
        return events_job(self.experiment, self.experiment.intake.read(parsed, self.clock()))

    def send(self, events):
        """The fate of each valid event."""
        return [fate.name.lower() for fate in self.recorder.record([self.job(events)])[0]]

    def advance(self, **since_start):
        """Moves the clock, and does all that has fallen due on the way."""
        before, grace = self.clock(), self.experiment.layout.grace
        self.clock.set(**since_start)
        now = self.clock()
        for self.clock.now in (max(now - 2 * grace, before), max(now - grace, before), now):
            while self.recorder.tick(self.experiment):
                pass

    def apply(self, command):
        return self.recorder.apply(self.experiment, command)

    def stop(self):
        self.apply(Stop())

    @property
    def status(self):
        return msgspec.json.decode(self.reader.view(self.experiment).status_json)

    @property
    def history(self):
        return [entry.model_dump(mode="json") for entry in self.reader.history(self.experiment)]

    def export(self):
        return b"".join(export(self.database, self.reader, self.experiment)).splitlines()
