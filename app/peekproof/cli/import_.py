"""`peekproof import`: send a file of events of any size."""

import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import TYPE_CHECKING, Any

import typer

from peekproof.cli import files
from peekproof.cli.client import Client, KeyArgument, Server, experiment_path
from peekproof.errors import Fault, InvalidInputError, PeekproofError

if TYPE_CHECKING:
    from peekproof.design.registration import Registration
    from peekproof.files.event_file import EventFile
    from peekproof.files.spool import Rows

_BATCH = 10_000
_BATCH_BYTES = 4_000_000
_FATES = ("accepted", "duplicates", "conflicts", "after_stop", "rejected")


def import_(
    context: typer.Context,
    key: KeyArgument,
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
    from peekproof.cli.events_report import show_status
    from peekproof.design.older import is_older, read_served
    from peekproof.files.columns import Columns
    from peekproof.files.event_file import checked_file
    from peekproof.files.formats import sources_of
    from peekproof.timing import from_micros, to_micros, wall_clock
    from peekproof.verdicts.status import Status

    if through and to_micros(through) > wall_clock():
        raise InvalidInputError("--through is in the future, so the file cannot be complete.")
    client, path = Client(server), experiment_path(key)
    stored = client.request("GET", path)["registration"]
    registration = read_served(stored)
    sources, cleanup = sources_of(paths), ExitStack()

    def check(**options: Any) -> "EventFile":
        with files.progress_bar() as advance:
            file = checked_file(sources, registration, Columns(**options), wall_clock(), advance)
            return cleanup.enter_context(file)

    checked = asking(check, files.column_options(context))
    with cleanup:
        _send(client, f"{path}/events", checked, *_order(registration, is_older(stored)))
    if through:
        moment = from_micros(to_micros(through)).isoformat()
        client.request("POST", f"{path}/settle", json={"through": moment})
    status = Status.model_validate(client.request("GET", f"{path}/status"))
    show_status(status)
    if status.pipeline.open_units and not through:
        print(
            f"Looks wait for the grace, {registration.grace}, in case more are on their way. "
            "If every event up to some time has been sent, --through TIME skips the grace."
        )


def _order(registration: "Registration", older: bool) -> tuple[bool, str]:
    """Whether to send each unit's events together, and what to advise if sending is cut short."""
    # Under an earlier release's rule, units close one by one, and one that is sent whole cannot
    # close unfinished. Under today's, a pause is harmless.
    if not (older and registration.windowed):
        return False, ""
    # Later events would end a `min_duration` early for a metric that has no window.
    at_once = any(metric.window == "none" for metric in registration.metrics)
    if at_once and registration.min_duration != "none":
        return False, f" Do it within the grace, {registration.grace}, or units close unfinished."
    return True, ""


def _send(client: Client, path: str, file: "EventFile", by_unit: bool, advice: str) -> None:
    """Shows what became of the events, and fails if any was rejected."""
    from peekproof.cli.events_report import show_counts

    counts, warnings = dict.fromkeys(_FATES, 0), dict.fromkeys(file.warnings)
    faults: list[Fault] = []
    spool, headers = file.spool, {"Content-Type": "application/json"}
    batches = _naming(spool.near_misses.values(), spool.ordered(_BATCH, by_unit=by_unit))
    with files.progress_bar() as advance:
        spool.on_progress = advance
        try:
            for rows, body in chain.from_iterable(map(_bodies, batches)):
                receipt = client.request("POST", path, content=body, headers=headers)
                counts = {fate: counts[fate] + receipt[fate] for fate in _FATES}
                warnings |= dict.fromkeys(receipt["warnings"])
                faults = faults or [
                    Fault(location=file.place(rows.lines[error["index"]]), detail=error["detail"])
                    for error in receipt["errors"]
                ]
                advance("Sending", sum(counts.values()) / spool.count)
        except (KeyboardInterrupt, PeekproofError):
            print(
                f"Stopped after {sum(counts.values()):,} of {spool.count:,} events. Run the same "
                f"command again: none will count twice.{advice}",
                file=sys.stderr,
            )
            raise
    show_counts(counts, warnings)
    if faults:
        raise PeekproofError("The service rejected some events, and kept the rest.", faults)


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
