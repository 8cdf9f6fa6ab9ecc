"""What aliases cost people who have none: python -m benchmarks.alias_cost [--postgres]

The writer's and the assigner's own work, without HTTP, in turns with and without the look-up of
ids. The time is the processor's, PostgreSQL's included.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import patch

from peekproof.serving.enrolments import Enrolments
from peekproof.store import aliases
from peekproof.store.database import Database
from peekproof.units.intake import unit_key
from peekproof.units.links import Persons
from tests.live import REVENUE, Rig, at
from tests.postgres import Cluster

LINKS, TURNS = 200_000, 25
_ids = count()


def _seconds(database: Database) -> float:
    """Of this process, and of the PostgreSQL processes that serve it."""
    if database.is_sqlite:
        return time.process_time()
    with database.read() as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        files = [Path(f"/proc/{pid}/schedstat") for (pid,) in connection.exec_driver_sql(query)]
    return time.process_time() + sum(int(file.read_text().split()[0]) for file in files) / 1e9


def _ingest(rig: Rig, requests: int, size: int) -> None:
    for _ in range(requests):
        event = {"variant": "green", "time": at(), "id": 1, "values": {"revenue": 5}}
        rig.send([event | {"unit": next(_ids)} for _ in range(size)])


def _assign(rig: Rig, enrolments: Enrolments, rounds: int, size: int) -> None:
    for _ in range(rounds):
        enrolments.find([([rig.experiment], unit_key(next(_ids))) for _ in range(size)])


def _ratio(database: Database, work: Callable[[], None]) -> str:
    def spent() -> float:
        start = _seconds(database)
        work()
        return _seconds(database) - start

    times: dict[bool, list[float]] = {False: [], True: []}
    # In a fixed order, one side could get all the commits that store a snapshot.
    for looks_up in Random(0).sample([False, True] * TURNS, 2 * TURNS):
        with nullcontext() if looks_up else patch.object(aliases.Linked, "persons_of", _nobody):
            times[looks_up].append(spent())
    without = median(times[False])
    return f"{median(times[True]) / without:.2f} times {without * 1000:.0f} ms"


def _nobody(*_: object) -> Persons:
    return {}


def _measure(database: Database) -> None:
    rig, enrolments = Rig.register(database, REVENUE | {"window": "P7D"}), Enrolments(database)
    cases = {
        "10 commits of 1 event": partial(_ingest, rig, 10, 1),
        "1 commit of 1,000 events": partial(_ingest, rig, 1, 1000),
        "30 reads of 1 assignment": partial(_assign, rig, enrolments, 30, 1),
        "30 reads of 50 assignments": partial(_assign, rig, enrolments, 30, 50),
    }
    for links in (0, LINKS):
        for start in range(1, links, 1000):
            numbers = range(start, start + 1000)
            persons = {(unit_key(f"user-{n}"), unit_key(f"visitor-{n}")): n for n in numbers}
            with database.write() as connection:
                aliases.save(connection, persons, {was: n for (_, was), n in persons.items()})
            # So that both keep up with the links.
            _ingest(rig, 1, 1)
            _assign(rig, enrolments, 1, 1)
        for name, work in cases.items():
            print(f"{links:,} links, {name}: {_ratio(database, work)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    with ExitStack() as stack:
        if parser.parse_args().postgres:
            url = stack.enter_context(Cluster()).new_database()
        else:
            url = f"sqlite:///{stack.enter_context(TemporaryDirectory())}/cost.db"
        database = Database(url)
        stack.callback(database.close)
        database.migrate()
        _measure(database)


if __name__ == "__main__":
    main()
