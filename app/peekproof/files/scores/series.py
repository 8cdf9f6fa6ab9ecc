"""Lines the models' scores up for the design that was given, or that the columns show."""

import numpy as np

from peekproof.comparison.request import ComparisonDesign
from peekproof.errors import InvalidInputError
from peekproof.files.cells import shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import doubts
from peekproof.files.scores.codes import combine, dense, determines, distinct, occurrences
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.rows import ModelScores, ScoreRows
from peekproof.files.tables import ROW
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.classical.rounding import group_means

_NAMED = 5


class Lineup:
    def __init__(self, rows: ScoreRows, options: ScoreOptions) -> None:
        self._rows, self._options, self._layout = rows, options, rows.layout
        self._series = rows.series
        self.folds = rows.distinct("fold")
        self._subjects = self._find_subjects()
        keys = rows.keys("item", "dataset", "fold", "repeat")
        if keys is not None and (self._subjects is not None or not rows.layout.having("dataset")):
            doubts.ask_about_conditions(rows, keys)
        if self._subjects is None and not self.folds and not options.cluster:
            doubts.ask_about_curves(rows)
            if not options.design:
                doubts.ask_about_folds(rows)
        if keys is not None and self._subjects is not None and options.item != ROW:
            doubts.ask_about_runs(rows, keys)
        self._settle_missing()
        self._averaged = self._average_repeats()
        if self._subjects is not None and distinct(self._subjects) > 1:
            keys = self._subjects
        elif self.folds and (runs := rows.keys("repeat")) is not None and not self._shared(runs):
            keys = rows.keys("item", "dataset", "fold")  # A tracker gives each fold a run's id.
        self.design: ComparisonDesign = options.design or self._infer_design(keys)
        if self.design != "cross_validation" and not options.cluster and not self.by_dataset:
            doubts.ask_about_groups(rows, self._subjects, self.design == "paired")
        if self.design != "independent":
            self._align(keys)
        elif self._subjects is not None and (shared := self._shared(self._subjects)):
            self._rows.notes.append(f"{shared:,} {self._items} are in more than one group.")
        self.scores = {name: each.values for name, each in self._series.items()}

    @property
    def by_dataset(self) -> bool:
        """Whether each score is of a data set."""
        if self._options.rows:
            return self._options.rows == "datasets"
        named = self._layout.having("dataset") and self._rows.distinct("dataset") > 1
        return bool(named) and self._subjects is not None and self._rows.keys("item") is None

    @property
    def clusters(self) -> dict[str, Ints] | None:
        if not self._options.cluster or self._options.cluster == ROW:
            return None
        at = self._layout.tables.require(self._options.cluster)
        self._rows.refuse_blanks([at])
        codes = self._rows.cells[at]
        if self._subjects is not None and not determines(self._subjects, codes):
            raise InvalidInputError(
                f"An item is in several clusters of {shown(self._options.cluster)}."
            )
        return {name: codes[each.rows] for name, each in self._series.items()}

    def _find_subjects(self) -> Ints | None:
        """What was scored, if a column says: an item, or a data set."""
        rows, layout = self._rows, self._layout
        subjects = rows.keys("item", "dataset")
        if subjects is None or rows.keys("item") is not None:
            return subjects
        count, size = distinct(subjects), len(next(iter(self._series.values())).rows)
        # With right-or-wrong scores and no ids, a data set's name only groups its items.
        if count == 1 or rows.is_binary or self._options.rows == "items" or self._options.cluster:
            return None
        if size > count**2 and not layout.having("fold", "repeat") and not self._options.rows:
            raise AmbiguousFileError(
                f"{size:,} rows share {count:,} values of "
                f"{layout.tables.names(layout.having('dataset'))}. What is a row?",
                [
                    Reading("a test item", {"rows": "items"}),
                    Reading("one run on a data set; the runs are averaged", {"rows": "datasets"}),
                ],
            )
        return subjects

    def _settle_missing(self) -> None:
        for name, each in self._series.items():
            if (gaps := np.isnan(each.values)).any():
                if not self._options.missing:
                    doubts.ask_about_unscored(self._rows)
                problem = f"{shown(name)} has missing scores ({gaps.sum():,} of {len(gaps):,})"
                self._note_missing(problem, each.rows[gaps], [])
                filled = ModelScores(each.rows, np.where(gaps, 0, each.values))
                self._series[name] = filled if self._options.missing == "zero" else each.take(~gaps)
                if not len(self._series[name].rows):
                    raise InvalidInputError(f"{shown(name)} has no scores.")

    def _note_missing(self, problem: str, where: Ints, more: list[Reading]) -> None:
        """Names the rows, in a question unless it has been answered."""
        rows, ids = self._rows, self._layout.having("item")[:1]
        places = [
            rows.place(row) + "".join(f" (item {shown(rows.ids[at].text(row))})" for at in ids)
            for row in np.sort(where)[:_NAMED].tolist()
        ]
        problem += f": {'; '.join(places)}{' and more' * (len(where) > _NAMED)}."
        if not self._options.missing:
            readings = [
                Reading("leave those out, which flatters a model that failed", {"missing": "drop"}),
                Reading("count each as a score of 0", {"missing": "zero"}),
            ]
            raise AmbiguousFileError(f"{problem} What is to be done?", [*more, *readings])
        fate = "count as 0" if self._options.missing == "zero" else "were left out"
        self._rows.notes.append(f"{problem} They {fate}.")

    def _average_repeats(self) -> bool:
        """Repeated scores of one item or data set are not independent, so they count once."""
        subjects, layout = self._subjects, self._layout
        if subjects is None or (count := distinct(subjects)) == 1:
            return False
        if not self._has_repeats(subjects):
            return False
        self._rows.refuse_blanks(layout.having("item", "dataset"))
        self._rows.notes.append(
            f"Rows with the same {layout.tables.names(layout.having('item', 'dataset'))} were "
            f"averaged, which leaves {count:,}: repeats are not independent."
        )
        for name, (rows, values) in self._series.items():
            _, firsts, groups = np.unique(subjects[rows], return_index=True, return_inverse=True)
            self._series[name] = ModelScores(rows[firsts], group_means(values, groups))
        return True

    def _infer_design(self, keys: Ints | None) -> ComparisonDesign:
        rows, layout, first = self._rows, self._layout, next(iter(self._series.values()))
        if self.folds > 1 and not self._averaged and not rows.is_binary and not self._options.rows:
            if len(first.rows) <= rows.distinct("fold", "repeat", "dataset"):
                return "cross_validation"
            if rows.keys("item") is None:
                self._ask_about_repeated_folds(len(first.rows))
                return "cross_validation"
        if layout.model is None:
            is_sorted = all(_is_sorted(each.values) for each in self._series.values())
            if keys is None and rows.count > 10 and is_sorted:
                self._rows.notes.append(
                    "Every column is sorted. If a row is not one item scored by every model, this "
                    "result is wrong: set `design` to independent."
                )
            return "paired"
        if keys is not None and self._shared(keys):
            if self._subjects is None and self._has_repeats(keys):
                doubts.ask_about_pairing(rows)
            return "paired"
        doubts.ask_about_pairing(rows)
        doubts.ask_about_spellings(rows)
        self._rows.notes.append(
            "No column shows that the models share items, so they count as independent. If they "
            "do, set the option `item`."
        )
        return "independent"

    def _ask_about_repeated_folds(self, size: int) -> None:
        """Passes over the folds give each as many rows, and seldom many."""
        if size % self.folds or size > 10 * self.folds or self._layout.unread:
            raise AmbiguousFileError(
                f"{size:,} rows share {self.folds:,} folds. What is a row?",
                [
                    Reading("a test item", {"rows": "items"}),
                    Reading("a fold of repeated cross-validation", {"folds": str(self.folds)}),
                ],
            )

    def _shared(self, keys: Ints) -> int:
        """How many keys more than one model has."""
        size = keys.max() + 1
        seen = [np.bincount(keys[each.rows], minlength=size) > 0 for each in self._series.values()]
        return int(np.count_nonzero(np.sum(seen, axis=0) > 1))

    def _has_repeats(self, keys: Ints) -> bool:
        return any(distinct(keys[each.rows]) < len(each.rows) for each in self._series.values())

    def _align(self, keys: Ints | None) -> None:
        """Orders every model's scores by key. A key that comes again pairs in file order."""
        rows, wide = self._rows, self._layout.model is None
        if wide and not self._options.missing:
            return
        if wide and not self._averaged:
            keys = np.arange(rows.count)
        elif keys is None or self._has_repeats(keys):
            models = rows.cells[self._layout.model or 0]
            counted = occurrences(models if keys is None else combine(keys, models))
            keys = counted if keys is None else dense(keys * rows.count + counted)
        size = int(keys.max()) + 1
        row_at = {name: np.full(size, -1) for name in self._series}
        for name, each in self._series.items():
            row_at[name][keys[each.rows]] = each.rows
        some = np.logical_or.reduce([at >= 0 for at in row_at.values()])
        every = np.logical_and.reduce([at >= 0 for at in row_at.values()])
        any_row = np.maximum.reduce(list(row_at.values()))
        if (some != every).any() and not wide:
            under = "both" if len(row_at) == 2 else f"all {len(row_at)}"
            shared = f"{every.sum():,} of {some.sum():,} {self._items} are in {under} groups"
            fewest = min(self._series, key=lambda name: len(self._series[name].rows))
            shared += f", and {shown(fewest)} has {len(self._series[fewest].rows):,}"
            apart = Reading("the groups are independent", {"design": "independent"})
            self._note_missing(f"{shared}. These have no pair", any_row[some & ~every], [apart])
        kept = some if self._options.missing == "zero" else every
        for name, each in self._series.items():
            values = np.zeros(size)
            values[keys[each.rows]] = each.values
            self._series[name] = ModelScores(any_row[kept], values[kept])

    @property
    def _items(self) -> str:
        named = self._layout.having("item", "dataset", "fold")
        return f"values of {self._layout.tables.names(named)}" if named else "rows"


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
