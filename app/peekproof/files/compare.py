"""Compares the models in files or frames."""

from contextlib import ExitStack
from typing import Any

import numpy as np
from pydantic import ValidationError

from peekproof.comparison.compare import compare as run
from peekproof.comparison.reply import Comparison
from peekproof.comparison.request import ComparisonRequest
from peekproof.errors import InvalidInputError, TooLargeError, faults_of
from peekproof.files.cells import listed, plain, shown
from peekproof.files.formats import sources_of
from peekproof.files.scores import totals
from peekproof.files.scores.breakdowns import ask_about_breakdowns, ask_about_negative_marks
from peekproof.files.scores.direction import direction_of
from peekproof.files.scores.layout import ScoreLayout
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.rows import ScoreRows
from peekproof.files.scores.series import Lineup
from peekproof.files.scores.turning import turned
from peekproof.files.tables import FILE, Progress, Tables

_FOR_THE_TEST = ("alpha", "test", "post_hoc", "mde", "range")


def compare(
    scores: Any, *, mde: float | None = None, relative_mde: float | None = None, **options: Any
) -> Comparison:
    """Is the new model really better? `scores` is a frame or a path, or a list of them.

    The options are those of `peekproof compare`, such as `control="old"` or `entry=["a", "b"]`.
    Bad input raises `InvalidInputError`. So does a table that can be read in several ways, and the
    error then lists the options that choose between them.
    """
    sizes = {"absolute": mde, "relative": relative_mde}
    effect = {kind: size for kind, size in sizes.items() if size is not None}
    try:
        return compare_tables(scores, **options, mde=effect or None)
    except ValidationError as error:
        raise InvalidInputError("The options are not valid.", faults_of(error.errors())) from None
    except TooLargeError as error:
        raise InvalidInputError(error.detail) from None


def compare_tables(
    data: object, *, on_progress: Progress = lambda stage, share: None, **given: Any
) -> Comparison:
    """Takes `ScoreOptions`, and the fields of a `ComparisonRequest` that are about the test."""
    given = {name: value for name, value in given.items() if value is not None}
    settings = {name: given.pop(name) for name in _FOR_THE_TEST if name in given}
    if isinstance(settings.get("range"), tuple):
        settings["range"] = list(settings["range"])
    options = ScoreOptions(**given)
    with ExitStack() as cleanup:
        tables = Tables.open(sources_of(data), options.expected, options.sheet, cleanup)
        tables.keep_only(options.where)
        tables, options = turned(tables, options)
        layout = ScoreLayout(tables, options)
        if not layout.having("trials") and (trials := totals.trials_column(layout)):
            options = options.model_copy(update={"trials": trials})
            layout = ScoreLayout(tables, options)
        return _compare(ScoreRows(layout, options, on_progress), options, settings)


def _compare(rows: ScoreRows, options: ScoreOptions, settings: dict[str, Any]) -> Comparison:
    layout, direction = rows.layout, direction_of(rows, options)
    ask_about_breakdowns(rows)
    if not options.loss and "range" not in settings:
        ask_about_negative_marks(rows)
    settings |= {"direction": direction, "control": _control(rows, options)}
    trials = next(iter(layout.having("trials")), None)
    unread = sorted({*layout.unread, *layout.unnamed_numbers} - {*layout.values})
    if trials is not None and not layout.having("item", "dataset", "fold", "repeat"):
        result = _compare_totals(rows, trials, options, settings)
        units = f"{sum(entry.n for entry in result.entries):,} trials"
        # The rows are added up over days and the like, so only other counts are left out.
        unread = [at for at in unread if not layout.is_text(at)]
    else:
        if trials is not None:
            totals.count_successes(rows, trials, options)
            totals.turn_into_rates(rows, trials)
        result, units = _compare_rows(rows, options, settings)
    result.read = _described(rows, options, result, units)
    if unread:
        rows.notes.append(f"Not read: {layout.tables.names(unread)}.")
    result.warnings[:0] = rows.notes
    return result


def _compare_totals(
    rows: ScoreRows, trials: int, options: ScoreOptions, settings: dict[str, Any]
) -> Comparison:
    design = options.design or "independent"
    if options.totals == "tally" and not rows.is_binary:
        scores = totals.tallied_scores(rows, trials, options)
        request = ComparisonRequest(design=design, scores={name: [] for name in scores}, **settings)
        return run(request, scores)
    totals.count_successes(rows, trials, options)
    counts = totals.counts_of(rows, trials, options)
    return run(ComparisonRequest(design=design, counts=counts, **settings))


def _control(rows: ScoreRows, options: ScoreOptions) -> str:
    """It may be given in any letter case, as a column may."""
    given = options.control or next(iter(rows.series))
    alike = [name for name in rows.series if plain(name) == plain(given)]
    return alike[0] if len(alike) == 1 else given


def _compare_rows(
    rows: ScoreRows, options: ScoreOptions, settings: dict[str, Any]
) -> tuple[Comparison, str]:
    lineup, ratio = Lineup(rows, options), options.test_train_ratio
    if lineup.design == "cross_validation" and lineup.folds > 1 and ratio is None:
        ratio = 1 / (lineup.folds - 1)
        rows.notes.append(f"Read as {lineup.folds}-fold cross-validation.")
    request = ComparisonRequest(
        design=lineup.design,
        scores={name: [] for name in lineup.scores},
        rows="datasets" if lineup.by_dataset else "items",
        test_train_ratio=ratio,
        **settings,
    )
    clusters = lineup.clusters
    result = run(request, lineup.scores, clusters)
    sizes = [entry.n for entry in result.entries]
    kind = "folds" if ratio else "data sets" if lineup.by_dataset else "items"
    units = (
        f"{sum(sizes):,} independent" if lineup.design == "independent" else f"{sizes[0]:,} paired"
    )
    units += f" {kind}"
    if clusters:
        units += f" in {len(np.unique(np.concatenate(list(clusters.values())))):,} clusters"
    return result, units


def _described(rows: ScoreRows, options: ScoreOptions, result: Comparison, units: str) -> str:
    layout, names = rows.layout, rows.tables.names
    models = listed([entry.name for entry in result.entries])
    if layout.model is None:
        score = "each model's own column"
    else:
        score = names(layout.values)
        models += " (one a file)" if layout.header[layout.model] == FILE else ""
    if layout.label is not None:
        score = f"1 where {score} matches {names([layout.label])}"
    elif options.has_estimates and not layout.having("label"):
        score = f"the {options.loss} value of {score}"
    elif options.has_estimates:
        score = f"the {options.loss} error of {score} against {names(layout.having('label'))}"
    beside = "against" if options.failures else "as a part of" if options.rate else "out of"
    if options.totals == "tally" and not rows.is_binary:
        beside = "tallied by"
    score += "".join(f" {beside} {names([at])}" for at in layout.having("trials"))
    score += "".join(f" ({shown(next(iter(rows.codes[at].of)))})" for at in layout.having("metric"))
    keys = layout.having("item", "dataset", "fold")
    return (
        f"Read {rows.count:,} {rows.tables.rows_are} as {units}"
        f"{f', by {names(keys)}' if keys else ''}. "
        f"Models: {models}. Score: {score}; "
        f"{'higher' if result.direction == 'increase' else 'lower'} is better."
    )
