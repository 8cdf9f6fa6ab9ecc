"""Which column of a scores file holds what: by an option, by a usual name, or else it is asked."""

from peekproof.errors import InvalidInputError
from peekproof.files.scores import names
from peekproof.files.scores.axes import ask_about_an_axis
from peekproof.files.scores.long import score_column
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.roles import Roles
from peekproof.files.scores.wide import model_columns
from peekproof.files.tables import Tables


class ScoreLayout(Roles):
    """`values` are a wide file's model columns, or a long file's one column of scores."""

    def __init__(self, tables: Tables, options: ScoreOptions) -> None:
        super().__init__(tables, options)
        if options.failures and (self.model is None or not self.having("trials")):
            raise InvalidInputError(
                f"`failures` needs a column of models and another of successes. {tables.described}"
            )
        if self.model is not None:
            self.values = [score_column(self)]
        else:
            self.values = list(map(tables.require, options.entry))
        ask_about_an_axis(self, self.values)
        self.values = self.values or model_columns(self)
        self.check_the_loss(self.has_errors)
        for at in self.values:
            tables.find(self.header[at])  # Refuses a name that two columns share.

    @property
    def has_errors(self) -> bool:
        """Whether the scores are named as distances from the truth."""
        metrics = [cell for at in self.having("metric") for cell in self.glances[at].filled[:1]]
        titles = metrics or [self.header[at] for at in self.values]
        return all(map(names.is_deviation, titles))

    @property
    def unread(self) -> list[int]:
        """The columns that hold something and have been given no part."""
        return self.unread_besides(self.values)
