"""One experiment beside the textbook baseline, and then at ten million people."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.speed import load, product, yardstick
from tests.server import Server

_PEOPLE, _BASELINES_UNITS, _SECONDS = 10_000_000, 100_000, 3


def measure(new_url: Callable[[], str], folder: str, scale: float) -> Iterator[tuple[str, ...]]:
    people, url = round(_PEOPLE * scale), new_url()
    with Server(url, folder) as server:
        client = server.client
        product.register_all(client, people // 10, many=0)
        with yardstick.serving(new_url(), _BASELINES_UNITS) as (baseline, _):
            theirs, ours = product.batches(baseline, client, turns=3)
            yield "Batches against the baseline's", f"{ours:,.0f}/s: {ours / theirs:.1f}×", "20×"
            (theirs, _), (ours, _) = product.singles(baseline, server, _SECONDS)
            figure = f"{ours:,.0f}/s: {ours / theirs:.1f}×"
            yield "Single events against the baseline's", figure, "20×"

        def expose(first: int) -> None:
            pairs = (
                b'{"unit":%d,"variant":"control"},{"unit":%d,"variant":"green"}' % (unit, unit + 1)
                for unit in range(first, first + load.BATCH, 2)
            )
            body = b"[%s]" % b",".join(pairs)
            client.post(f"{product.BIG}/events", content=body).raise_for_status()

        with ThreadPoolExecutor(load.BATCH_CONNECTIONS) as pool:
            list(pool.map(expose, range(product.units_of(client), people, load.BATCH)))
        found = product.memory(server) | product.restart(server)
        figure = f"{found['memory']:.0f} MB; {found['memory assigning']:.0f} MB once it assigns too"
        yield f"Peak memory at {people:,} people", figure, "400 MB"
        yield "The first write after a start, then", f"{found['first event']:.2f} s", "1 s"
