"""Assignment's latency, alone and beside a company's other traffic."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from threading import Event

import numpy as np

from benchmarks.mix.company import BOT, Company

_ASSIGNMENTS_A_SECOND = 50


def assignments(company: Company, seconds: float) -> tuple[float, float]:
    """The 99th percentile in ms, and the share answered before their commit. Each unit is new."""
    times, pending, keys = [], [], cycle(company.running)

    def assign() -> None:
        start = time.perf_counter()
        reply = company.post(f"/v1/experiments/{next(keys)}/assignments", {"unit": time.time_ns()})
        times.append((time.perf_counter() - start) * 1000)
        assert reply.get("exposure") != "lost", reply
        pending.append("exposure" in reply)

    deadline = time.monotonic() + seconds
    _paced(assign, _ASSIGNMENTS_A_SECOND, lambda: time.monotonic() > deadline)
    return float(np.percentile(times, 99)), float(np.mean(pending))


def under_load(company: Company, seconds: float, rows: int) -> tuple[float, float]:
    """With outcomes, OFREP calls, statuses, a bot, and uploads of `rows` rows one after another."""
    company.register("upload", metrics=[{"key": "bought", "type": "binary", "window": "none"}])
    lines = (f"@{row},{('control', 'green')[row % 2]},{row % 9 == 0:d}\n" for row in range(rows))
    file, uploads, keys = "".join(lines).encode(), count(), cycle(company.running)

    def upload() -> None:
        body = b"unit,variant,bought\n" + file.replace(b"@", b"%d-" % next(uploads))
        path = "/v1/experiments/upload/events"
        company.client.post(path, content=body, timeout=600).raise_for_status()

    def evaluate() -> None:
        context = {"context": {"targetingKey": str(time.time_ns())}}
        company.post(f"/ofrep/v1/evaluate/flags/{next(keys)}", context)

    def status() -> None:
        company.client.get(f"/v1/experiments/{next(keys)}/status").raise_for_status()

    senders = [
        *[(lambda: company.send(1, 1), 30)] * 4,
        (evaluate, 30),
        (status, 20),
        (lambda: company.send(1, 1, BOT), 5),
        (upload, 1),
    ]
    done = Event()
    with ThreadPoolExecutor(len(senders)) as pool:
        sending = [pool.submit(_paced, send, rate, done.is_set) for send, rate in senders]
        try:
            return assignments(company, seconds)
        finally:
            done.set()
            for sender in sending:
                sender.result()


def _paced(send: Callable[[], object], rate: float, is_over: Callable[[], bool]) -> None:
    while not is_over():
        start = time.monotonic()
        send()
        time.sleep(max(0, start + 1 / rate - time.monotonic()))
