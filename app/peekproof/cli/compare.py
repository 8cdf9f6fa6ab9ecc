"""`peekproof compare`: is the new model really better? No server needed."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from peekproof.cli import files
from peekproof.cli.files import reading_option
from peekproof.comparison.request import ComparisonDesign, PostHoc, TestName
from peekproof.design.metric import Direction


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
        ComparisonDesign | None,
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
        Direction | None, typer.Option(help="Which way is good.", show_default="increase, if plain")
    ] = None,
    mde: Annotated[
        float | None, typer.Option(help="The least gain that matters, in the scores' unit.")
    ] = None,
    relative_mde: Annotated[
        float | None, typer.Option(help="The same as a share of the control's mean.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a false finding.")] = 0.05,
    test: Annotated[Literal["auto", TestName], typer.Option(help="The test to run.")] = "auto",
    post_hoc: Annotated[
        PostHoc, typer.Option(help="How pairs are tested after Friedman's test.")
    ] = "wilcoxon_holm",
    range: Annotated[
        tuple[float, float] | None,
        typer.Option(help="The lowest and highest that a score could be.", metavar="LOW HIGH"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the API's JSON reply.")] = False,
    entry: Annotated[
        list[str] | None, reading_option("Compare only these models; repeat it.", "NAME")
    ] = None,
    item: Annotated[
        str | None, reading_option("What was scored; @row pairs rows in order.", "COLUMN")
    ] = None,
    model: Annotated[
        str | None,
        reading_option("A long file's model names; @file makes each file a model.", "COLUMN"),
    ] = None,
    score: Annotated[
        str | None, reading_option("A long file's scores or predictions.", "COLUMN")
    ] = None,
    label: Annotated[str | None, reading_option("The right answers.", "COLUMN")] = None,
    loss: Annotated[
        Literal["absolute", "squared", "match", "signed"] | None,
        reading_option("Scores numeric predictions by their error or a match, or errors by size."),
    ] = None,
    cluster: Annotated[
        str | None, reading_option("Groups related items; @row if none are.", "COLUMN")
    ] = None,
    repeat: Annotated[
        list[str] | None, reading_option("Tells apart samples of one item; repeat it.", "COLUMN")
    ] = None,
    ignore: Annotated[
        list[str] | None, reading_option("A column not to read; repeat it.", "COLUMN")
    ] = None,
    trials: Annotated[
        str | None, reading_option("For totals: what the score is out of.", "COLUMN")
    ] = None,
    failures: Annotated[
        str | None, reading_option("For totals: the count of those that failed.", "COLUMN")
    ] = None,
    totals: Annotated[
        Literal["separate", "running", "tally"] | None,
        reading_option("How totals add up; a tally has a row for each outcome."),
    ] = None,
    rate: Annotated[
        Literal["percent", "share"] | None,
        reading_option("For totals: the score is this part of the trials, and no count."),
    ] = None,
    rows: Annotated[
        Literal["items", "datasets", "models"] | None, reading_option("What a row is.")
    ] = None,
    missing: Annotated[
        Literal["drop", "zero"] | None, reading_option("What becomes of a missing score.")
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
