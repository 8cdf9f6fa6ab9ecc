"""python -m benchmarks.faults: needs Linux, PostgreSQL's server programs and PgBouncer."""

import shutil
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from benchmarks.faults import faults, trial

_CROWD = 300
_LARGEST_SMALL_DISK = 2**30

_POSTGRESQL = {
    faults.kill: 50,
    faults.kill_at_commit: 50,
    faults.cut_before_commit: 100,
    faults.cut_after_commit: 100,
    faults.crash_postgresql: 10,
    faults.freeze_holding_a_lock: 3,
    faults.overload: 1,
}
_SQLITE = {faults.fill_disk: 5, faults.kill: 20, faults.overload: 1}


def main(
    small_disk: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            file_okay=False,
            resolve_path=True,
            help="A file system of its own, up to 1 GiB, to fill for real under SQLite.",
        ),
    ] = None,
    scale: Annotated[float, typer.Option(min=0, help="Of the times that each strikes.")] = 1,
) -> None:
    if small_disk and shutil.disk_usage(small_disk).total > _LARGEST_SMALL_DISK:
        raise typer.BadParameter("It will be filled, so it may be 1 GiB at most.")
    postgresql, sqlite = (
        {fault: max(1, round(times * scale)) for fault, times in schedule.items()}
        for schedule in (_POSTGRESQL, _SQLITE)
    )
    with TemporaryDirectory() as folder, TemporaryDirectory(dir=small_disk) as data:
        passed = _report("PostgreSQL", trial.on_postgresql(Path(folder), postgresql, _CROWD))
        disk = Path(data) if small_disk else None
        passed &= _report("SQLite", trial.on_sqlite(Path(folder), sqlite, _CROWD, disk))
    raise typer.Exit(0 if passed else 1)


def _report(database: str, outcome: trial.Outcome) -> bool:
    print(f"\n{database}: {outcome.events:,} events acknowledged\n")
    print("| Fault | Times | Median recovery | Slowest |\n|---|---|---|---|")
    for fault, waits in outcome.recoveries.items():
        print(f"| {fault} | {len(waits)} | {median(waits):.1f} s | {max(waits):.1f} s |")
    verdict = outcome.findings or ["Nothing was lost or counted twice, and verify passed."]
    print("", *outcome.notes, *verdict, sep="\n", flush=True)
    return not outcome.findings


typer.run(main)
