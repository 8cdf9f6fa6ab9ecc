"""`peekproof import`: send a file of events of any size."""

import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from peekproof.cli import files
from peekproof.cli.client import Client, Server, experiment_path
from peekproof.errors import Fault, InvalidInputError, PeekproofError

if TYPE_CHECKING:
    from peekproof.files.spool import Rows

_BATCH = 10_000
_BATCH_BYTES = 4_000_000
_FATES = ("accepted", "duplicates", "conflicts", "after_stop", "rejected")


def import_(
    context: typer.Context,
    key: Annotated[str, typer.Argument(help="The experiment's key.")],
    paths: files.FilesArgument,
    unit: files.UnitOption = None,
    variant: files.VariantOption = None,
    time: files.TimeOption = None,
    id: files.IdOption = None,
    values: files.ValuesOption = None,
    decimal: files.DecimalOption = None,
    dates: files.DatesOption = None,
    event: files.EventOption = None,
    where: files.WhereOption = None,
    skip_others: files.SkipOthersOption = False,
    whole_days: files.WholeDaysOption = False,
    sheet: files.SheetOption = None,
    through: files.ThroughOption = None,
    server: Server = None,
) -> None:
    """Check a file of events, then send it in time order. Running it again is safe."""
    from peekproof.cli.asking import asking
    from peekproof.design.older import read_served
    from peekproof.files.columns import Columns
    from peekproof.files.event_file import EventFile, checked_file
    from peekproof.files.formats import sources_of
    from peekproof.timing import from_micros, to_micros, wall_clock
    from peekproof.verdicts.status import Status

    if through and to_micros(through) > wall_clock():
        raise InvalidInputError("--through is in the future, so the file cannot be complete.")
    client, path = Client(server), experiment_path(key)
    stored = client.request("GET", path)["registration"]
    registration = read_served(stored)
    # Under an earlier release's rule, units close one by one, and one that is sent whole cannot
    # close unfinished. Only today's rule stores these two words, and under it a pause is harmless.
    may_close = registration.windowed and stored["min_duration"] not in ("auto", "none")
    # Later events would end a `min_duration` early for a metric that has no window.
    at_once = any(metric.window == "none" for metric in registration.metrics)
    by_unit = may_close and not (at_once and stored["min_duration"])
    counts = dict.fromkeys(_FATES, 0)
    faults: list[Fault] = []
    sources, cleanup = sources_of(paths), ExitStack()

    def check(**options: Any) -> EventFile:
        with files.progress_bar() as advance:
            file = checked_file(sources, registration, Columns(**options), wall_clock(), advance)
            return cleanup.enter_context(file)

    checked = asking(check, files.column_options(context))
    with cleanup, files.progress_bar() as advance:
        warnings, total = dict.fromkeys(checked.warnings), checked.spool.count
        misses = checked.spool.near_misses.values()
        batches = _naming(misses, checked.spool.ordered(_BATCH, by_unit=by_unit))
        try:
            for rows, body in chain.from_iterable(map(_bodies, batches)):
                headers = {"Content-Type": "application/json"}
                receipt = client.request("POST", f"{path}/events", content=body, headers=headers)
                counts = {fate: counts[fate] + receipt[fate] for fate in _FATES}
                warnings |= dict.fromkeys(receipt["warnings"])
                faults = faults or [
                    Fault(
                        location=checked.place(rows.lines[error["index"]]), detail=error["detail"]
                    )
                    for error in receipt["errors"]
                ]
                advance("Sending", sum(counts.values()) / total)
        except (KeyboardInterrupt, PeekproofError):
            hurried = may_close and not by_unit
            hurry = f" Do it within the grace, {registration.grace}, or units close unfinished."
            print(
                f"Stopped after {sum(counts.values()):,} of {total:,} events. Run the same command "
                f"again: none will count twice.{hurry if hurried else ''}",
                file=sys.stderr,
            )
            raise
    files.show_counts(counts, warnings)
    if faults:
        raise PeekproofError("The service rejected some events, and kept the rest.", faults)
    if through:
        moment = from_micros(to_micros(through)).isoformat()
        client.request("POST", f"{path}/settle", json={"through": moment})
    status = Status.model_validate(client.request("GET", f"{path}/status"))
    files.show_status(status)
    if status.pipeline.open_units and not through:
        print(
            f"Looks wait for the grace, {registration.grace}, in case more are on their way. "
            "If every event up to some time has been sent, --through TIME skips the grace."
        )


def _naming(columns: Collection[str], batches: Iterator["Rows"]) -> Iterator["Rows"]:
    """The first event names those unread `columns`, with no value, so that health can."""
    for rows in batches:
        if columns:
            first = rows.events[0]
            first.values, columns = {**dict.fromkeys(columns), **(first.values or {})}, ()
        yield rows


def _bodies(rows: "Rows") -> Iterator[tuple["Rows", bytes]]:
    """The rows as one request, or as several if they are wide."""
    import msgspec

    body, half = msgspec.json.encode(rows.events), len(rows.events) // 2
    if len(body) <= _BATCH_BYTES or not half:
        yield rows, body
    else:
        for part in (slice(half), slice(half, None)):
            yield from _bodies(rows._replace(lines=rows.lines[part], events=rows.events[part]))
