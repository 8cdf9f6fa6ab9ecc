"""Measures this checkout beside release 0.2.0. The two take turns at every row."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from uuid import uuid4

import numpy as np

from benchmarks.speed import load, product, servers
from tests.server import Server

_TURNS, _SECONDS = 11, 2
_STATUSES = 100
_SMALL = 1000
_MANY = 100


def measure(
    release: Path, new_url: Callable[[], str], folder: str, units: int
) -> Iterator[tuple[str, str, str, float]]:
    """Each row's name, our figure, 0.2.0's, and how many times as fast we are."""
    # Its windows are open, so 0.2.0's work of closing them is not counted against it.
    recently = datetime.now(UTC) - timedelta(hours=1)
    windowed = product.timed(recently.isoformat())
    with ExitStack() as stack:
        both = [
            stack.enter_context(servers.server_of(r, new_url(), folder)) for r in (None, release)
        ]
        for server in both:
            product.register_all(server.client, units, many=_MANY)
            for path, event in ((product.BIG, product.EVENT), (product.WINDOWS, windowed)):
                product.fill(server.client, path, event, units)
            (few,) = load.make_batches(windowed, 1, _SMALL)
            server.client.post(f"{product.FEW_WINDOWS}/events", content=few).raise_for_status()

        def singles(path, event, client):
            rate, _ = load.single_events(client, f"{path}/events", event, _SECONDS, _MANY)
            return rate, rate * _SECONDS

        def batches(path, event, client):
            return product.send_round(client, path, event), product.ROUND * load.BATCH

        for name, send in {
            "Single events, 64 connections": partial(singles, product.BIG, product.EVENT),
            f"The same, over {_MANY} experiments of 5 metrics": partial(
                singles, "/v1/experiments/e$number", product.FIVE_VALUES
            ),
            "Batches of 5,000": partial(batches, product.BIG, product.EVENT),
            "Batches with a window": partial(batches, product.WINDOWS, windowed),
            "The same, until every unit is analysed": _until_analysed,
        }.items():
            figures = _in_turns(*(partial(_cost, server, send) for server in both))
            cells = (f"{rate:,.0f}/s, {micros:.3g} µs" for rate, micros in np.median(figures, 0))
            yield name, *cells, np.median(figures[:, 0, 0] / figures[:, 1, 0])

        for name, path in {
            f"Status past {units:,} units": product.BIG,
            f"Windowed status at {_SMALL:,} units": product.FEW_WINDOWS,
            f"Windowed status past {units:,} units": product.WINDOWS,
        }.items():
            for label, poll in (("", _status), (", after an event", _status_after_an_event)):
                times = _in_turns(*(partial(poll, each.client, path) for each in both))
                cells = (f"{time:.2f} ms" for time in np.median(times, 0))
                yield name + label, *cells, np.median(times[:, 1] / times[:, 0])


def _in_turns(*measures) -> np.ndarray:
    """A row for each turn. The machine's speed drifts, so only a turn's own figures compare."""
    return np.array([[measure() for measure in measures] for _ in range(_TURNS)])


def _cost(server: Server, send) -> tuple[float, float]:
    """The rate, and an event's microseconds of processor time."""
    before = servers.processor_seconds(server)
    rate, events = send(server.client)
    servers.rest(server)
    return rate, (servers.processor_seconds(server) - before) * 1e6 / events


def _until_analysed(client) -> tuple[float, int]:
    """Counts the work of ending the windows too, in an experiment of its own."""
    key, now, events = uuid4().hex, datetime.now(UTC), product.ROUND * load.BATCH
    metrics = [{"key": "purchase", "type": "binary", "window": "P1D"}]
    plan = {"key": key, "sample_size": 2 * events, "variants": ["control", "green"]}
    client.post("/v1/experiments", json=plan | {"metrics": metrics}).raise_for_status()
    path, event = f"/v1/experiments/{key}", product.timed((now - timedelta(days=2)).isoformat())
    sending, start = events / product.send_round(client, path, event), perf_counter()
    client.post(f"{path}/settle", json={"through": now.isoformat()}).raise_for_status()
    (result,) = client.get(f"{path}/status").json()["results"]
    assert result["control"]["n"] + result["treatment"]["n"] == events
    return events / (sending + perf_counter() - start), events


def _status(client, path: str) -> float:
    return load.median_ms(client, f"{path}/status", _STATUSES)


def _status_after_an_event(client, path: str) -> float:
    """One that no cache holds."""
    times = []
    for _ in range(9):
        product.send_one(client, path)
        times.append(load.milliseconds(client, f"{path}/status"))
    return median(times)
