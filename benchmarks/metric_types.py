"""How fast each type of metric ingests, as a share of a windowed mean's rate.

`python -m benchmarks.metric_types`. Every type gets the same events, shuffled, over HTTP into
SQLite, and then a status. The time is the processor's, and each type's best turn counts.
"""

import argparse
import json
import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory
from time import process_time

from peekproof.store.database import Database
from tests.live import Live, serving

BATCH = 5000
STEPS = ["view", "cart", "paid"]
WEEK = {"key": "paid", "window": "P7D"}
# The first is the yardstick.
TYPES = {
    "mean": WEEK | {"type": "mean"},
    "mean with a delay": WEEK | {"type": "mean", "delay": "P1D", "window": "P6D"},
    "rate with a delay": WEEK | {"type": "binary", "delay": "P1D", "window": "P6D"},
    "funnel": WEEK | {"type": "funnel", "steps": STEPS},
    "quantile": WEEK | {"type": "quantile", "quantile": 0.95},
    "mean with a cap by quantile": WEEK | {"type": "mean", "cap": {"quantile": 0.99}},
}
VALUES_A_UNIT = (3, 300)


def batches(metric, size, values_a_unit):
    """Each event has one value that the metric reads, so that no type has less to do."""
    rng, names = random.Random(1), metric.get("steps", ["paid"])
    start, events = datetime.now(UTC) - timedelta(days=15), []
    for unit in range(size // (1 + values_a_unit)):
        at, variant = start + timedelta(days=7 * rng.random()), rng.choice(["control", "green"])
        events.append({"unit": unit, "time": at.isoformat(), "variant": variant})
        for number, age in enumerate(sorted(7 * rng.random() for _ in range(values_a_unit))):
            time, amount = (at + timedelta(days=age)).isoformat(), rng.lognormvariate(3, 1)
            values = {names[number % len(names)]: amount}
            events.append({"unit": unit, "time": time, "id": number, "values": values})
    rng.shuffle(events)
    return [json.dumps(events[at : at + BATCH]) for at in range(0, len(events), BATCH)]


def rate(api, metric, size, values_a_unit):
    live, bodies = Live(api, metric, sample_size=size), batches(metric, size, values_a_unit)
    start = process_time()
    accepted = sum(live.send(body)["accepted"] for body in bodies)
    assert live.status["results"]
    return accepted / (process_time() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=60_000)
    parser.add_argument("--turns", type=int, default=3)
    options, rates = parser.parse_args(), defaultdict(list)
    with TemporaryDirectory() as folder:
        Database(url := f"sqlite:///{folder}/types.db").migrate()
        with serving(url) as api:
            for values in VALUES_A_UNIT * options.turns:
                for name, metric in TYPES.items():
                    rates[name, values].append(rate(api, metric, options.events, values))
    print("| Events a second |", *(f"{v} values a unit |" for v in VALUES_A_UNIT))
    print("|---" * (1 + len(VALUES_A_UNIT)) + "|")
    for name in TYPES:
        best = ((max(rates[name, v]), max(rates["mean", v])) for v in VALUES_A_UNIT)
        print(f"| {name} |", *(f"{own:,.0f} ({own / mean:.2f}) |" for own, mean in best))


if __name__ == "__main__":
    main()
