"""What the monitor is fed: units' final values, or a warehouse's totals."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from peekproof.design.fields import MAX_MAGNITUDE, Name, Number, Strict, if_given
from peekproof.stats.arrays import Bools, Floats, Ints

_NONE = np.zeros(0, np.int64)


@dataclass
class Outcomes:
    """One metric's final values, a row a unit, in the order in which they became final."""

    step: Ints
    """The step at which each row entered the analysis; strictly rising."""
    variant: Ints
    """Each row's position in `variants`; 0 in a paired design."""
    values: Floats
    """A column for each of the metric's `outcomes`, then its `covariates`; in a paired design,
    a column for each variant. Already capped."""
    segments: Ints
    """A column for each registered segment: the level's position, or -1 if unknown."""
    time: Ints = field(default_factory=_NONE.copy)
    """When each unit was exposed; 0, or no column, if that is unknown."""
    sign: Ints = field(default_factory=_NONE.copy)
    """For changes, which may share a step: 1 for a row that joins the sums, -1 if it leaves."""

    def __post_init__(self) -> None:
        for name, fill in (("time", 0), ("sign", 1)):
            if len(getattr(self, name)) != len(self.step):
                setattr(self, name, np.full(len(self.step), fill))

    def within(self, start: int, steps: int) -> "Outcomes":
        """The rows of so many steps, which count from `start`."""
        rows = self.take(slice(*self.step.searchsorted([start, start + steps])))
        return replace(rows, step=rows.step - start)

    def in_level(self, segment: int, level: int) -> "Outcomes":
        return self.take(self.segments[:, segment] == level) if len(self.step) else self

    def take(self, rows: Bools | Ints | slice) -> "Outcomes":
        return Outcomes(*(column[rows] for column in vars(self).values()))


NO_OUTCOMES = Outcomes(_NONE, _NONE, np.zeros((0, 1)), _NONE[:, None])


def joined(parts: Iterable[Outcomes]) -> Outcomes:
    columns = [vars(rows).values() for rows in parts if len(rows.step)]
    return Outcomes(*map(np.concatenate, zip(*columns, strict=True))) if columns else NO_OUTCOMES


class GroupTotals(Strict):
    """Cumulative figures over units whose values are final: a `mean`, or `sums`."""

    n: Annotated[int, Field(ge=0, le=10**12)]
    mean: Number | None = None
    variance: Annotated[float, Field(ge=0, le=MAX_MAGNITUDE**2)] | None = None
    """The sample variance. A binary metric needs none."""
    skewness: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None
    """The third standardised moment. With it, a skewed mean can be decided sooner."""
    sums: dict[str, float] | None = if_given()
    """Of each value that the metric reads, and each product of two or three: `paid`,
    `paid*orders`, `paid*paid*orders`. A ratio or a covariate needs them."""
    shift: dict[Name, Number] | None = if_given()
    """For a value that is far from zero, what was taken off it before the `sums` were made."""


class ArmTotals(GroupTotals):
    """One variant's."""

    segments: dict[Name, dict[Name, GroupTotals]] | None = if_given()
    """By segment, then by level. A level that is left out has no units."""
    capped: Annotated[int, Field(ge=0)] | None = if_given()
    """For a metric with a `cap`, how many units' values were clipped to it."""
    steps: dict[Name, Annotated[int, Field(ge=0)]] | None = if_given()
    """For a funnel, how many units took each step, after those before it."""
