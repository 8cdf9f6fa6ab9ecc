"""Running sums of powers, from which every estimator reads its moments.

Values are shifted by the first one seen, which keeps the variance of 1e9+1, 1e9+2, 1e9+3 exact, and
are added strictly in order, which makes the sums bit-identical under any batching.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, permutations

import numpy as np

from peekproof.stats.arrays import Floats, Ints

# A variance this small beside the terms that it was subtracted from is rounding error.
_ROUNDING = 1e-13

Term = tuple[int, ...]
"""The columns in a product."""
Weights = Sequence[Floats | float]


@cache
def monomials(columns: int, degree: int) -> dict[Term, int]:
    """The row of the sums that holds each product of columns. Row 0 is the count."""
    terms = (
        term
        for power in range(degree + 1)
        for term in combinations_with_replacement(range(columns), power)
    )
    return {term: row for row, term in enumerate(terms)}


@cache
def orderings(term: Term) -> int:
    return len(set(permutations(term)))


def accumulate(carried: Floats, shifted: Floats, degree: int, sign: Ints | float = 1.0) -> Floats:
    """The sums before any of the `shifted` rows (column 0 of the result) and after each."""
    rows = monomials(shifted.shape[1], degree)
    sums = np.empty((len(rows), len(shifted) + 1))
    sums[:, 0] = carried
    sums[0, 1:] = sign
    for term, row in rows.items():
        if term:
            np.multiply(sums[rows[term[:-1]], 1:], shifted[:, term[-1]], out=sums[row, 1:])
    return np.cumsum(sums, axis=1, out=sums)


@dataclass(frozen=True, slots=True)
class Moments:
    """One sample at several moments in time: a column of `sums` for each."""

    shift: Floats
    sums: Floats

    @property
    def n(self) -> Floats:
        count: Floats = self.sums[0]
        return count

    def take(self, times: Ints | Sequence[int]) -> "Moments":
        return Moments(self.shift, self.sums.take(times, axis=1))

    def total(self, column: int) -> Floats:
        total: Floats = self.sums[1 + column] + self.n * self.shift[column]
        return total

    def mean(self, column: int) -> Floats:
        mean: Floats = self.sums[1 + column] / self.n + self.shift[column]
        return mean

    def scatter(self, left: Weights, right: Weights) -> Floats:
        """The sum of products of two weighted sums of the columns, each about its mean."""
        rows = monomials(len(self.shift), 3)
        raw = sum(
            a * b * self.sums[rows[min(i, j), max(i, j)]]
            for i, a in enumerate(left)
            for j, b in enumerate(right)
            if _counts(a) and _counts(b)
        )
        scatter: Floats = raw - self._linear(left) * self._linear(right) / self.n
        return scatter

    def spread(self, weights: Weights) -> tuple[Floats, Floats]:
        """The sums of squares and of cubes of a weighted sum of the columns, about its mean."""
        powers: list[Floats | float] = [0.0] * 4
        diagonal: Floats | float = 0.0
        products: dict[Term, Floats | float] = {(): 1.0}
        used = {column for column, weight in enumerate(weights) if _counts(weight)}
        for term, row in monomials(len(self.shift), 3).items():
            if term and used.issuperset(term):
                products[term] = products[term[:-1]] * weights[term[-1]]
                part = orderings(term) * products[term] * self.sums[row]
                powers[len(term)] = powers[len(term)] + part
                if len(term) == 2 and term[0] == term[1]:
                    diagonal = diagonal + part
        _, first, second, third = powers
        mean = first / self.n
        squares = second - mean * first
        varies = squares > _ROUNDING * diagonal
        return squares * varies, (third - mean * (second + 2 * squares)) * varies

    def _linear(self, weights: Weights) -> Floats | float:
        return sum(weight * self.sums[1 + column] for column, weight in enumerate(weights))


def _counts(weight: Floats | float) -> bool:
    """False for a plain zero, whose terms need not be computed."""
    return not isinstance(weight, float) or weight != 0
