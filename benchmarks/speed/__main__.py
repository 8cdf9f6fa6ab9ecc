"""`python -m benchmarks.speed`: needs Linux, `wrk`, and PostgreSQL's server programs."""

import argparse
from tempfile import TemporaryDirectory

from benchmarks.speed import product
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
        f"Peak memory at {many} units": f"{ours['memory']:.0f} MB",
        f"Longest wait while {units:,} windows close": ms("closing stall"),
        f"First event after a restart, at {many}": f"{ours['first event']:.1f} s",
        "Longest wait for another experiment meanwhile": ms("restart stall"),
    }
    print(f"\n| Measure | {name} |\n|---|---|")
    for measure, figure in rows.items():
        print(f"| {measure} | {figure} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--units", type=int, default=1_000_000, help="how many to prefill")
    parser.add_argument("--seconds", type=int, default=10, help="for each run of single events")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    options = parser.parse_args()

    def run(name, baseline_url, url):
        figures = product.measure(baseline_url, url, folder, options.units, options.seconds)
        report(name, options.units, *figures)

    with TemporaryDirectory() as folder:
        if options.only != "PostgreSQL":
            run("SQLite", f"sqlite:///{folder}/baseline.db", f"sqlite:///{folder}/peekproof.db")
        if options.only != "SQLite":
            with Cluster() as cluster:
                run("PostgreSQL", cluster.new_database(), cluster.new_database())


if __name__ == "__main__":
    main()
