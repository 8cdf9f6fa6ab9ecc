"""A server with a company's experiments and people, and what its work costs."""

import json
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import count
from random import Random

from benchmarks.speed.load import single_events
from benchmarks.speed.servers import processor_seconds
from benchmarks.speed.yardstick import disk_bytes
from tests.server import Server

BATCH = 500
CONNECTIONS = 16
ONE_EXPOSED_IN = 10
EXPERIMENTS_A_PERSON = 3
BOT, BOTS_VALUES, BOTS_EXPERIMENTS = "bot", 15_000, 30

_METRICS = [
    {"key": "bought", "field": "revenue", "type": "binary", "window": "P7D"},
    {"key": "revenue", "type": "mean", "window": "P7D"},
]


class Company:
    """Each exposed person is in a few running experiments, and was in as many stopped ones."""

    def __init__(self, server: Server, running: int, stopped: int, people: int) -> None:
        self.server, self.client, self.people = server, server.client, people
        self.running = [f"running-{number}" for number in range(running)]
        self._random, self._ids = Random(0), count()
        old = [f"stopped-{number}" for number in range(stopped)]
        self._enrol(old, timedelta(days=30))
        for key in old:
            self.post(f"/v1/experiments/{key}/stop", {})
            self.post(f"/v1/experiments/{key}/settle", {"through": _ago(timedelta(days=1))})
        self._enrol(self.running, timedelta(hours=1))
        self.post("/v1/events", self.outcomes(1))

    def post(self, path: str, body: object) -> dict:
        reply = self.client.post(path, content=json.dumps(body), timeout=600)
        return reply.raise_for_status().json()

    def register(self, key: str, **fields: object) -> None:
        plan = {"key": key, "sample_size": 100_000, "variants": ["control", "green"]}
        self.post("/v1/experiments", plan | {"metrics": _METRICS} | fields)

    def outcomes(self, size: int, unit: str | None = None) -> list[dict]:
        now, random = _ago(timedelta()), self._random
        return [
            {
                "unit": unit or f"person-{random.randint(1, self.people * ONE_EXPOSED_IN)}",
                "values": {"revenue": random.randrange(1, 200)},
                "id": next(self._ids),
                "time": now,
            }
            for _ in range(size)
        ]

    def send(self, requests: int, size: int, unit: str | None = None) -> int:
        for _ in range(requests):
            receipt = self.post("/v1/events", self.outcomes(size, unit))
            assert receipt["accepted"] == size, receipt
        return requests * size

    def add_bot(self, values: int) -> None:
        exposure = {"unit": BOT, "variant": "green", "time": _ago(timedelta(hours=1))}
        for key in self.running[:BOTS_EXPERIMENTS]:
            self.post(f"/v1/experiments/{key}/events", exposure)
        self.send(values // BATCH, BATCH, BOT)

    def send_singly(self, seconds: int, connections: int) -> float:
        """Returns how many outcomes. A Python client would take as long as the server."""
        (outcome,) = self.outcomes(1, "person-$number")
        body, people = json.dumps(outcome | {"id": "$unit"}), self.people * ONE_EXPOSED_IN
        rate, _ = single_events(self.client, "/v1/events", body, seconds, people, connections)
        return rate * seconds

    def cost(self, work: Callable[[], float]) -> tuple[float, float, float]:
        """For each event that `work` sends, microseconds of processor time and bytes; and the rate.

        The time is the server's and its database connections', background work included.
        """
        url = self.server.env["PEEKPROOF_DATABASE_URL"]
        disk, busy, start = disk_bytes(url), processor_seconds(self.server), time.perf_counter()
        events = work()
        rate = events / (time.perf_counter() - start)
        micros = (processor_seconds(self.server) - busy) * 1e6 / events
        return micros, (disk_bytes(url) - disk) / events, rate

    def _enrol(self, keys: list[str], ago: timedelta) -> None:
        members: dict[str, list[dict]] = {key: [] for key in keys}
        for person in range(1, self.people + 1):
            for key in self._random.sample(keys, min(EXPERIMENTS_A_PERSON, len(keys))):
                variant = self._random.choice(["control", "green"])
                members[key].append(
                    {"unit": f"person-{person}", "variant": variant, "time": _ago(ago)}
                )
        for key, exposures in members.items():
            self.register(key)
            self.post(f"/v1/experiments/{key}/events", exposures)


def _ago(span: timedelta) -> str:
    return (datetime.now(UTC) - span).isoformat()
