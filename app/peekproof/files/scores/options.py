"""What a file of scores cannot say for itself."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from peekproof.comparison.request import ComparisonDesign
from peekproof.design.metric import Direction
from peekproof.files.numbers import Decimal


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Repeated = Annotated[list[str], BeforeValidator(_as_list)]


class ScoreOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entry: Repeated = []
    """The only models to compare."""
    control: str | None = None
    item: str | None = None
    """The column that says what was scored, or `@row` to pair rows by their place."""
    model: str | None = None
    """In a long file, the column of model names."""
    score: str | None = None
    """In a long file, the column of scores or predictions."""
    label: str | None = None
    """The column of right answers; the models' cells are then predictions."""
    loss: Literal["absolute", "squared", "match", "signed"] | None = None
    """A numeric prediction is scored by this error, or by whether it matches its label.

    With no label the scores are errors already. `signed` leaves any scores as they are.
    """
    cluster: str | None = None
    """The column whose rows are not independent of each other, or `@row` if all rows are."""
    trials: str | None = None
    """In a file of totals, the column that `score` counts the successes of."""
    failures: str | None = None
    """In place of `trials`, the column that counts those that did not succeed."""
    totals: Literal["separate", "running", "tally"] | None = None
    """Rows add up, or each includes those before it, or each counts the trials with its score."""
    rate: Literal["percent", "share"] | None = None
    """In a file of totals, `score` is no count but this part of the trials."""
    repeat: Repeated = []
    """Columns that tell apart samples of one item, which are averaged."""
    ignore: Repeated = []
    where: Repeated = []
    rows: Literal["items", "datasets", "models"] | None = None
    missing: Literal["drop", "zero"] | None = None
    design: ComparisonDesign | None = None
    direction: Direction | None = None
    test_train_ratio: float | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    sheet: str | None = None
    decimal: Decimal | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.rate and not self.trials:
            raise ValueError("a `rate` needs `trials`")
        if self.failures and (self.trials or self.totals == "tally"):
            raise ValueError("give `failures` or `trials`, not both")
        if self.folds:
            if self.test_train_ratio is not None:
                raise ValueError("give `folds` or `test_train_ratio`, not both")
            self.test_train_ratio = 1 / (self.folds - 1)
        if self.test_train_ratio is not None:
            self.design = self.design or "cross_validation"
        return self

    @property
    def has_estimates(self) -> bool:
        return self.loss in ("absolute", "squared")

    @property
    def expected(self) -> list[str]:
        """Names that mark a row as the header."""
        named = (self.item, self.model, self.score, self.label, self.cluster, self.trials)
        usual = ("model", "score", "label", "id", "item", "dataset", "fold")
        return [*usual, *filter(None, named), *([] if self.rows == "models" else self.entry)]
