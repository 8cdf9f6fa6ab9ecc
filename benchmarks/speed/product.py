"""Measures Peekproof beside the baseline, with statistics, keys and full durability on."""

import time
from contextlib import closing
from datetime import UTC, datetime
from math import ceil

import numpy as np

from benchmarks.speed import load, servers, yardstick
from peekproof.store.database import Database
from peekproof.store.experiments import keys_with_backlog
from tests.server import Server

EVENT = '{"unit":"$unit","variant":"$variant","values":{"purchase":$value}}'
FIVE_VALUES = (
    '{"unit":"$unit","variant":"$variant",'
    '"values":{"purchase":$value,"m1":$value,"m2":$value,"m3":$value.5,"m4":$value.25}}'
)

BIG, PLAIN, WINDOWS, FEW_WINDOWS = (
    f"/v1/experiments/{key}" for key in ("big", "plain", "windowed", "small-windowed")
)
ROUND = 20


def timed(time):
    return f'{EVENT[:-1]},"time":"{time}"}}'


WINDOWED = timed("2026-01-01T00:00:00Z")


def measure(baseline_url, url, folder, units, seconds):
    """The baseline's figures and Peekproof's. Each pair is taken together, as speed drifts."""
    with (
        yardstick.serving(baseline_url, units) as (baseline, baseline_disk),
        Server(url, folder) as server,
    ):
        client = server.client
        register_all(client, units)
        # A stored key, which costs more to check than the one from the environment.
        secret = client.post("/v1/keys", json={"name": "load", "role": "admin"}).json()["secret"]
        client.headers["Authorization"] = f"Bearer {secret}"
        empty = yardstick.disk_bytes(url)
        fill(client, BIG, EVENT, units)
        base = {"disk": baseline_disk}
        ours = {"disk": (yardstick.disk_bytes(url) - empty) / units}

        base["status"] = load.median_ms(baseline, "/experiments/big/status", 5)
        ours["status"] = load.median_ms(client, f"{BIG}/status", 500)
        base["batches"], ours["batches"] = batches(baseline, client)
        (base["singles"], _), (ours["singles"], ours["singles p99"]) = singles(
            baseline, server, seconds
        )
        (base["spread"], _), (ours["spread"], _) = singles(
            baseline, server, seconds, "e$number", FIVE_VALUES, 100
        )
        ours["list"] = load.median_ms(client, "/v1/experiments?include=status&limit=200", 21)
        return base, ours | _under_load(client, units) | _at_ten_times_the_size(server, units)


def batches(baseline, client, turns=5):
    """The baseline's rate, and ours."""
    return in_turns(
        lambda: load.send_batches(
            baseline, "/experiments/big/events/batch", load.make_batches(yardstick.EVENT, 2)
        ),
        lambda: send_round(client, BIG, EVENT),
        turns=turns,
    )


def singles(baseline, server, seconds, key="big", event=EVENT, experiments=1):
    """The baseline's rate and 99th percentile, and ours."""
    path = f"/experiments/{key}/events"

    def theirs():
        _wait_for_snapshots(server.env["PEEKPROOF_DATABASE_URL"])
        return load.single_events(baseline, path, yardstick.EVENT, seconds, experiments)

    return in_turns(
        theirs,
        lambda: load.single_events(server.client, f"/v1{path}", event, seconds, experiments),
        turns=3,
    )


def units_of(client):
    return sum(client.get(f"{BIG}/status").json()["units"].values())


def register_all(client, units, many=200):
    def register(key, metrics, sample_size):
        plan = {"key": key, "sample_size": sample_size, "variants": ["control", "green"]}
        client.post("/v1/experiments", json=plan | {"metrics": metrics}).raise_for_status()

    purchase = {"key": "purchase", "type": "binary", "window": "none", "mde": {"relative": 0.01}}
    kinds = ["binary", "binary", "mean", "mean"]
    others = [{"key": f"m{i}", "type": kind, "window": "none"} for i, kind in enumerate(kinds, 1)]
    register("big", [purchase], 20 * units)
    register("plain", [purchase], 20 * units)
    register("small", [purchase], 30_000)
    register("windowed", [purchase | {"window": "P1D"}], 2 * units)
    register("small-windowed", [purchase | {"window": "P1D"}], 30_000)
    for number in range(1, many + 1):
        register(f"e{number}", [purchase, *others], 30_000)


def send_round(client, path, event):
    return load.send_batches(client, f"{path}/events", load.make_batches(event, ROUND))


def fill(client, path, event, units):
    for _ in range(ceil(units / ROUND / load.BATCH)):
        send_round(client, path, event)


def in_turns(*measures, turns=5):
    """The median of each measure."""
    return np.median([[measure() for measure in measures] for _ in range(turns)], axis=0)


def _wait_for_snapshots(url):
    """Peekproof's background work must not take the baseline's share of the machine."""
    with closing(Database(url)) as database, database.read() as connection:
        while keys_with_backlog(connection):
            time.sleep(0.2)


def _under_load(client, units):
    bodies = load.make_batches(EVENT, units // load.BATCH // 2)
    polls = load.latencies_during(
        lambda: load.send_batches(client, f"{BIG}/events", bodies), client, f"{BIG}/status"
    )
    fill(client, PLAIN, EVENT, units)
    fill(client, WINDOWS, WINDOWED, units - 5 * ROUND * load.BATCH)
    plain, windowed = in_turns(
        lambda: send_round(client, PLAIN, EVENT), lambda: send_round(client, WINDOWS, WINDOWED)
    )

    def settle():
        client.post(
            f"{WINDOWS}/settle", json={"through": "2026-01-03T00:00:00Z"}
        ).raise_for_status()

    return {
        "status p99": float(np.percentile(polls, 99)),
        "windowed": windowed / plain,
        "closing stall": max(load.latencies_during(settle, _EventThenStatus(client), WINDOWS)),
    }


def _at_ten_times_the_size(server, units):
    client, found = server.client, {}
    fill(client, BIG, EVENT, 10 * units - units_of(client))
    plain, large = in_turns(
        lambda: send_round(client, PLAIN, EVENT), lambda: send_round(client, BIG, EVENT)
    )
    found["batches large"] = large / plain
    few = [
        {"unit": i, "variant": ["control", "green"][i % 2], "values": {"purchase": i % 7 == 0}}
        for i in range(1000)
    ]
    client.post("/v1/experiments/small/events", json=few).raise_for_status()
    found["status small"], found["status large"] = in_turns(
        lambda: load.median_ms(client, "/v1/experiments/small/status", 100),
        lambda: load.median_ms(client, f"{BIG}/status", 100),
    )
    return found | memory(server) | restart(server)


def memory(server):
    """The peak so far, and once assignment has read a directory of its own."""
    before = server.peak_memory()
    server.client.post(f"{BIG}/assignments", json={"unit": 0}).raise_for_status()
    servers.rest(server)
    return {"memory": before, "memory assigning": server.peak_memory()}


def restart(server):
    server.kill()
    server.start()
    server.wait_until_ready()
    client, start = server.client, time.perf_counter()
    waits = load.latencies_during(lambda: send_one(client, BIG), _EventThenStatus(client), PLAIN)
    return {"first event": time.perf_counter() - start, "restart stall": max(waits, default=0)}


def send_one(client, path):
    event = {"unit": time.time_ns(), "variant": "green", "time": datetime.now(UTC).isoformat()}
    client.post(f"{path}/events", json=event).raise_for_status()


class _EventThenStatus:
    """Makes each poll a write and a read, so that a stall of either shows."""

    def __init__(self, client):
        self._client = client

    def get(self, path):
        send_one(self._client, path)
        return self._client.get(f"{path}/status")
