"""A scores file read whole, as arrays with an element for each row."""

from collections.abc import Sequence
from functools import reduce
from math import isclose
from typing import Any, NamedTuple

import numpy as np

from peekproof.comparison.request import MAX_ENTRIES, check_score_count
from peekproof.errors import Fault, InvalidInputError
from peekproof.files.cells import MISSING, Cells, listed, plain, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Scores
from peekproof.files.scores.codes import (
    Codes,
    Hashes,
    Ids,
    combine,
    distinct,
    first_rows,
    occurrences,
)
from peekproof.files.scores.indexes import (
    LastCells,
    doubtful_indexes,
    names_the_items,
    rising_indexes,
    starts_again,
)
from peekproof.files.scores.layout import ScoreLayout
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.predictions import Classes, ask_about_numbers, mark
from peekproof.files.tables import FILE, ROW, Progress
from peekproof.stats.arrays import Floats, Ints

_NAMING = ("model", "metric", "dataset", "fold", "repeat", "cluster", "file")
# As many as a frame's `describe()` has.
_LAST_ROWS = 8
_LEAST_SUMMED = 5


class ModelScores(NamedTuple):
    """One model's scores, and the positions of their rows in the file."""

    rows: Ints
    values: Floats

    def take(self, which: Any) -> "ModelScores":
        return ModelScores(self.rows[which], self.values[which])


class ScoreRows:
    def __init__(self, layout: ScoreLayout, options: ScoreOptions, on_progress: Progress) -> None:
        self.layout, self.tables, self._options = layout, layout.tables, options
        self.notes = list(layout.tables.notes)
        self.codes = {at: Codes() for at in layout.having(*_NAMING)}
        indexes = doubtful_indexes(layout)
        self.ids = {at: Ids() for at in layout.having("item") + indexes}
        self._blanks: dict[int, int | None] = {}
        self._patterns: dict[int, Ints | None] = {}
        rising = [at for at in rising_indexes(layout) if at not in indexes]
        self._read(rising, on_progress)
        for at in rising:
            if starts_again(layout.glances[at], str(self.cells.pop(at)[-1]), self.count):
                self._read_ids(at)
                indexes.append(at)
        self._check_for_one_metric()
        self._settle(indexes)
        self._check_for_summaries()
        if layout.label is not None:
            self._mark(layout.label)
        elif options.has_estimates:
            truth = next((self.cells[at] for at in layout.having("label")), 0)
            power = 1 + (options.loss == "squared")
            self.cells |= {at: np.abs(self.cells[at] - truth) ** power for at in layout.values}
        if options.failures:
            self.cells[layout.having("trials")[0]] += self.cells[layout.values[0]]
        self.series = self._by_column() if layout.model is None else self._by_model(layout.model)
        self._check_the_count()
        if layout.model is None:
            self._check_the_outer_rows()
        scores = (each.values for each in self.series.values())
        self.is_binary = all(((x == 0) | (x == 1) | np.isnan(x)).all() for x in scores)

    def keys(self, *roles: str) -> Ints | None:
        """A code for each row's cells in the columns with these roles, if there are any."""
        found: list[Ints] = [self.cells[at] for at in self.layout.having(*roles)]
        if "item" in roles and self._options.item == ROW:
            model = self.layout.model
            found.append(np.arange(self.count) if model is None else occurrences(self.cells[model]))
        return reduce(combine, found) if found else None

    def distinct(self, *roles: str) -> int:
        return 0 if (keys := self.keys(*roles)) is None else distinct(keys)

    def pattern(self, at: int) -> Ints | None:
        """Codes for a column with no part, unless each of its cells is different."""
        if at in self.codes or at in self.ids:
            return np.asarray(self.cells[at])
        if at in self.cells and at not in self._patterns:
            codes = first_rows(self.cells[at])
            self._patterns[at] = codes if distinct(codes) < self.count else None
        return self._patterns.get(at)

    def place(self, row: int) -> str:
        for lines in self._lines:
            if row < len(lines):
                break
            row -= len(lines)
        return self.tables.place(lines[row])

    def refuse_blanks(self, positions: Sequence[int]) -> None:
        for at in positions:
            if (row := self._blanks.get(at)) is not None:
                raise self.refusal(row, f"The cell under {self.tables.names([at])} is empty.")

    def refusal(self, row: int, detail: str) -> InvalidInputError:
        fault = Fault(location=self.place(row), detail=detail)
        return InvalidInputError("The file's scores cannot be compared.", [fault])

    def _read(self, rising: list[int], on_progress: Progress) -> None:
        layout, decimal = self.layout, self._options.decimal
        readers: dict[int, Cells] = {
            at: Hashes() for at in layout.having(None) if self._may_group(at)
        }
        scores = {at: Scores(decimal) for at in layout.values + layout.having("trials", "label")}
        if layout.label is not None:
            self.codes |= {at: Codes() for at in (layout.label, *layout.values)}
        readers |= dict.fromkeys(rising, LastCells())
        readers |= {**scores, **self.codes, **self.ids}
        columns = {at: self.tables.column(at, reader) for at, reader in readers.items()}
        chunks, self.count = [], 0
        for chunk in self.tables.read(columns, on_progress):
            chunks.append(chunk)
            self.count += len(chunk[0])
            check_score_count(self.count * max(len(layout.values), 1))
        self._lines = [lines for lines, _ in chunks]
        self.cells: dict[int, Any] = {
            at: np.concatenate([read.pop(at) for _, read in chunks]) for at in readers
        }
        self._blanks = {at: codes.of.get("") for at, codes in self.codes.items()}
        for at in self.ids:
            self._blanks[at] = next(map(int, np.flatnonzero(self.cells[at] == hash(""))), None)
            self.cells[at] = first_rows(self.cells[at])
        self.notes += self.tables.left_out_notes
        if any(reader.has_spreads for reader in scores.values()):
            self.notes.append("Of a cell such as 0.81 ± 0.1, only the first number was read.")

    def _read_ids(self, at: int) -> None:
        self.ids[at], self._blanks[at] = Ids(), None
        chunks = self.tables.read({at: self.tables.column(at, self.ids[at])})
        self.cells[at] = first_rows(np.concatenate([read[at] for _, read in chunks]))

    def _may_group(self, at: int) -> bool:
        """Measurements do not, and need not be read."""
        glance = self.layout.glances[at]
        is_measured = len(glance.numbers) == len(glance.filled) and not glance.is_whole
        return not is_measured or 2 * len(set(glance.filled)) <= len(glance.filled)

    def _settle(self, indexes: list[int]) -> None:
        layout = self.layout
        models = None if layout.model is None else self.cells[layout.model]
        for at in indexes:
            keys = self.keys("item", "dataset", "fold", "repeat")
            if names_the_items(layout, at, self.cells[at], models, keys):
                layout.assign(at, "item")
            else:
                del self.ids[at]

    def _check_for_one_metric(self) -> None:
        for at in self.layout.having("metric"):
            if len(metrics := list(self.codes[at].of)) > 1:
                name = self.layout.header[at]
                if (at, True) in self.tables.conditions:
                    raise InvalidInputError(
                        f"The rows mix the metrics {listed(metrics)}: keep one."
                    )
                raise AmbiguousFileError(
                    "The file mixes several metrics. Which one counts?",
                    [Reading(shown(each), {"where": [f"{name}={each}"]}) for each in metrics],
                )

    def _check_for_summaries(self) -> None:
        """A row of averages or of ranks is no data set. An item may be any word but at the end."""
        layout = self.layout
        labels = {at: list(self.codes[at].of) for at in layout.having("dataset", "fold")}
        last = range(self.count)[-_LAST_ROWS:]
        labels |= {at: list(dict.fromkeys(map(ids.text, last))) for at, ids in self.ids.items()}
        for at in layout.having("index") + layout.unread[:1]:
            if len(set(cells := self.tables.sample[at])) == self.count:
                labels[at] = cells[-_LAST_ROWS:]
        self.refuse_blanks(layout.having("dataset") if layout.model is None else [])
        is_no_score = names.is_footer if layout.model is None else names.is_summary
        for at, cells in labels.items():
            sums = list(filter(is_no_score, cells))
            if sums and 2 * sum(map(names.is_measure, cells)) > len(cells) > 2:
                raise InvalidInputError(
                    f"The rows {listed(cells[:3])} and so on are different metrics, and no sample "
                    "of one. Give one metric's score for each item, fold or data set."
                )
            if sums:
                raise InvalidInputError(
                    f"These rows of {self.tables.names([at])} sum up the others: {listed(sums)}. "
                    "Delete them, or leave them out with `where`."
                )

    def _check_the_outer_rows(self) -> None:
        """A spreadsheet's row of sums or averages may have any name, or none.

        It may be the first, or the last, or have a few such as the spreads below it.
        """
        columns, last = [each.values for each in self.series.values()], self.count - 1
        if any(self._blanks[at] == last for at in self.ids):
            raise self.refusal(last, "The last row has no name. If it is no item, delete it.")
        for at in (-1, -2, -3, 0) if min(map(len, columns)) > _LEAST_SUMMED else ():
            if all(_sums_up(x[at], x[:at] if at else x[1:]) for x in columns):
                raise self.refusal(
                    at % self.count,
                    "The row holds the sums or the means of the others. Delete every row that is "
                    "no item.",
                )

    def _mark(self, label: int) -> None:
        layout = self.layout
        labels, *columns = (
            Classes(layout.header[at], self.codes[at].of, self.cells[at])
            for at in (label, *layout.values)
        )
        marks = [mark(labels, column, self.notes) for column in columns]
        ask_about_numbers(labels, columns, marks, self._options)
        self.cells |= zip(layout.values, marks, strict=True)
        layout.values = [at for at in layout.values if self.cells[at] is not None]
        if not layout.values:
            raise InvalidInputError(
                f"No column predicts the labels in {self.tables.names([label])}. Spell predictions "
                "as the labels are; if they are scores, `ignore` that column."
            )

    def _by_column(self) -> dict[str, ModelScores]:
        series = {}
        for at in self.layout.values:
            values = self.cells[at]
            filled = np.flatnonzero(~np.isnan(values))
            if self._options.design == "independent" and filled.size:
                values = values[: filled[-1] + 1]
            series[self.layout.header[at]] = ModelScores(np.arange(len(values)), values)
        return series

    def _by_model(self, model: int) -> dict[str, ModelScores]:
        self.refuse_blanks([model])
        codes, series = self.codes[model].of, {}
        spellings: dict[str, list[str]] = {}
        for name in codes:
            spellings.setdefault(plain(name), []).append(name)
        entries = self._options.entry or [each[0] for each in spellings.values()]
        # "none" is a likely name for a group.
        unset = [name for name in entries if plain(name) in MISSING - {"none"}]
        if unset and not self._options.entry:
            where = [f"{self.layout.header[model]}!={name}" for name in unset]
            raise AmbiguousFileError(
                f"Some rows have {listed(unset)} for their model or variant. Is that one?",
                [
                    Reading("no: leave those rows out", {"where": where}),
                    Reading("yes", {"entry": entries}),
                ],
            )
        for name in entries[: MAX_ENTRIES + 1]:
            if not (alike := spellings.get(plain(name))):
                raise InvalidInputError(f"{shown(name)} is not among {listed(list(codes))}.")
            if len(alike) > 1:
                self.notes.append(f"Read as one model: {listed(alike)}.")
            rows = np.flatnonzero(np.isin(self.cells[model], [codes[each] for each in alike]))
            series[name] = ModelScores(rows, self.cells[self.layout.values[0]][rows])
        return series

    def _check_the_count(self) -> None:
        if 2 <= len(self.series) <= MAX_ENTRIES:
            return
        if len(self.series) > 1:
            raise InvalidInputError(
                f"A comparison takes 2 to {MAX_ENTRIES} models, and the file has more: name "
                f"those to compare with `entry`. They begin {listed(list(self.series)[:3])}."
            )
        detail = (
            f"A comparison needs 2 to {MAX_ENTRIES} models, and there are scores for "
            f"{listed(list(self.series)) or 'none'}. Give each model a column or a file, or use "
            f"the columns model and score. {self.tables.described}"
        )
        is_open = self.series and not self._options.model
        readings = self.layout.model_readings(self.layout.values) if is_open else []
        if self.tables.several and self._options.model != FILE:
            readings.insert(0, Reading("each file is a model", {"model": FILE}))
        raise AmbiguousFileError(detail, readings) if readings else InvalidInputError(detail)


def _sums_up(last: float, others: Floats) -> bool:
    if len(others) < _LEAST_SUMMED or (others == last).any():
        return False
    mean = float(others.mean())
    # Below zeros and ones, a share stands out however it was rounded.
    if np.isin(others, (0, 1)).all() and min(abs(last - mean), abs(last / 100 - mean)) <= 0.005:
        return True
    # A rounded mean gives itself away by having more digits than the scores.
    digits = next((d for d in range(1, 16) if last == round(mean, d)), 0)
    if digits and last != round(last, digits - 1) and (others.round(digits - 1) == others).all():
        return True
    return isclose(last, others.sum()) or (isclose(last, mean) and not last.is_integer())
