"""`peekproof replay`: what would we have decided, and when? No server needed."""

from pathlib import Path
from typing import Annotated, Any

import typer

from peekproof.cli import files


def replay(
    context: typer.Context,
    plan: Annotated[Path, typer.Argument(help="A registration as JSON. It needs no key.")],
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
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the final status as JSON, with its `decisions`.")
    ] = False,
) -> None:
    """Replay a file of events under a plan: what would we have decided, and when?"""
    from peekproof.cli.asking import asking
    from peekproof.cli.events_report import replay_notes, show_counts, show_status
    from peekproof.files.columns import Columns
    from peekproof.files.formats import sources_of
    from peekproof.offline import replay as service

    registration = files.read_plan(plan.read_bytes(), plan).registration("replay")
    sources = sources_of(paths)

    def attempt(**options: Any) -> service.Replay:
        with files.progress_bar() as advance:
            return service.replay(registration, sources, Columns(**options), through, advance)

    result = asking(attempt, files.column_options(context))
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    show_counts(result.counts, result.warnings)
    show_status(result)
    print("\n".join(replay_notes(result)))
