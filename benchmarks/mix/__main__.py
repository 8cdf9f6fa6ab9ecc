"""`python -m benchmarks.mix`: needs Linux, `wrk`, PostgreSQL's server programs and PgBouncer."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.mix import latency, safety, scale
from benchmarks.mix.company import BATCH, BOT, BOTS_VALUES, CONNECTIONS, Company
from benchmarks.speed.servers import rest, server_of
from tests.postgres import Cluster

_TURNS = 3
_WAYS = f"in batches of {BATCH}", f"singly, {CONNECTIONS} connections", "singly, one connection"

Line = tuple[str, str, str]
"""What was measured, the figure, and the goal."""


def measure(name: str, new_url: Callable[[], str], folder: str, options: argparse.Namespace):
    start, lines = time.monotonic(), []
    for line in _lines(name, new_url, folder, options):
        print(f"{time.monotonic() - start:.0f} s:", *line[:2], file=sys.stderr)
        lines.append(line)
    print(f"\n| Measure | {name} | Goal |\n|---|---|---|")
    for line in lines:
        print(f"| {' | '.join(line)} |")
    print(f"\nThat took {time.monotonic() - start:.0f} s.", flush=True)


def _lines(
    name: str, new_url: Callable[[], str], folder: str, options: argparse.Namespace
) -> Iterator[Line]:
    yield from _company(name, new_url, folder, options)
    yield from scale.measure(new_url, folder, options.scale)
    yield safety.under_faults(name, folder)


def _company(
    name: str, new_url: Callable[[], str], folder: str, options: argparse.Namespace
) -> Iterator[Line]:
    def scaled(size: int) -> int:
        return max(1, round(size * options.scale))

    # Each with its release, its experiments, and a turn of the `_WAYS`: batches, or seconds.
    columns = {
        "1 experiment": (None, (1, 0), (scaled(30), 2, 2)),
        "100 + 200": (None, (100, 200), (scaled(30), 2, 2)),
    }
    if options.against:
        columns["0.2.0, 1 experiment"] = options.against, *columns["1 experiment"][1:]
        columns["0.2.0, 100 + 200"] = options.against, (100, 200), (1, 6, 3)
    releases, sizes, amounts = zip(*columns.values(), strict=True)
    with ExitStack() as stack:
        servers = [stack.enter_context(server_of(each, new_url(), folder)) for each in releases]
        with ThreadPoolExecutor(len(servers)) as pool:
            companies = list(pool.map(lambda s, n: Company(s, *n, scaled(20_000)), servers, sizes))
        for server in servers:
            rest(server)
        print(f"\n| {name}, an outcome | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
        for at, way in enumerate(_WAYS):
            turns = [
                [_turn(each, at, own[at]) for each, own in zip(companies, amounts, strict=True)]
                for _ in range(_TURNS)
            ]
            one, many, *old = figures = np.mean(turns, axis=0)
            cells = (f"{cpu:,.0f} µs, {disk:,.0f} B, {rate:,.0f}/s" for cpu, disk, rate in figures)
            print(f"| Sent {way} | {' | '.join(cells)} |", flush=True)
            cpu, disk, _ = many / one
            yield f"100 + 200 against 1, {way}", f"processor {cpu:.2f}×, disk {disk:.2f}×", "2×"
            if old:
                yield f"Rate against 0.2.0's, {way}", f"{many[2] / old[1][2]:.1f}×", "20×"
        for server in (servers[0], *servers[2:3]):
            server.kill()
        if options.against:
            yield safety.through_an_upgrade(companies[3])
        yield from _beside_a_bot(companies[1], max(3, 15 * options.scale), scaled)


def _turn(company: Company, way: int, amount: int) -> tuple[float, float, float]:
    send = company.send_singly if way else company.send
    return company.cost(partial(send, amount, (BATCH, CONNECTIONS, 1)[way]))


def _beside_a_bot(company: Company, seconds: float, scaled: Callable[[int], int]) -> Iterator[Line]:
    company.add_bot(scaled(BOTS_VALUES))
    cpu, disk, _ = company.cost(lambda: company.send(50, 1, BOT))
    yield "A bot's next outcome, in 30 experiments", f"{cpu / 1000:.1f} ms, {disk:,.0f} B", ""
    rest(company.server)
    idle, idly_pending = latency.assignments(company, seconds)
    loaded, pending = latency.under_load(company, seconds, scaled(400_000))
    figure = f"{loaded:.1f} ms against {idle:.1f} ms: {loaded / idle:.1f}×"
    yield "Assignment's 99th percentile, under the mix and idle", figure, "5×"
    yield "Its exposures that were `pending`", f"{pending:.0%} against {idly_pending:.0%}", ""
    yield "Peak memory under the mix", f"{company.server.peak_memory():.0f} MB", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of the people and the events")
    parser.add_argument("--against", type=Path, help="a checkout of release 0.2.0, to run beside")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    options, numbers = parser.parse_args(), count()
    with TemporaryDirectory() as folder:
        if options.only != "PostgreSQL":
            measure("SQLite", lambda: f"sqlite:///{folder}/{next(numbers)}.db", folder, options)
        if options.only != "SQLite":
            # A database's processes are found by its name, which no other cluster may use.
            with Cluster() as cluster:
                names = (f"mix{os.getpid()}x{number}" for number in numbers)
                measure("PostgreSQL", lambda: cluster.new_database(next(names)), folder, options)


if __name__ == "__main__":
    main()
