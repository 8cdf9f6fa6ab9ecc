"""Times `peekproof replay` on a shop's file, beside release 0.2.0's."""

import json
import os
import resource
import subprocess
import time
from functools import partial
from pathlib import Path

from benchmarks import routes
from benchmarks.speed import product, servers
from tests.server import peak_memory

_BUYERS = 1 / 3


def write_shop(folder: Path, events: int) -> None:
    """Exposures with a segment, then a third as many purchases."""
    units = round(events / (1 + _BUYERS))
    exposures, purchases = routes.shop(units)
    (folder / "shop.csv").write_text(routes.as_csv(exposures + purchases[:: round(1 / _BUYERS)]))
    (folder / "first.csv").write_text(routes.as_csv(exposures[:1000]))
    (folder / "plan.json").write_text(json.dumps(routes.plan("shop", units)))


def measure(release: Path, folder: Path, events: int) -> tuple[str, str, str, float]:
    """The row's name, our figures, 0.2.0's, and how many times as fast we are."""
    write_shop(folder, events)
    for each in (None, release):
        _run(each, folder, "first.csv")
    runs = (partial(_run, each, folder, "shop.csv") for each in (None, release))
    figures = product.in_turns(*runs, turns=3)
    cells = ("{:.1f} s, {:.1f} s of CPU, {:.0f} MB".format(*each) for each in figures)
    return f"`replay` of {events:,} windowed events", *cells, figures[1][0] / figures[0][0]


def _run(release: Path | None, folder: Path, file: str) -> tuple[float, float, float]:
    """Seconds, the start included; those of the processor; and the peak of memory in MB."""
    command, environment = servers.program(release)
    command += ["replay", "plan.json", file, "--through", routes.THROUGH]
    # An installed program is compiled once, not at each start. The first, short run does that.
    environment |= {"PYTHONPYCACHEPREFIX": str(folder / "compiled"), "PYTHONDONTWRITEBYTECODE": ""}
    start, used, peak = time.perf_counter(), _children_seconds(), 0.0
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak = peak_memory(process.pid) or peak
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, _children_seconds() - used, peak


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
