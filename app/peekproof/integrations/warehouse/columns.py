"""Which of a query's columns a registration reads, and how."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, Literal

import sqlalchemy as sa

from peekproof.design.metric import Metric
from peekproof.design.summable import outcome_columns, summed_values
from peekproof.integrations.warehouse.dialects import Dialect


@dataclass(frozen=True)
class Summand:
    """One number a unit. Metrics that read a column alike share its sums."""

    name: str
    """As the `sums` call it."""
    column: str
    kind: Literal["outcome", "covariate"]
    low: float = -inf
    high: float = inf
    steps: int = 0
    """How many a unit must take to count 1. A plain rate has one."""
    level: str | None = None
    """With it the column is a segment, and the value is 1 for this level's units."""

    def read(self, dialect: Dialect, given: Any) -> Any:
        """NULL where it cannot be read. As in an event, an absent covariate counts 0."""
        if self.level is not None:
            return sa.cast(sa.case((dialect.name(given) == self.level, 1), else_=0), sa.Double)
        if self.kind == "covariate":
            return sa.case((given.is_(None), 0.0), else_=dialect.number_or_truth(given))
        return dialect.zero_or_one(given) if self.steps == 1 else dialect.number(given)

    def counted(self, number: Any) -> Any:
        """What is summed of the number that was read."""
        if self.steps > 1:
            return sa.case((number == self.steps, 1.0), else_=0.0)
        ends = [(number < self.low, self.low)] if isfinite(self.low) else []
        ends += [(number > self.high, self.high)] if isfinite(self.high) else []
        return sa.case(*ends, else_=number) if ends else number

    def count(self, number: float) -> float:
        """The same, outside the warehouse."""
        return float(number == self.steps) if self.steps else min(max(number, self.low), self.high)

    @property
    def wanted(self) -> str:
        if self.steps > 1:
            return f"a count of steps from 0 to {self.steps}"
        return "0, 1 or a boolean" if self.steps else "a plain number"


def values_of(metric: Metric) -> list[Summand]:
    first, *denominator = metric.outcomes
    steps = len(metric.inputs) if metric.is_binary else 0
    columns = [*((name, None) for name in metric.covariates), *metric.covariate_levels]
    covariates = zip(summed_values(metric)[len(metric.outcomes) :], columns, strict=True)
    return [
        Summand(first, outcome_columns(metric)[0], "outcome", *metric.limits, steps=steps),
        *(Summand(name, name, "outcome") for name in denominator),
        *(Summand(name, column, "covariate", level=level) for name, (column, level) in covariates),
    ]
