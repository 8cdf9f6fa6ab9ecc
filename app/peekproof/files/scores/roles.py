"""The parts that a scores file's columns have by an option or by a usual name."""

from collections.abc import Container, Sequence

from peekproof.comparison.request import MAX_ENTRIES
from peekproof.errors import InvalidInputError
from peekproof.files.cells import listed, plain, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.predictions import are_estimates, meaning
from peekproof.files.table import CHUNK_ROWS
from peekproof.files.tables import FILE, ROW, Tables

_MAX_COLUMNS = 4 * MAX_ENTRIES
_MOST_OFFERED = 8
_FEW = 12


class Roles:
    def __init__(self, tables: Tables, options: ScoreOptions) -> None:
        self.tables, self.header, self.options = tables, tables.header, options
        self._check_header()
        self.glances = [Glance.at(cells) for cells in tables.sample]
        self._roles = {at: self._usual_role(at) for at in range(len(self.header))}
        self._apply_options()
        self.model = self._only("model")
        if self.model is None and options.entry:
            self._roles |= dict.fromkeys(map(tables.require, options.entry))
        truth = self._only("label")
        self.check_the_loss(
            any(map(names.is_deviation, self.header)) or bool(self.having("metric"))
        )
        self.label = None if options.has_estimates else truth
        """The column of right answers, if they are classes."""

    def having(self, *roles: str | None) -> list[int]:
        return [at for at, role in self._roles.items() if role in roles]

    def assign(self, at: int, role: str) -> None:
        self._roles[at] = role

    @property
    def unnamed_numbers(self) -> list[int]:
        """The columns of numbers whose names give them no part, though they may count the rows."""
        found = [at for at in self.having(None, "index") if not names.role_of(self.header[at])]
        return [at for at in found if not self.is_text(at)]

    def model_readings(self, besides: Container[int] = ()) -> list[Reading]:
        """For the columns with a few repeated values, the likelier first."""
        found = [k for k in self.having(None, "item") if k not in besides and self.may_be_arms(k)]
        found.sort(
            key=lambda at: (
                not names.is_arm(self.header[at]),
                names.is_result(self.header[at]),
                not self.is_text(at),
            )
        )
        return [self.reading(at, "names the models", "model") for at in found[:_MOST_OFFERED]]

    def may_be_arms(self, at: int) -> bool:
        """Whether it could say which model each row is of. The first rows may all be of one."""
        filled = self.glances[at].filled
        least, count = 2 if len(self.tables.sample[0]) < CHUNK_ROWS else 1, len(set(filled))
        if self.is_distinct(at) or not least <= count <= MAX_ENTRIES:
            return False
        if self.label is not None and self.hits(at) > 0.5:
            return False
        has_scores = any(not self.is_text(each) for each in self.unread_besides([at]))
        return self.is_text(at) or (has_scores and count <= min(_FEW, len(filled) / 2))

    def label_readings(self, positions: Sequence[int]) -> list[Reading]:
        """For the columns that hold numbers, or classes that another column holds too."""
        cells = {at: set(self.glances[at].filled) for at in self.having(None)}
        found = [
            at
            for at in positions
            if not self.is_text(at) or any(cells[at] & cells[k] for k in cells if k != at)
        ]
        return [self.reading(at, "holds the right answers", "label") for at in found[:5]]

    def check_the_loss(self, has_errors: bool) -> None:
        """Without their labels, predictions must not pass for errors."""
        loss, has_labels = self.options.loss, self.having("label")
        if loss == "signed" and has_labels:
            raise InvalidInputError("A signed `loss` takes scores, so `ignore` the labels.")
        if not has_labels and (loss == "match" or (self.options.has_estimates and not has_errors)):
            raise InvalidInputError(
                "A `loss` needs a `label` column, or scores that are named as errors or "
                f"residuals. {self.tables.described}"
            )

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
        is_header = names.role_of(self.header[0]) or self.options.entry or not numbers[1:]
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
        if role == "index" and self.is_text(at):
            return None
        return "index" if role is None and at == 0 and self._counts_rows() else role

    def _counts_rows(self) -> bool:
        is_beside_scores = len(self.header) > 2 and not names.is_a_model(self.header[0])
        return is_beside_scores and self.glances[0].counts_rows

    def _apply_options(self) -> None:
        options, require = self.options, self.tables.require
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
        if options.failures:
            self._roles[require(options.failures)] = "trials"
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
        return self.is_text(at) and (is_melted or names.is_arm(title))

    def _keeps_no_role(self, role: str, at: int) -> bool:
        """A cluster may also be a part of what tells the items apart."""
        return role != "cluster" or self._roles[at] not in ("item", "dataset")

    def _only(self, role: str) -> int | None:
        found = self.having(role)
        if len(found) > 1:
            raise AmbiguousFileError(
                f"Each of {self.tables.names(found)} could be the {role} column. Which one is?",
                [self.reading(at, f"is the {role} column", role) for at in found],
            )
        return found[0] if found else None

    def candidates(self) -> list[int]:
        """The columns with no part that hold scores, or predictions if there are labels."""
        found = self.unread_besides([])
        if self.label is not None and (predicting := [at for at in found if self.hits(at)]):
            return predicting
        return [at for at in found if not self.is_text(at)]

    def unread_besides(self, taken: Sequence[int]) -> list[int]:
        return [at for at in self.having(None) if at not in taken and self.glances[at].filled]

    def hits(self, at: int) -> float:
        """The share of a column's first cells that are labels."""
        assert self.label is not None
        labels, cells = set(map(meaning, self.glances[self.label].filled)), self.glances[at].filled
        if are_estimates(cells, labels):
            return 0
        return sum(meaning(cell) in labels for cell in cells) / max(len(cells), 1)

    def is_text(self, at: int) -> bool:
        filled, numbers = self.glances[at]
        # The first column usually names the rows, and a few names may look like numbers.
        return len(numbers) <= len(filled) / (3 if at == 0 else 10)

    def is_distinct(self, at: int) -> bool:
        return len(set(map(plain, self.tables.sample[at]))) == len(self.tables.sample[at])

    def reading(self, at: int, meaning: str, option: str) -> Reading:
        name = self.header[at]
        return Reading(f"{shown(name)} {meaning}", {option: [name] if option == "ignore" else name})

    def entries_reading(self, positions: Sequence[int]) -> Reading:
        entries = [self.header[at] for at in positions]
        return Reading(f"the models are {listed(entries)}", {"entry": entries})

    def question(self, detail: str, readings: list[Reading]) -> InvalidInputError:
        detail = f"{detail} {self.tables.described}"
        return AmbiguousFileError(detail, readings) if readings else InvalidInputError(detail)
