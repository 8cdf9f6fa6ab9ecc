"""How long the dashboard's pages take to render: `python -m benchmarks.pages`."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import httpx
from numpy.random import Generator, default_rng

from peekproof.cli.demo_server import throwaway_service

_METRICS = ("purchase", "sign_up", "click")
_PAGES = (
    "/",
    "/?limit=500",
    "/experiments/large",
    "/experiments/windowed",
    "/catalogue",
    "/plan",
    "/impact?metric=purchase",
)
_FORM = {
    "variant.name": ["a", "b"],
    "variant.weight": [50, 50],
    "metric.use": "purchase",
    "metric.role": "primary",
    "units_per_day": 2000,
}


def register(client: httpx.Client, key: str, units: int) -> None:
    metrics = [{"key": name, "type": "binary", "window": "none"} for name in _METRICS]
    plan = {"key": key, "variants": ["a", "b"], "source": "totals", "sample_size": units}
    client.post("/v1/experiments", json=plan | {"metrics": metrics}).raise_for_status()


def report(client: httpx.Client, key: str, units: int, random: Generator) -> None:
    def arm() -> dict[str, Any]:
        return {"n": units // 2, "mean": random.binomial(units // 2, 0.1) / (units // 2)}

    totals = {name: {"a": arm(), "b": arm()} for name in _METRICS}
    client.post(f"/v1/experiments/{key}/totals", json={"totals": totals}).raise_for_status()


def shop(client: httpx.Client, random: Generator) -> None:
    """Twelve days of an experiment with three 7-day windows, at 2,000 units a day."""
    sized = {"type": "binary", "window": "P7D", "baseline": 0.1, "mde": {"relative": 0.05}}
    plan = {"key": "windowed", "variants": ["a", "b"]}
    plan_metrics = {"metrics": [sized | {"key": name} for name in _METRICS]}
    client.post("/v1/experiments", json=plan | plan_metrics).raise_for_status()
    now = datetime.now(UTC)
    for day in range(12, 0, -1):
        events = [
            {
                "unit": f"{day}-{unit}",
                "variant": "ab"[unit % 2],
                "time": (now - timedelta(days=day - unit / 2000)).isoformat(),
                "values": {name: 1 for name in _METRICS if random.random() < 0.1},
            }
            for unit in range(2000)
        ]
        client.post("/v1/experiments/windowed/events", json=events).raise_for_status()
    settled = client.post("/v1/experiments/windowed/settle", json={"through": now.isoformat()})
    settled.raise_for_status()


def measure(name: str, request: Callable[[], httpx.Response], change: Callable[[], object]) -> None:
    """Something changes before each request, as it would while live."""
    times, work = [], []
    for _ in range(21):
        change()
        start, cpu = time.perf_counter(), time.process_time()
        request().raise_for_status()
        times.append(1000 * (time.perf_counter() - start))
        work.append(1000 * (time.process_time() - cpu))
        if len(work) == 1:
            time.sleep(2)  # A first page is read, while the other templates are compiled.
    print(
        f"{name:24} median {median(times):5.1f} ms, {median(work):5.1f} ms of processor time "
        f"({work[0]:.0f} ms at first)"
    )


def main() -> None:
    with throwaway_service(0, plans=(), launch=0) as service:
        headers = {"Authorization": f"Bearer {service.key}"}
        client = httpx.Client(base_url=service.url, headers=headers, timeout=60)
        random = default_rng(1)
        for name in (*_METRICS, *(f"unused-{number}" for number in range(27))):
            definition = {"type": "binary", "window": "none"}
            client.put(f"/v1/metrics/{name}", json=definition).raise_for_status()
        for number in range(498):
            register(client, f"small-{number}", 20_000)
            report(client, f"small-{number}", 10_000, random)
            if number < 400:
                stop = {"ship": "ab"[number % 4 == 0]}
                client.post(f"/v1/experiments/small-{number}/stop", json=stop).raise_for_status()
        shop(client, random)
        register(client, "large", 10_000_000)
        sizes, visitors, gains = count(50_000, 50_000), count(), count(10, 0.1)

        def grow() -> None:
            report(client, "large", next(sizes), random)

        def visit() -> None:
            event = {"unit": next(visitors), "variant": "a", "time": datetime.now(UTC).isoformat()}
            client.post("/v1/experiments/windowed/events", json=event).raise_for_status()

        def preview() -> httpx.Response:
            return client.post("/plan/preview", data=_FORM | {"metric.effect": next(gains)})

        for _ in range(200):
            grow()
        time.sleep(5)  # Or the first page would be charged with analysing all of those.
        for path in _PAGES:
            measure(path, partial(client.get, path), visit if "windowed" in path else grow)
        measure("/plan/preview", preview, grow)


if __name__ == "__main__":
    main()
