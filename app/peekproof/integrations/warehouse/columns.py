"""Which of a query's columns a registration reads, and how."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, Literal

import sqlalchemy as sa

from peekproof.design.metric import Metric
from peekproof.design.summable import summed_values
from peekproof.integrations.warehouse.dialects import Dialect


@dataclass(frozen=True)
class Value:
    """One number a unit. Metrics that read a column alike share its sums."""

    name: str
    kind: Literal["binary", "amount", "covariate"]
    low: float = -inf
    high: float = inf

    def read(self, dialect: Dialect, given: Any) -> Any:
        """NULL where it cannot be read. As in an event, an absent covariate counts 0."""
        if self.kind == "covariate":
            return sa.case((given.is_(None), 0.0), else_=dialect.number_or_truth(given))
        return dialect.zero_or_one(given) if self.kind == "binary" else dialect.number(given)

    def clipped(self, number: Any) -> Any:
        ends = [(number < self.low, self.low)] if isfinite(self.low) else []
        ends += [(number > self.high, self.high)] if isfinite(self.high) else []
        return sa.case(*ends, else_=number) if ends else number

    def within_cap(self, number: float) -> float:
        return min(max(number, self.low), self.high)

    @property
    def wanted(self) -> str:
        return "0, 1 or a boolean" if self.kind == "binary" else "a plain number"


def values_of(metric: Metric) -> list[Value]:
    first, *denominator = metric.outcomes
    return [
        Value(first, "binary" if metric.type == "binary" else "amount", *metric.limits),
        *(Value(name, "amount") for name in denominator),
        *(Value(name, "covariate") for name in summed_values(metric)[len(metric.outcomes) :]),
    ]
