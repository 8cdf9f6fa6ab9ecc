"""Makes load on loopback, and times it."""

import random
import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Template

import numpy as np

BATCH = 5000
BATCH_CONNECTIONS = 2


def single_events(client, path, event, seconds, numbers=1, connections=64):
    """Events a second and the 99th percentile in ms. `$number` is random, up to `numbers`."""
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}",
        "--timeout=30",
        "-s",
        Path(__file__).with_name("events.lua"),
    ]
    command += ["-H", "Content-Type: application/json"]
    command += ["-H", f"Authorization: {client.headers.get('Authorization', 'none')}"]
    command += [str(client.base_url), "--", path, event, str(numbers), secrets.token_hex(8)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate, p99, failed = output.splitlines()[-1].split()
    if int(failed):
        print(f"  ({failed} requests to {path} failed, and are not counted)")
    return float(rate), float(p99)


def make_batches(event, count, size=BATCH):
    """Bodies of new units with random ids, from a template of one event."""
    shapes = [
        Template(event).safe_substitute(variant=variant, value=value).split("$unit")
        for variant in ("control", "green")
        for value in [1] + [0] * 9
    ]

    def batch():
        events = (random.randbytes(16).hex().join(s) for s in random.choices(shapes, k=size))
        return f"[{','.join(events)}]".encode()

    return [batch() for _ in range(count)]


def send_batches(client, path, bodies):
    """Events a second."""

    def send(body):
        reply = client.post(path, content=body, headers={"Content-Type": "application/json"})
        assert reply.json()["accepted"] == BATCH, reply.text

    start = time.perf_counter()
    with ThreadPoolExecutor(BATCH_CONNECTIONS) as pool:
        list(pool.map(send, bodies))
    return len(bodies) * BATCH / (time.perf_counter() - start)


def milliseconds(client, path):
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return (time.perf_counter() - start) * 1000


def median_ms(client, path, count):
    return float(np.median([milliseconds(client, path) for _ in range(count)]))


def latencies_during(work, client, path):
    """The times of polls made while `work` runs."""
    times = []
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            times.append(milliseconds(client, path))
            time.sleep(0.005)
        working.result()
    return times
