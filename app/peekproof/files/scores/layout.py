"""Which column of a scores file holds what: by an option, by a usual name, or else it is asked."""

from collections.abc import Sequence
from itertools import combinations

from peekproof.comparison.request import MAX_ENTRIES
from peekproof.errors import InvalidInputError
from peekproof.files.cells import listed, plain, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance, related
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.predictions import are_estimates, meaning
from peekproof.files.table import CHUNK_ROWS
from peekproof.files.tables import FILE, ROW, Tables

_MAX_COLUMNS = 4 * MAX_ENTRIES
_OTHER_SCALE = 20
_MOST_GRADES = 10
_MOST_PICKED_FROM = 6


class ScoreLayout:
    """`values` are a wide file's model columns, or a long file's one column of scores."""

    def __init__(self, tables: Tables, options: ScoreOptions) -> None:
        self.tables, self.header, self._options = tables, tables.header, options
        self._check_header()
        self.glances = [Glance.at(cells) for cells in tables.sample]
        self._roles = {at: self._usual_role(at) for at in range(len(self.header))}
        self._apply_options()
        self.model = self._only("model")
        if self.model is None and options.entry:
            self.values = [tables.require(name) for name in options.entry]
            self._roles |= dict.fromkeys(self.values)
        truth = self._only("label")
        if options.loss and truth is None:
            raise InvalidInputError(f"A `loss` needs a `label` column. {tables.described}")
        self.label = None if options.loss else truth
        """The column of right answers, if they are classes."""
        if self.model is not None:
            self.values = [tables.require(options.score) if options.score else self._score_column()]
            self._without_averages(self.values)
        elif not options.entry:
            self._check_for_a_table_of_counts()
            self._check_which_way_round()
            self.values = self._model_columns()
        for at in self.values:
            tables.find(self.header[at])  # Refuses a name that two columns share.

    def having(self, *roles: str | None) -> list[int]:
        return [at for at, role in self._roles.items() if role in roles]

    @property
    def unread(self) -> list[int]:
        """The columns that hold something and have been given no part."""
        return self._unread_besides(self.values)

    @property
    def model_readings(self) -> list[Reading]:
        """For the columns whose text repeats. A long file's first rows may be of one model."""
        least = 2 if len(self.tables.sample[0]) < CHUNK_ROWS else 1
        found = [
            at
            for at in self.having(None, "item")
            if self._is_text(at)
            and (self.label is None or self._hits(at) <= 0.5)
            and least <= len(set(self.glances[at].filled))
            and not self._is_distinct(at)
        ]
        return [self._reading(at, "names the models", "model") for at in found[:5]]

    def label_readings(self, positions: Sequence[int]) -> list[Reading]:
        """For the columns that hold numbers, or classes that another column holds too."""
        cells = {at: set(self.glances[at].filled) for at in self.having(None)}
        found = [
            at
            for at in positions
            if not self._is_text(at) or any(cells[at] & cells[k] for k in cells if k != at)
        ]
        return [self._reading(at, "holds the right answers", "label") for at in found[:5]]

    def _check_header(self) -> None:
        if len(self.header) > _MAX_COLUMNS:
            raise InvalidInputError(
                f"The file has {len(self.header):,} columns; the limit is {_MAX_COLUMNS}. Give "
                "each model a column, and each item a row."
            )
        numbers = [
            Glance.at([name]).numbers if any(map(str.isdigit, name)) else [] for name in self.header
        ]
        # Numbers may name models, beside a column such as `id`, or if they are unlike the scores.
        is_header = names.role_of(self.header[0]) or self._options.entry or not numbers[1:]
        below = (Glance.at(cells).numbers for cells in self.tables.sample[1:])
        are_scores = (
            x and y and min(y) <= x[0] <= max(y) for x, y in zip(numbers[1:], below, strict=True)
        )
        if all(numbers) or (not is_header and all(are_scores)):
            raise InvalidInputError(
                f"The first row, {listed(self.header)}, holds numbers: add a header that names "
                "the models."
            )

    def _usual_role(self, at: int) -> str | None:
        glance, role = self.glances[at], names.role_of(self.header[at])
        if self.header[at] == FILE:
            return "file"
        if not glance.filled:
            return "ignored" if role else None
        if all(names.FOLD.fullmatch(names.word(cell)) for cell in glance.filled):
            return "fold"
        if role == "fold" and "split" in names.word(self.header[at]) and not glance.is_whole:
            return None  # Such as train and test.
        if role == "index" and self._is_text(at):
            return None
        return "index" if role is None and at == 0 and self._counts_rows() else role

    def _counts_rows(self) -> bool:
        return self.glances[0].counts_rows and len(self.header) > 2

    def _apply_options(self) -> None:
        options, require = self._options, self.tables.require
        if not self.having("model", "label") and not options.label:
            for at in self.having(None):
                if self._names_the_models(at):
                    self._roles[at] = "model"
        for at, wanted in self.tables.conditions:
            self._roles[at] = self._roles[at] or ("ignored" if wanted else None)
        self._roles |= {require(name): "ignored" for name in options.ignore}
        self._roles |= {require(name): "repeat" for name in options.repeat}
        for role in ("item", "model", "label", "cluster", "trials"):
            if name := getattr(options, role):
                self._roles |= dict.fromkeys(self.having(role))
                if name != ROW and self._keeps_no_role(role, require(name)):
                    self._roles[require(name)] = role
        if options.score:
            self._roles[require(options.score)] = None
        entries_are_columns = options.entry and all(
            self.tables.find(name) is not None for name in options.entry
        )
        if entries_are_columns and not options.model:
            self._roles |= dict.fromkeys(self.having("model"))
        elif self.tables.several and not self.having("model"):
            self._roles[require(FILE)] = "model"

    def _names_the_models(self, at: int) -> bool:
        title, cells = names.word(self.header[at]), list(dict.fromkeys(self.tables.sample[at]))
        # A melted frame's `variable` holds what were its columns, which could be metrics too.
        is_melted = title == "variable" and len(cells) > 1 and all(names.models_among(cells))
        return self._is_text(at) and (is_melted or bool(names.ARM.fullmatch(title)))

    def _keeps_no_role(self, role: str, at: int) -> bool:
        """A cluster may also be a part of what tells the items apart."""
        return role != "cluster" or self._roles[at] not in ("item", "dataset")

    def _only(self, role: str) -> int | None:
        found = self.having(role)
        if len(found) > 1:
            raise AmbiguousFileError(
                f"Each of {self.tables.names(found)} could be the {role} column. Which one is?",
                [self._reading(at, f"is the {role} column", role) for at in found],
            )
        return found[0] if found else None

    def _candidates(self) -> list[int]:
        """The columns with no part that hold scores, or predictions if there are labels."""
        found = self._unread_besides([])
        if self.label is not None and (predicting := [at for at in found if self._hits(at)]):
            return predicting
        return [at for at in found if not self._is_text(at)]

    def _score_column(self) -> int:
        usual = names.SCORE if self.label is None else names.PREDICTION
        named = [at for at in self.having(None) if usual.fullmatch(names.word(self.header[at]))]
        found = named or self._candidates()
        rivals = self._unread_besides(found)
        if len(found) == 1 and (named or not self._is_rivalled(found[0], rivals)):
            return found[0]
        assert self.model is not None
        found = found if len(found) > 1 else found + rivals
        offered = self._without_averages(found)
        readings = [self._reading(at, "holds the scores", "score") for at in offered[:15]]
        if len(found) > 1 and self.header[self.model] == FILE:
            readings.append(self._entries(found))
        elif len(found) > 1 and self._is_distinct(self.model) and not self._are_totals:
            readings.append(Reading("each column is a data set", {"rows": "models"}))
        raise self._question(
            f"{shown(self.header[self.model])} names the models. Which column holds their scores?",
            readings,
        )

    @property
    def _are_totals(self) -> bool:
        """Whether each model has one row, with its trials and something made of them."""
        titles = [self.header[at] for at in self._unread_besides([]) if not self._is_text(at)]
        kinds = (names.counts_successes, names.is_rate, names.is_average)
        return (
            self.model is not None
            and self._is_distinct(self.model)
            and any(map(names.counts_trials, titles))
            and any(is_kind(title) for title in titles for is_kind in kinds)
        )

    def _without_averages(self, found: list[int]) -> list[int]:
        """One mean for each model has no test, and must not pass for a count."""
        means = [at for at in found if names.is_average(self.header[at])]
        if not means or not self._are_totals:
            return found
        rest = [at for at in found if at not in means and not names.is_size(self.header[at])]
        if not rest:
            raise InvalidInputError(
                f"{self.tables.names(means)} holds one average for each model, and a test needs "
                "the scores behind it. Give a row for each item or user, or a count of successes."
            )
        return rest

    def _is_rivalled(self, at: int, texts: list[int]) -> bool:
        """Whether the scores may be among the `texts`, and the only numbers something else."""
        if names.is_detail(name := self.header[at]):
            return bool(texts)
        grades = any(len(set(self.glances[each].filled)) <= _MOST_GRADES for each in texts)
        return grades and self.label is None and not names.is_measure(name)

    def _check_for_a_table_of_counts(self) -> None:
        """Its rows are outcomes, or trials and successes, and so no items."""
        first, *others = self.glances
        if self._options.rows or self.having("item", "dataset", "fold", "label"):
            return
        are_outcomes = (
            first.is_binary if first.numbers else any(map(names.is_an_outcome, first.filled))
        )
        are_counts = len(others) > 1 and all(g.is_whole and not g.is_binary for g in others)
        if (
            len(set(first.filled)) == len(self.tables.sample[0]) <= 3
            and are_outcomes
            and are_counts
        ):
            raise InvalidInputError(
                f"The rows {listed(self.tables.sample[0])} look like a table of counts. Give each "
                "variant a row with all its trials and its successes, under the header "
                "variant,visitors,conversions. If they are no counts, set the option `rows`."
            )

    def _check_which_way_round(self) -> None:
        """Rows that are named under no usual title may be models as well as data sets."""
        options, first = self._options, next(iter(self.having(None)), None)
        if first is None or self.having("item", "dataset", "fold", "label") or options.rows:
            return
        few = len(self.tables.sample[first]) <= MAX_ENTRIES
        known = options.control and self.tables.find(options.control) is not None
        is_named = self._is_text(first) and self._is_distinct(first)
        if few and is_named and self._candidates() and not known:
            rows = listed(self.tables.sample[first][:3])
            raise AmbiguousFileError(
                f"The rows are named {rows} and so on. What are they? If they count outcomes, "
                "give each variant a row, under the header variant,visitors,conversions.",
                [
                    Reading("models; each column is a data set", {"rows": "models"}),
                    Reading("data sets; the models are columns", {"rows": "datasets"}),
                    Reading("test items; the models are columns", {"rows": "items"}),
                    *self.model_readings,
                ],
            )

    def _model_columns(self) -> list[int]:
        found = self._candidates()
        for at in found:
            self.tables.find(self.header[at])  # No option could tell two of one name apart.
        self._check_for_answers(found)
        if len(found) < 2:
            # Reading the others names the cell that is no score.
            others = self._unread_besides([])
            if found and self.label is not None and self._hits(found[0]):
                raise self._question(
                    f"Only {self.tables.names(found)} holds the classes of "
                    f"{self.tables.names([self.label])}. Give every model's predictions, spelt as "
                    "the labels are, or else every model's scores.",
                    self.model_readings,
                )
            texts = [at for at in others if not self.glances[at].numbers]
            if found and not all(map(self._is_distinct, texts)):
                raise self._question(
                    f"Only {self.tables.names(found)} holds scores; the cells of "
                    f"{self.tables.names(texts)} are no numbers. Does a column name the models?",
                    self.model_readings,
                )
            return others if len(others) == 2 and self.label is None else found
        if self.label is not None and not any(map(self._hits, found)):
            return found
        titles = names.differences([self.header[at] for at in found])
        plausible = [
            at for at, title in zip(found, titles, strict=True) if self._may_be_a_model(at, title)
        ]
        sure = self._plain_pair(plausible) if len(found) == 2 else self._plain_models(plausible)
        alike = [[b for b in sure if self._are_alike(a, b, len(found))] for a in sure]
        if sure == found and all(group == found for group in alike):
            return found
        metrics = filter(names.is_measure, (w for title in titles for w in names.words(title)))
        alike += ([at for at in found if w in names.words(self.header[at])] for w in set(metrics))
        groups = sorted({tuple(g) for g in alike if len(g) > 1}, key=lambda g: (-len(g), g))
        groups.append(tuple(plausible))
        if len(groups) == 1 and len(found) <= _MOST_PICKED_FROM:
            groups += combinations(found, len(found) - 1)
        readings = [self._entries(g) for g in dict.fromkeys([*groups, tuple(found)]) if g[1:]]
        classes = {frozenset(self.glances[at].numbers) for at in found}
        if self.label is None and len(found) > 2 and len(classes) == 1:
            readings += self.label_readings([at for at in found if at not in sure])
        alone = "" if sure else " If the file is about one model, give the other's file too."
        raise self._question(
            f"It is not plain that {self.tables.names(found)} are all one score of different "
            f"models. Which columns are the models?{alone}",
            readings + self.model_readings,
        )

    def _plain_pair(self, found: list[int]) -> list[int]:
        titles = [self.header[at] for at in found]
        return found if len(found) < 2 or names.may_be_a_pair(titles) else []

    def _plain_models(self, found: list[int]) -> list[int]:
        """Of over two columns, any may be a fact about the rows, until it is shown not to be."""
        if len(found) < 2:
            return found
        correlated, predicting = [], []
        if self.label is not None:
            predicting = [at for at in found if self._is_text(at) and self._hits(at) > 0.5]
        elif self.having("dataset", "fold") or self._options.rows == "datasets":
            correlated = related({at: self.glances[at] for at in found}, len(self.tables.sample[0]))
        titles = [self.header[at] for at in found]
        named = names.models_among(titles, {self.header[at] for at in correlated})
        return [at for at, is_one in zip(found, named, strict=True) if is_one or at in predicting]

    def _check_for_answers(self, found: list[int]) -> None:
        """A column such as `answer` may hold what the others predict, and is no model."""
        others = self._unread_besides([])
        for at in others if self.label is None and len(others) > 2 else ():
            is_named = names.ANSWER.fullmatch(names.word(self.header[at]))
            if is_named and (at in found or len(found) < 2):
                rest = [each for each in found if each != at]
                raise self._question(
                    f"Are the other columns predictions of {shown(self.header[at])}?",
                    self.label_readings([at]) + [self._entries(rest)] * (len(rest) > 1),
                )

    def _unread_besides(self, taken: Sequence[int]) -> list[int]:
        return [at for at in self.having(None) if at not in taken and self.glances[at].filled]

    def _may_be_a_model(self, at: int, title: str) -> bool:
        if self.label is not None:
            is_answer = self._is_text(at) or self.glances[at].is_binary or self._hits(at) > 0.5
            return is_answer and not names.is_detail(title)
        return not (
            names.is_detail(title)
            or names.is_summary(self.header[at])
            or names.is_measure(title)
            or self.glances[at].is_numbering
        )

    def _are_alike(self, a: int, b: int, among: int) -> bool:
        first, second = self.glances[a], self.glances[b]
        if self.label is not None:
            return True
        # Two columns are the usual pair of models unless their scales are far apart.
        if among == 2 and not (first.is_binary and second.is_binary):
            return first.ratio(second) <= _OTHER_SCALE
        return first.is_like(second)

    def _hits(self, at: int) -> float:
        """The share of a column's first cells that are labels."""
        assert self.label is not None
        labels, cells = set(map(meaning, self.glances[self.label].filled)), self.glances[at].filled
        if are_estimates(cells, labels):
            return 0
        return sum(meaning(cell) in labels for cell in cells) / max(len(cells), 1)

    def _is_text(self, at: int) -> bool:
        filled, numbers = self.glances[at]
        # The first column usually names the rows, and a few names may look like numbers.
        return len(numbers) <= len(filled) / (3 if at == 0 else 10)

    def _is_distinct(self, at: int) -> bool:
        return len(set(map(plain, self.tables.sample[at]))) == len(self.tables.sample[at])

    def _reading(self, at: int, meaning: str, option: str) -> Reading:
        name = self.header[at]
        return Reading(f"{shown(name)} {meaning}", {option: [name] if option == "ignore" else name})

    def _entries(self, positions: Sequence[int]) -> Reading:
        entries = [self.header[at] for at in positions]
        return Reading(f"the models are {listed(entries)}", {"entry": entries})

    def _question(self, detail: str, readings: list[Reading]) -> InvalidInputError:
        detail = f"{detail} {self.tables.described}"
        return AmbiguousFileError(detail, readings) if readings else InvalidInputError(detail)
