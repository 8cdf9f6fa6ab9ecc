"""`peekproof status`."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from peekproof.cli.client import Client, KeyArgument, Server, experiment_path

if TYPE_CHECKING:
    from peekproof.verdicts.status import Status

_PAUSE_SECONDS = 1.0


def status(
    key: KeyArgument,
    watch: Annotated[
        bool, typer.Option("--watch", help="Follow it until it has a verdict.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's JSON reply.")] = False,
    server: Server = None,
) -> None:
    """Show an experiment's verdict, results and health."""
    from rich.live import Live

    from peekproof.cli.status_report import report
    from peekproof.cli.terminal import plain_console
    from peekproof.design.older import read_served
    from peekproof.verdicts.status import Status

    client, path, console = Client(server), experiment_path(key), plain_console()
    registration = read_served(client.request("GET", path)["registration"])

    def read() -> "Status":
        return Status.model_validate(client.request("GET", f"{path}/status"))

    latest = read()
    with (
        suppress(KeyboardInterrupt),
        Live(console=console, auto_refresh=False, transient=True) as live,
    ):
        shown = ""
        while watch and latest.verdict == "continue":
            if console.is_terminal:
                live.update(report(registration, latest, datetime.now(UTC)), refresh=True)
            elif latest.summary != shown and not as_json:
                console.print(shown := latest.summary, soft_wrap=True)
            time.sleep(_PAUSE_SECONDS)
            latest = read()
    if as_json:
        print(latest.model_dump_json(indent=2))
    else:
        console.print(report(registration, latest, datetime.now(UTC)), soft_wrap=False)
