"""`python -m benchmarks.speed`: needs Linux, `wrk`, and PostgreSQL's server programs."""

import argparse
import os
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import product, release, replays
from tests.postgres import Cluster


def report(name, units, base, ours):
    def rate(measure):
        ratio = ours[measure] / base[measure]
        return f"{ours[measure]:,.0f}/s against {base[measure]:,.0f}/s: {ratio:.1f}×"

    def share(measure):
        return f"{ours[measure]:.2f} of that rate"

    def ms(measure):
        return f"{ours[measure]:.{2 if ours[measure] < 10 else 0}f} ms"

    many, faster = f"{10 * units:,}", f"{base['status'] / ours['status']:,.0f}×"
    rows = {
        "Single events, 64 connections": f"{rate('singles')}; p99 {ms('singles p99')}",
        "The same, over 100 experiments of 5 metrics": rate("spread"),
        "Batches of 5,000": rate("batches"),
        f"Batches at {many} units": share("batches large"),
        "Batches with a window": share("windowed"),
        f"Status at {units:,} units": f"{ms('status')} against {base['status']:,.0f} ms: {faster}",
        f"Status at 1,000 and at {many}": f"{ms('status small')} and {ms('status large')}",
        "Status while batches flow": f"p99 {ms('status p99')}",
        "200 statuses in one list call": ms("list"),
        "Disk for a unit with one value": f"{ours['disk']:.0f} B against {base['disk']:.0f} B",
        f"Peak memory at {many} units": (
            f"{ours['memory']:.0f} MB; {ours['memory assigning']:.0f} MB once it assigns too"
        ),
        f"Longest wait while {units:,} windows close": ms("closing stall"),
        f"First event after a restart, at {many}": f"{ours['first event']:.2f} s",
        "Longest wait for another experiment meanwhile": ms("restart stall"),
    }
    print(f"\n| Measure | {name} |\n|---|---|")
    for measure, figure in rows.items():
        print(f"| {measure} | {figure} |", flush=True)


def report_against(name, rows):
    print(f"\n| Measure | {name} | Release 0.2.0 | Speed |\n|---|---|---|---|")
    for measure, ours, theirs, ratio in rows:
        print(f"| {measure} | {ours} | {theirs} | {ratio:.2f}× |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=1_000_000, help="how many to prefill")
    parser.add_argument("--seconds", type=int, default=10, help="for each run of single events")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL", "replay"])
    parser.add_argument("--against", type=Path, help="a checkout of release 0.2.0, to run beside")
    parser.add_argument("--no-baseline", action="store_true", help="only the rows of --against")
    options, numbers = parser.parse_args(), count()
    if not options.against and (options.no_baseline or options.only == "replay"):
        parser.error("there is nothing to run without --against")
    sizes = options.units, options.seconds

    def run(name, new_url):
        if not options.no_baseline:
            report(name, options.units, *product.measure(new_url(), new_url(), folder, *sizes))
        if options.against:
            report_against(name, release.measure(options.against, new_url, folder, options.units))

    with TemporaryDirectory() as folder:
        if options.only in (None, "SQLite"):
            run("SQLite", lambda: f"sqlite:///{folder}/{next(numbers)}.db")
        if options.only in (None, "PostgreSQL"):
            # A database's processes are found by its name, which no other cluster may use.
            with Cluster() as cluster:
                run("PostgreSQL", lambda: cluster.new_database(f"s{os.getpid()}x{next(numbers)}"))
        if options.against and options.only in (None, "replay"):
            row = replays.measure(options.against, Path(folder), options.units * 2 // 5)
            report_against("This checkout", [row])


if __name__ == "__main__":
    main()
