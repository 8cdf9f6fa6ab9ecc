"""What the commands that read files share: their options, plans and progress bars."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import ValidationError
from pydantic_core import from_json

from peekproof.errors import InvalidInputError, faults_of

if TYPE_CHECKING:
    from peekproof.planning.plan import PlanRequest

_EXAMPLE = (
    'A plan is JSON, such as {"variants": ["control", "green"], "sample_size": 30000, '
    '"metrics": [{"key": "purchase", "type": "binary", "window": "none"}]}'
)


def reading_option(text: str, metavar: str | None = None, default: str | bool = False) -> Any:
    return typer.Option(
        help=text, metavar=metavar, show_default=default, rich_help_panel="How the files are read"
    )


FilesArgument = Annotated[
    list[Path], typer.Argument(help="Events as CSV, JSONL, Parquet or xlsx, gzipped or not.")
]
UnitOption = Annotated[
    str | None, reading_option("Who was randomised; @row makes each row a unit.", "COLUMN", "unit")
]
VariantOption = Annotated[str | None, reading_option("The unit's variant.", "COLUMN", "variant")]
TimeOption = Annotated[
    str | None, reading_option("When it happened; UTC by default.", "COLUMN,...", "time")
]
IdOption = Annotated[str | None, reading_option("An order number or the like.", "COLUMN", "id")]
ValuesOption = Annotated[
    str | None, reading_option("Columns named unlike their registered value.", "VALUE=COLUMN,...")
]
EventOption = Annotated[
    str | None, reading_option("The name that a `track` reads.", "COLUMN", "event")
]
WhereOption = Annotated[
    list[str] | None,
    reading_option("Keep only these rows; != leaves out. Repeat it.", "COLUMN=VALUE"),
]
SkipOthersOption = Annotated[bool, reading_option("Leave out rows of other variants, or of none.")]
WholeDaysOption = Annotated[
    bool, reading_option("An outcome with no hour counts at the day's end.")
]
SheetOption = Annotated[str | None, reading_option("The sheet of a workbook.", "NAME")]
DecimalOption = Annotated[
    Literal["point", "comma"] | None, reading_option("The decimal mark, where 1.234 is ambiguous.")
]
DatesOption = Annotated[
    Literal["day-first", "month-first"] | None, reading_option("Where 01/02/2024 is ambiguous.")
]
ThroughOption = Annotated[
    datetime | None,
    typer.Option(
        help="No event up to this ISO 8601 time is missing: close the windows that ended by then.",
        metavar="TIME",
        parser=datetime.fromisoformat,
    ),
]


def column_options(context: typer.Context) -> dict[str, Any]:
    """Those of a command's options that are fields of `Columns`."""
    from peekproof.files.columns import Columns

    return {name: given for name in Columns.__annotations__ if (given := context.params[name])}


def read_plan(text: bytes, file: Path) -> "PlanRequest":
    from peekproof.planning.plan import PlanRequest

    try:
        return PlanRequest.model_validate_json(text.removeprefix(BOM_UTF8))
    except ValidationError as error:
        faults = faults_of(error.errors())
        raise InvalidInputError(f"{file} is not a valid plan. {_EXAMPLE}", faults) from None


def key_of_plan(text: bytes, file: Path) -> str | None:
    """Only the service can check a plan that uses its catalogue."""
    from peekproof.design.use import uses_of

    with suppress(ValueError):
        if uses_of(body := from_json(text.removeprefix(BOM_UTF8))):
            return key if isinstance(key := body.get("key"), str) else None
    return read_plan(text, file).key


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes a stage's name and the share of it that is done."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    tasks: dict[str, TaskID] = {}
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:

        def advance(stage: str, share: float) -> None:
            if stage not in tasks:
                tasks[stage] = progress.add_task(stage, total=1)
            progress.update(tasks[stage], completed=share)

        yield advance
