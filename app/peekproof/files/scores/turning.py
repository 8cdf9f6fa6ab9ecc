"""A table with a row for each model, such as a leaderboard or a grid search, made long."""

import re
from collections.abc import Sequence

from peekproof.comparison.request import MAX_ENTRIES
from peekproof.errors import InvalidInputError
from peekproof.files.cells import Cells, listed, shown
from peekproof.files.json_table import RecordTable
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.tables import Tables

_SPLIT = re.compile(r"split(\d+)_test_(.+)")
_NO_DATA_SET = re.compile(r"(.*_)?(param(eter)?s?|size|year|date)(_.*)?")
_MOST_CELLS = 1_000_000
_LONGEST_NAME = 100


def turned(tables: Tables, options: ScoreOptions) -> tuple[Tables, ScoreOptions]:
    """The same pair if the models are not rows."""
    ignored = {tables.require(name) for name in options.ignore}
    columns = {at: name for at, name in enumerate(tables.header) if at not in ignored}
    splits = {at: match for at, name in columns.items() if (match := _SPLIT.fullmatch(name))}
    folds = {at: name for at, name in columns.items() if names.FOLD.fullmatch(names.word(name))}
    if options.totals == "tally" and options.score and not options.trials:
        return _tallied(tables, columns, tables.require(options.score), options)
    if splits:
        score, scored = _searched(splits, options)
        labels = [at for at, name in columns.items() if name.startswith("param_")]
        labels = labels or [at for at, name in columns.items() if name == "params"]
    elif options.rows == "models" or len(folds) > 1:
        score, labels = "score", []
        scored = folds if len(folds) > 1 else _data_sets(tables, columns, options)
    else:
        return tables, options
    if options.model or not labels:
        labels = [tables.require(options.model) if options.model else _label(tables, columns)]
    key = "fold" if splits or len(folds) > 1 else "dataset"
    cells = _cells(tables, [*labels, *scored])
    models = _named({tables.header[at]: cells[at] for at in labels})
    records = [
        {"model": model, key: name, score: cell}
        for at, name in scored.items()
        for model, cell in zip(models, cells[at], strict=True)
    ]
    update: dict[str, object] = {"model": None, "score": score, "ignore": [], "rows": None}
    return _long(tables, records, "scores"), options.model_copy(update=update)


def _tallied(
    tables: Tables, columns: dict[int, str], score: int, options: ScoreOptions
) -> tuple[Tables, ScoreOptions]:
    """A cross table has a row for each score, and each model's count of it in a column."""
    counted = list(map(tables.find, options.entry)) or [at for at in columns if at != score]
    found = [at for at in counted if at is not None and Glance.at(tables.sample[at]).numbers]
    if found != counted or len(found) < 2 or options.model:
        return tables, options
    cells, name = _cells(tables, [score, *found]), tables.header[score]
    trials = "n" if names.word(name) == "count" else "count"
    records = [
        {"model": tables.header[at], name: level, trials: count.strip() or "0"}
        for at in found
        for level, count in zip(cells[score], cells[at], strict=True)
    ]
    update = {"score": name, "trials": trials, "ignore": []}
    return _long(tables, records, "counts"), options.model_copy(update=update)


def _long(tables: Tables, records: list[dict[str, str]], rows_are: str) -> Tables:
    long = Tables.of(RecordTable(lambda: enumerate(records, 1), "score"))
    long.headings, long.file_names, long.rows_are = tables.headings, tables.file_names, rows_are
    long.notes = tables.left_out_notes
    return long


def _searched(
    splits: dict[int, re.Match[str]], options: ScoreOptions
) -> tuple[str, dict[int, str]]:
    """The metric and its columns in scikit-learn's `cv_results_`."""
    metrics = list(dict.fromkeys(match[2] for match in splits.values()))
    metric = options.score or metrics[0]
    if metric not in metrics or (len(metrics) > 1 and not options.score):
        raise AmbiguousFileError(
            f"The search has the metrics {listed(metrics)}. Which one counts?",
            [Reading(f"the score is {shown(name)}", {"score": name}) for name in metrics],
        )
    scored = {at: match[1] for at, match in splits.items() if match[2] == metric}
    if len(scored) > 10 and options.test_train_ratio is None:
        raise folds_question("The search", len(scored))
    return metric, scored


def folds_question(subject: str, splits: int) -> AmbiguousFileError:
    ways = sorted(k for k in {2, 3, 4, 5, 10, splits} if splits % k == 0)
    return AmbiguousFileError(
        f"{subject} has {splits} splits. How many folds make one pass over the data?",
        [Reading(f"{splits // k} times {k} folds", {"folds": str(k)}) for k in ways],
    )


def _data_sets(tables: Tables, columns: dict[int, str], options: ScoreOptions) -> dict[int, str]:
    label = tables.require(options.model) if options.model else _label(tables, columns)
    scored = {
        at: name
        for at, name in columns.items()
        if at != label and names.role_of(name) != "index" and Glance.at(tables.sample[at]).numbers
    }
    doubtful = [
        name
        for name in scored.values()
        if names.is_summary(name) or _NO_DATA_SET.fullmatch(names.word(name))
    ]
    if doubtful:
        raise AmbiguousFileError(
            f"These columns do not sound like data sets: {listed(doubtful)}. Rename any that is.",
            [Reading("leave them out", {"ignore": doubtful})],
        )
    if not scored:
        raise InvalidInputError(f"No column holds scores. {tables.described}")
    return scored


def _label(tables: Tables, columns: dict[int, str]) -> int:
    glances = {at: Glance.at(tables.sample[at]) for at in columns}
    found = [at for at, name in columns.items() if names.role_of(name) == "model"]
    found += [at for at, glance in glances.items() if len(glance.numbers) < len(glance.filled)]
    if not found:
        raise InvalidInputError(f"Set the option `model` to the models' column. {tables.described}")
    return found[0]


def _cells(tables: Tables, positions: Sequence[int]) -> dict[int, list[str]]:
    cells: dict[int, list[str]] = {at: [] for at in positions}
    for _, read in tables.read({at: tables.column(at, Cells()) for at in positions}):
        for at, more in read.items():
            cells[at] += more
        if len(cells[positions[0]]) * len(cells) > _MOST_CELLS:
            raise InvalidInputError(f"A comparison takes {MAX_ENTRIES} models, and each is a row.")
    return cells


def _named(columns: dict[str, list[str]]) -> list[str]:
    """A search's candidates are named by the parameters that vary."""
    if not next(iter(columns)).startswith("param"):
        return next(iter(columns.values()))
    varying = {name: cells for name, cells in columns.items() if len(set(cells)) > 1} or columns
    prefixes = [f"{name[6:]}=" if name.startswith("param_") else "" for name in varying]
    full = [
        " ".join(prefix + cell for prefix, cell in zip(prefixes, row, strict=True) if cell)
        for row in zip(*varying.values(), strict=True)
    ]
    if len(set(full)) == len(full) and all(0 < len(name) <= _LONGEST_NAME for name in full):
        return full
    return [f"#{number} {name}"[:_LONGEST_NAME].strip() for number, name in enumerate(full, 1)]
