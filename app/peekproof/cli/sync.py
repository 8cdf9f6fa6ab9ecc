"""`peekproof sync`."""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from peekproof.cli.client import Client, Server, experiment_path
from peekproof.errors import ConflictError, InvalidInputError

if TYPE_CHECKING:
    from peekproof.design.registration import Registration


def sync(
    key: Annotated[str, typer.Argument(help='An experiment with "source": "totals".')],
    url: Annotated[
        str, typer.Option(envvar="PEEKPROOF_WAREHOUSE_URL", help="The warehouse's SQLAlchemy URL.")
    ],
    sql: Annotated[
        Path,
        typer.Option(
            exists=True,
            dir_okay=False,
            help="The file that holds a query with a row for each unit: unit, variant, "
            "exposed_at, and a column for each value, covariate and segment.",
        ),
    ],
    window: Annotated[
        str | None,
        typer.Option(
            help="For metrics registered with no window, how long a unit's values take, such as "
            "P7D: units exposed more recently than that, plus the plan's grace, are left out. Or "
            "none, if every row is final."
        ),
    ] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Send totals that were questioned, and are right.")
    ] = False,
    server: Server = None,
) -> None:
    """Add up a query inside your warehouse, and send the totals."""
    from peekproof.engine.experiment import Registered
    from peekproof.integrations.warehouse.finality import leaves_out_recent_units
    from peekproof.integrations.warehouse.summary import summarise

    try:
        query = sql.read_text("utf-8-sig")
    except UnicodeError:
        raise InvalidInputError(f"{sql} is not UTF-8 text.") from None
    client, path = Client(server), experiment_path(key)
    registered = Registered.model_validate(client.request("GET", path))
    registered.check_takes("totals")
    if registered.state != "running":
        raise ConflictError(f"{key!r} is {registered.state}, so it takes no more totals.")

    cutoffs = _cutoffs(registered.registration, window)
    summary = summarise(url, query, registered.registration, cutoffs)
    unsure = summary.totals.keys() - cutoffs.keys()
    if unsure and not (window or leaves_out_recent_units(query)):
        raise InvalidInputError(
            f"Nothing was sent: {min(unsure)!r} has no window, and values that still grow give "
            "false verdicts. Give --window none if every row is final. Otherwise return "
            "`exposed_at` and give --window P7D, say, to leave out the units that are too recent."
        )
    for warning in summary.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    totals = {
        metric: {variant: arm.model_dump() for variant, arm in arms.items()}
        for metric, arms in summary.totals.items()
    }
    receipt = client.request("POST", f"{path}/totals", json={"totals": totals, "confirm": confirm})
    units = max(sum(arm.n for arm in arms.values()) for arms in summary.totals.values())
    news = "" if receipt["added_units"] else " None is new, so no look was taken."
    print(f"Sent the totals of {units:,} units.{news}")
    status = client.request("GET", f"{path}/status")
    print(f"Verdict: {status['verdict']}. {status['summary']}")


def _cutoffs(registration: "Registration", window: str | None) -> dict[str, datetime]:
    """Each metric waits for the longer of its own window and the one given."""
    from peekproof.design.fields import check_duration, duration_micros
    from peekproof.timing import MICROSECOND

    if window == "none":
        return {}
    try:
        given = duration_micros(check_duration(window)) if window else 0
    except ValueError as error:
        raise InvalidInputError(f"For --window, {error}.") from None
    settled = datetime.now(UTC) - duration_micros(registration.grace) * MICROSECOND
    return {
        metric.key: settled - max(given, metric.queried.end if metric.queried else 0) * MICROSECOND
        for metric in registration.metrics
        if window or metric.queried
    }
