"""`peekproof demo`."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from random import Random
from typing import TYPE_CHECKING, Annotated

import typer

from peekproof.cli.client import Client, experiment_path
from peekproof.cli.demo_experiments import SCENARIOS, EventJson, Scenario
from peekproof.timing import DAY, from_micros, wall_clock

if TYPE_CHECKING:
    from rich.table import Table

    from peekproof.verdicts.status import Status

_BATCHES = 100
_SECONDS_A_BATCH = 0.25
# Long enough ago that every window has ended by now.
_DAYS_SINCE_LAUNCH = 30


def demo(
    wait: Annotated[
        bool | None,
        typer.Option(
            "--wait/--no-wait",
            help="Stream at a pace to watch, and serve until Ctrl-C. The default on a terminal.",
            show_default=False,
        ),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    seed: Annotated[int, typer.Option(help="Another seed draws other users.")] = 1,
) -> None:
    """Run seven made-up experiments on a throwaway service, and watch their verdicts arrive."""
    from rich.live import Live

    from peekproof.cli.demo_server import throwaway_service
    from peekproof.cli.status_report import label
    from peekproof.cli.terminal import plain_console

    console = plain_console()
    wait = sys.stdout.isatty() if wait is None else wait
    # Being told to end is like Ctrl-C: the database is still removed.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    launch, plans = wall_clock() - _DAYS_SINCE_LAUNCH * DAY, [s.registration for s in SCENARIOS]
    with suppress(KeyboardInterrupt), throwaway_service(port, plans, launch) as service:
        client = Client(service.url, service.key)
        streams = [_stream(client, scenario, seed, launch) for scenario in SCENARIOS]
        statuses = [next(stream) for stream in streams]
        console.print(f"Dashboard (this link signs you in, once): {service.link}", soft_wrap=True)
        console.print(f"Admin key: {service.key}\n", soft_wrap=True)
        with Live(_progress(statuses), console=console, auto_refresh=False) as live:
            while any(_outcome(status) == "continue" for status in statuses):
                due = time.monotonic() + _SECONDS_A_BATCH * wait
                statuses = [next(s, last) for s, last in zip(streams, statuses, strict=True)]
                live.update(_progress(statuses), refresh=True)
                time.sleep(max(0, due - time.monotonic()))
        console.line(not console.is_terminal)
        for scenario, status in zip(SCENARIOS, statuses, strict=True):
            console.print(f"\n{status.key}:", label(_outcome(status)), style="bold")
            console.print(status.summary, soft_wrap=not console.is_terminal)
            if scenario.ships and status.verdict == "better":
                console.print(_roll_out(client, status), soft_wrap=not console.is_terminal)
        if not wait:
            console.print("\nThe demo's service has ended. To keep it up, add --wait.")
            return
        console.print(f"\nThe dashboard stays up at {service.url} until you press Ctrl-C.")
        while True:
            time.sleep(60)


def _stream(client: Client, scenario: Scenario, seed: int, launch: int) -> Iterator["Status"]:
    """Peeks at the status after every batch, until there is a verdict or an alarm."""
    from peekproof.verdicts.status import Status

    random, path, sent = Random(seed), experiment_path(scenario.registration["key"]), 0
    to_come: list[tuple[float, EventJson]] = []

    def time_of(day: float) -> str:
        return from_micros(launch + round(day * DAY)).isoformat()

    while True:
        yield (status := Status.model_validate(client.request("GET", f"{path}/status")))
        if _outcome(status) != "continue":
            return
        units = range(sent, sent := sent + status.sample_size // _BATCHES)
        events = [event | {"unit": unit} for unit in units for event in scenario.events(random)]
        if not (pace := scenario.units_a_day):
            client.request("POST", f"{path}/events", json=events)
            continue
        today = sent / pace
        to_come += [(event["unit"] / pace + event.pop("days"), event) for event in events]
        to_come.sort(key=lambda timed: timed[0])
        events = [event | {"time": time_of(day)} for day, event in to_come if day < today]
        del to_come[: len(events)]
        client.request("POST", f"{path}/events", json=events)
        client.request("POST", f"{path}/settle", json={"through": time_of(today)})


def _roll_out(client: Client, status: "Status") -> str:
    """Ships the winner, and says what a new unit is then served."""
    path = experiment_path(status.key)
    client.request("POST", f"{path}/stop", json={"ship": status.winner, "reason": "It won."})
    served = client.request("POST", f"{path}/assignments", json={"unit": "newcomer"})["variant"]
    return f"Rolled out: everyone is now served {served}. The Impact page counts its gain."


def _outcome(status: "Status") -> str:
    return "alarm" if status.alarms and status.verdict == "continue" else status.verdict


def _progress(statuses: list["Status"]) -> "Table":
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table

    from peekproof.cli.status_report import label
    from peekproof.web.wording import progress

    columns = ("Experiment", "The truth", "Sample", Column(justify="right", width=4), "Verdict")
    table = Table(*columns, box=None, pad_edge=False)
    for scenario, status in zip(SCENARIOS, statuses, strict=True):
        bar = ProgressBar(1, status.progress, 10, complete_style="blue", finished_style="blue")
        table.add_row(
            status.key, scenario.truth, bar, progress(status.progress), label(_outcome(status))
        )
    return table
