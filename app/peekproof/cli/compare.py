"""`peekproof compare`: is the new model really better? No server needed."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from peekproof.cli import files
from peekproof.comparison.request import Design, Method, PostHoc
from peekproof.design.metric import Direction


def _reading(text: str, metavar: str | None = "COLUMN") -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="How the files are read")


def compare(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="Scores as CSV, JSONL, Parquet or xlsx, gzipped or not; evaluation logs, or their "
            "folder; or - for standard input. Give each model a column, rows or a file.",
        ),
    ],
    control: Annotated[
        str | None, typer.Option(help="The model to beat.", show_default="the first")
    ] = None,
    design: Annotated[
        Design | None,
        typer.Option(
            help="Scored on the same items, on the same folds, or each on its own items.",
            show_default="from the columns",
        ),
    ] = None,
    folds: Annotated[
        int | None, typer.Option(min=2, help="The rows are (repeated) k-fold cross-validation.")
    ] = None,
    test_train_ratio: Annotated[
        float | None, typer.Option(help="For other resampling: test size over training size.")
    ] = None,
    direction: Annotated[
        Direction | None, typer.Option(help="Which way is good.", show_default="increase")
    ] = None,
    mde: Annotated[
        float | None, typer.Option(help="The least gain that matters, in the scores' unit.")
    ] = None,
    relative_mde: Annotated[
        float | None, typer.Option(help="The same as a share of the control's mean.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a false finding.")] = 0.05,
    test: Annotated[Literal["auto", Method], typer.Option(help="The test to run.")] = "auto",
    post_hoc: Annotated[
        PostHoc, typer.Option(help="How pairs are tested after Friedman's test.")
    ] = "wilcoxon_holm",
    range: Annotated[
        tuple[float, float] | None,
        typer.Option(help="The lowest and highest that a score could be.", metavar="LOW HIGH"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's JSON reply.")] = False,
    entry: Annotated[
        list[str] | None, _reading("Compare only these models; repeat it.", "NAME")
    ] = None,
    item: Annotated[str | None, _reading("What was scored; @row pairs rows in order.")] = None,
    model: Annotated[
        str | None, _reading("A long file's model names; @file makes each file a model.")
    ] = None,
    score: Annotated[str | None, _reading("A long file's scores or predictions.")] = None,
    label: Annotated[str | None, _reading("The right answers.")] = None,
    cluster: Annotated[str | None, _reading("Groups related items; @row if none are.")] = None,
    repeat: Annotated[
        list[str] | None, _reading("Tells apart samples of one item; repeat it.")
    ] = None,
    ignore: Annotated[list[str] | None, _reading("A column not to read; repeat it.")] = None,
    trials: Annotated[str | None, _reading("For totals: what the score is out of.")] = None,
    totals: Annotated[
        Literal["separate", "running", "tally"] | None,
        _reading("How totals add up; a tally has a row for each outcome.", None),
    ] = None,
    rows: Annotated[
        Literal["items", "datasets", "models"] | None, _reading("What a row is.", None)
    ] = None,
    missing: Annotated[
        Literal["drop", "zero"] | None, _reading("What becomes of a missing score.", None)
    ] = None,
    where: files.WhereOption = None,
    sheet: files.SheetOption = None,
    decimal: files.DecimalOption = None,
) -> None:
    """Compare models' finished scores: is the new one really better?"""
    from peekproof.cli.asking import asking
    from peekproof.cli.compare_report import show_comparison
    from peekproof.cli.terminal import plain_console
    from peekproof.comparison.reply import Comparison
    from peekproof.files.compare import compare
    from peekproof.files.formats import sources_of

    if folds and test_train_ratio is not None:
        raise typer.BadParameter("give --folds or --test-train-ratio, not both")
    sources = sources_of([sys.stdin.buffer.read() if str(p) == "-" else p for p in paths])

    def attempt(**options: Any) -> Comparison:
        with files.progress_bar() as advance:
            return compare(sources, on_progress=advance, **options)

    options = {name: context.params[name] for name in context.params.keys() - {"paths", "as_json"}}
    comparison = asking(attempt, options)
    if as_json:
        print(comparison.model_dump_json(indent=2))
    else:
        show_comparison(comparison, plain_console())
