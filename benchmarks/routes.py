"""Times the routes, pages and commands that the speed benchmark does not, at two sizes.

`python -m benchmarks.routes [--postgres]`. The data are a shop's: exposures with a segment, then
purchases that add up within a window.
"""

import argparse
import gzip
import json
import random
import time
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

from tests.postgres import Cluster
from tests.server import Server

SIZES = (1000, 100_000)
START = datetime(2026, 1, 1, tzinfo=UTC)
THROUGH = "2026-02-01T00:00:00Z"
COLUMNS = ("unit", "variant", "time", "platform", "id", "revenue")


def plan(key, units):
    revenue = {"key": "revenue", "type": "mean", "window": "P7D", "cap": [0, 500]}
    bought = {"key": "bought", "type": "binary", "window": "P7D", "field": "revenue"}
    return {
        "key": key,
        "variants": ["control", "green"],
        "sample_size": units,
        "segments": {"platform": ["ios", "android", "web"]},
        "metrics": [revenue, bought],
    }


def shop(units):
    """An exposure for each unit, and a purchase for each too."""
    exposures, purchases = [], []
    for number in range(units):
        unit, at = random.randbytes(12).hex(), START + timedelta(days=14 * number / units)
        variant, platform = random.choice(["control", "green"]), random.choice(["ios", "web"])
        exposure = {"variant": variant, "segments": {"platform": platform}}
        exposures.append({"unit": unit, "time": at.isoformat(), **exposure})
        later = (at + timedelta(days=9 * random.random())).isoformat()
        values = {"revenue": round(random.lognormvariate(3, 1), 2)}
        purchases.append({"unit": unit, "time": later, "id": number, "values": values})
    return exposures, sorted(purchases, key=lambda event: event["time"])


def as_csv(events):
    flat = (event | event.get("segments", {}) | event.get("values", {}) for event in events)
    rows = [COLUMNS, *([str(event.get(name, "")) for name in COLUMNS] for event in flat)]
    return "\n".join(map(",".join, rows))


def jobs(server, units):
    """Each job's name and how to do it, in an order in which they can be done."""
    client, key = server.client, f"shop-{units}"
    path, (exposures, purchases) = f"/v1/experiments/{key}", shop(units)

    def call(method, route, body=None):
        content = body if body is None or isinstance(body, str | bytes) else json.dumps(body)
        return lambda: client.request(method, route, content=content).raise_for_status()

    def command(*arguments):
        return partial(server.run, *arguments, check=True)

    def new(suffix, **fields):
        call("POST", "/v1/experiments", plan(f"{key}-{suffix}", units) | fields)()
        return f"{path}-{suffix}"

    get, post = partial(call, "GET"), partial(call, "POST")
    yield "Register", post("/v1/experiments", plan(key, units))
    yield "Plan", post("/v1/plans", plan(key, units))
    yield "Exposures, as JSON", post(f"{path}/events", exposures)
    yield "The same again", post(f"{path}/events", exposures)
    yield "Purchases, to `/v1/events`", post("/v1/events", purchases)
    lines = gzip.compress("\n".join(map(json.dumps, exposures)).encode())
    yield "Exposures, as gzipped NDJSON", post(f"{new('lines')}/events", lines)
    file = as_csv(exposures + purchases)
    yield "Both, as CSV", post(f"{new('csv')}/events", file)
    yield "Settle", post(f"{path}/settle", {"through": THROUGH})
    yield "History", get(f"{path}/history")
    yield "The experiment's page", get(f"/experiments/{key}")
    yield "Its results as CSV", get(f"/experiments/{key}/results.csv")
    yield "Erase a unit", call("DELETE", f"/v1/units/{exposures[0]['unit']}")
    yield "Export the log", get(f"{path}/log")

    (server.folder / "log").write_bytes(get(f"{path}/log")().content)
    (server.folder / "shop.csv").write_text(file)
    (server.folder / "plan.json").write_text(json.dumps(plan(key, units)))
    new("import")
    yield "`peekproof status`", command("status", key)
    yield "`peekproof import`", command("import", f"{key}-import", "shop.csv", "--through", THROUGH)
    yield "`peekproof replay`", command("replay", "plan.json", "shop.csv", "--through", THROUGH)
    yield "`peekproof verify`", command("verify", "log")
    if server.env["PEEKPROOF_DATABASE_URL"].startswith("sqlite"):
        yield "`peekproof backup`", command("backup", f"{key}.db")
    yield "Stop", post(f"{path}/stop", {"reason": "Done."})
    yield "Archive", post(f"{path}/archive")


def measure(url, folder, units):
    with Server(url, folder) as server:
        for name, job in jobs(server, units):
            start = time.perf_counter()
            job()
            yield name, 1000 * (time.perf_counter() - start)
        yield "Peak server memory, MB", server.peak_memory()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    figures = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster()) if options.postgres else None
        for units in SIZES * options.runs:
            with TemporaryDirectory() as folder:
                url = cluster.new_database() if cluster else f"sqlite:///{folder}/routes.db"
                for name, figure in measure(url, folder, units):
                    figures[name][units].append(figure)
    print("| Job, in ms |", *(f"{units:,} units |" for units in SIZES), "\n|---|---|---|")
    for name, sizes in figures.items():
        print(f"| {name} |", *(f"{median(runs):,.0f} |" for runs in sizes.values()))


if __name__ == "__main__":
    main()
