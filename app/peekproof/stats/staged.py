"""The value at the end of a window, estimated from units that are only part of the way through.

A window is cut into stages. Let g_k predict a unit's final value from its covariates and its value
at the end of stage k, by one line for both arms. The step g_k - g_(k-1) is known for every unit
that has finished stage k, and the steps add up to the final value. So the sum of the steps' means
estimates the final mean whatever the lines are; good lines only make it more precise. The mean of
the first prediction, from the covariates alone, is taken over both arms together, which is CUPED.

For a rate this is the Kaplan-Meier estimate. It is a linear form of the estimator of Tsiatis and
Davidian (2022, doi:10.1002/sim.9580), and is close to normal for independent units. It assumes that
the effect on a stage is the same in the cohorts that have finished it as in those that have not;
`Staged.timing` tests for the case in which that matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.covariates import Spread, least_squares
from peekproof.stats.moments import Term, orderings

Line = dict[int, Floats]
"""A weighted sum of a unit's columns. The key `_CONSTANT` stands for 1."""

_CONSTANT = -1
_ONE = np.ones(1)
_ROUNDING = 1e-12
# From a few large values a slope can be anything. Any slope leaves the estimate unbiased.
_STEEPEST = 2.0
# A stage that few units have finished may show no event by luck. Its variance allows for this many.
_UNSEEN_EVENTS = 0.25


@dataclass(frozen=True)
class StageColumns:
    """A unit's columns: its outcomes so far at the end of each stage, then its covariates."""

    stages: int
    outcomes: int
    covariates: int
    rate: bool
    """Whether the one outcome is 0 until it becomes 1."""
    pools: bool = False
    """Whether a rate's open windows are worth no more than both arms' units together suggest."""

    @property
    def terms(self) -> list[Term]:
        """The products of columns whose sums are kept: the count first, and covariates' last."""
        return list(_rows(self))

    @property
    def plain(self) -> "StageColumns":
        return replace(self, covariates=0)

    def row(self, *columns: int) -> int:
        term = tuple(sorted(column for column in columns if column != _CONSTANT))
        # A rate that is 1 at one stage is 1 at every later one.
        return _rows(self)[term[:1] if self.rate and term and term[-1] < self.stages else term]


@cache
def _rows(columns: StageColumns) -> dict[Term, int]:
    """Every product of up to two columns, and but for a rate those of three within one stage."""
    staged = columns.stages * columns.outcomes
    terms = (
        term
        for degree in range(3 if columns.rate else 4)
        for term in combinations_with_replacement(range(staged + columns.covariates), degree)
        if degree < 3 or len({at // columns.outcomes for at in term if at < staged}) < 2
        if not (columns.rate and degree == 2 and term[-1] < staged)
    )
    ordered = sorted(terms, key=lambda term: max(term, default=0) >= staged)
    return {term: row for row, term in enumerate(ordered)}


class Equivalent(NamedTuple):
    """Each arm as the sample of finished units that would be as precise."""

    n: Floats
    mean: Floats
    squares: Floats
    cubes: Floats
    carriers: Floats
    """The units that the last stage in effect rests on."""
    shared: Floats
    """The variance that the covariates' mean gives to both arms alike."""
    seen: Floats
    """`squares` without the allowance for unseen events, whose size the other arm also sets."""


class Staged:
    """Comparisons of two arms, all at once.

    `sums[row]`, `finished[stage]` and `weights[stage]` have an axis for the cohorts, one for the
    arms, and then those of the comparisons. The sums are of columns less `shift[column]`.
    `usable[covariate]` says in which comparisons it is fitted; by default, in all.
    """

    def __init__(
        self,
        columns: StageColumns,
        sums: Floats,
        shift: Floats,
        finished: Sequence[Floats],
        weights: Sequence[Floats],
        usable: Bools | None = None,
    ) -> None:
        self.columns, self._sums, self._shift = columns, sums, shift
        self._finished, self._weights, self._usable = finished, weights, usable
        self._covariates = range(first := self._at(columns.stages), first + columns.covariates)
        self._scatter_of = cache(self._column_scatter)
        self._stages = range(columns.stages)
        self._mean_of, self._total_of = cache(self._weighted), cache(self._unweighted)
        self._sizes = [1 / (w * w * sums[0]).sum(axis=0) for w in weights]

    def fitting(self, usable: Bools) -> "Staged":
        return Staged(self.columns, self._sums, self._shift, self._finished, self._weights, usable)

    def covariate(self, at: int, stage: int) -> Spread:
        """Among the units that have finished the stage, weighted as in the estimate."""
        line, size = {self._covariates[at]: _ONE}, self._sizes[stage]
        cubes = 0 * size
        if not self.columns.rate:
            cubes = (self._weights[stage] * self._power(self._centred(stage, line), 3)).sum(axis=0)
        return Spread(size, self._mean(stage, line), self._spread(stage, line) * size, cubes * size)

    @cached_property
    def equivalent(self) -> Equivalent:
        first, last = self._sizes[0], np.minimum(self._sizes[-1], self._sizes[0])
        mean, lines = self._linearised
        gaps = sum((1 / b - 1 / a) ** 2 for a, b in zip(self._sizes, self._sizes[1:], strict=False))
        variance = self._variance + _UNSEEN_EVENTS * gaps * self._jump**2
        if self.columns.rate:
            mean = mean.clip(0, 1)
        binomial = self.columns.rate and not self._covariates
        unit = mean * (1 - mean) if binomial else sum(self._stage_variances)
        gain = _both(unit / first) / _both(variance)
        if binomial and self.columns.pools:
            # A small arm that has had few late events by luck looks both low and precise.
            gain = np.fmin(gain, _both(unit * first) / _both(variance * first * first))
        n = np.where(np.isfinite(gain), (first * gain).clip(last, first), last)
        cubes = sum(
            (w**3 * c).sum(axis=0) for w, c in zip(self._weights, self._cubes, strict=False)
        )
        shared = self._spread(0, lines[-1]) / _both(first)
        carriers, seen = last * self._carrying, self._variance * n * n
        return Equivalent(n, mean, variance * n * n, cubes * n**3, carriers, shared + 0 * n, seen)

    @cached_property
    def known(self) -> Floats:
        """The share of a unit's variance that is known by the end of each stage."""
        shares = np.cumsum([_both(variance) for variance in self._stage_variances], axis=0)
        return np.asarray(shares / shares[-1])

    @cached_property
    def timing(self) -> Floats:
        """χ² that the effect falls on the stages unlike the outcome itself; one fewer degrees of
        freedom than stages."""
        effects, masses, precisions = [], [], []
        for stage in self._stages:
            step = _step(self._predictions, stage)
            slope = self._predictions[stage][self._at(stage)]
            rise = {self._at(stage): slope} | ({self._at(stage - 1): -slope} if stage else {})
            unseen = _UNSEEN_EVENTS * (self._jump * self._denominator) ** 2 / self._sizes[stage]
            effects.append(np.diff(self._mean(stage, step), axis=0))
            masses.append(_both(self._mean(stage, rise)))
            precisions.append(1 / _both((self._spread(stage, step) + unseen) / self._sizes[stage]))
        effect, mass, precision = np.nan_to_num([effects, masses, precisions], posinf=0)
        lift = (mass * effect * precision).sum(axis=0) / (mass * mass * precision).sum(axis=0)
        return np.asarray(((effect - np.nan_to_num(lift) * mass) ** 2 * precision).sum(axis=0))

    @cached_property
    def _predictions(self) -> list[Line]:
        """g_k for each stage, then the prediction from covariates alone, which is g_(-1)."""
        ratio = _ONE
        if self.columns.outcomes == 2:
            top, bottom = (_both(self._final(self._plain(outcome))) for outcome in (0, 1))
            ratio = np.nan_to_num(top / bottom, posinf=0, neginf=0)
        values = self._plain(0)
        if self.columns.outcomes == 2:
            values = [_add(y, d, -ratio) for y, d in zip(values, self._plain(1), strict=True)]
        lines, carried = [values[-2]], _ONE
        for stage in reversed(self._stages):
            line = self._fitted(stage, lines[0])
            if stage:
                news = _add(values[stage - 1], self._fitted(stage, values[stage - 1]), -_ONE)
                carried = carried * self._slope(stage, values[stage], news).clip(0, _STEEPEST)
                line = _add(line, news, carried)
            lines.insert(0, line)
        return [*lines[1:], lines[0]]

    def _plain(self, outcome: int) -> list[Line]:
        """An outcome's value so far, as the prediction of its final value."""
        return [*({self._at(stage) + outcome: _ONE} for stage in self._stages), {}]

    def _final(self, lines: list[Line]) -> Floats:
        """Each arm's estimate of the final value that these lines predict."""
        start = _both(self._mean(0, lines[-1]) * self._sizes[0]) / _both(self._sizes[0])
        return sum((self._mean(stage, _step(lines, stage)) for stage in self._stages), start)

    @cached_property
    def _parts(self) -> tuple[list[Line], list[Line]]:
        """The predictions of the numerator, or the only outcome, and of a ratio's denominator."""
        if self.columns.outcomes == 1:
            return self._predictions, []
        ats = [self._at(stage) for stage in self._stages]
        tops = [{c: w for c, w in line.items() if c - 1 not in ats} for line in self._predictions]
        return tops, [*({at + 1: top[at]} for at, top in zip(ats, tops, strict=False)), {}]

    @cached_property
    def _denominator(self) -> Floats:
        return self._final(self._parts[1]) if self._parts[1] else _ONE

    @cached_property
    def _linearised(self) -> tuple[Floats, list[Line]]:
        """Each arm's estimate, and the predictions of a unit's part in it (the delta method)."""
        tops, bottoms = self._parts
        mean = self._final(tops) / self._denominator
        if not bottoms:
            return mean, tops
        lines = (_add(top, bottom, -mean) for top, bottom in zip(tops, bottoms, strict=True))
        return mean, [_add({}, line, 1 / self._denominator) for line in lines]

    @cached_property
    def _variance(self) -> Floats:
        """Of each arm's estimate. It does not assume that the steps are uncorrelated."""
        part: Line = {}
        for stage, weights in enumerate(self._weights):
            part = _add(part, self._centred(stage, _step(self._linearised[1], stage)), weights)
        size = sum(abs(w * w * self._sums[self.columns.row(c, c)]) for c, w in part.items())
        variance = self._power(part, 2).sum(axis=0)
        return np.asarray(variance * (variance > _ROUNDING * np.sum(size, axis=0)))

    @cached_property
    def _stage_variances(self) -> list[Floats]:
        return [self._spread(stage, _step(self._linearised[1], stage)) for stage in self._stages]

    @cached_property
    def _cubes(self) -> list[Floats]:
        """What each stage adds to each cohort's sum of cubes. A rate's test needs none."""
        lines, added = self._linearised[1], []
        for stage in () if self.columns.rate else self._stages:
            after, before = (
                self._power(self._centred(stage, _add(lines[at], lines[-1], -_ONE)), 3)
                for at in (stage, stage - 1)
            )
            added.append(after - before)
        return added

    @cached_property
    def _jump(self) -> Floats:
        """The size of one event from the long tail."""
        if self.columns.rate:
            return _ONE
        cubes = sum((w * c).sum(axis=0) for w, c in zip(self._weights, self._cubes, strict=True))
        return np.asarray(np.nan_to_num(abs(_both(cubes) / _both(sum(self._stage_variances)))))

    @property
    def _carrying(self) -> Floats:
        """The share of the units that a ratio's denominator in effect rests on."""
        if self.columns.outcomes == 1:
            return _ONE
        last = self._stages[-1]
        square = self._mean(last, line := {self._at(last) + 1: _ONE}) ** 2
        return square / (square + self._spread(last, line))

    def _fitted(self, stage: int, line: Line) -> Line:
        """What the covariates predict of `line`."""
        if not self._covariates:
            return {}
        columns = [{column: _ONE} for column in self._covariates]
        scatter = np.array([[self._scatter(stage, x, on) for on in columns] for x in columns])
        cross = np.array([self._scatter(stage, line, on) for on in columns])
        usable = np.array([self._varies(stage, on) for on in columns])
        if self._usable is not None:
            usable &= self._usable[:, None]
        return dict(zip(self._covariates, least_squares(scatter, cross, usable), strict=True))

    def _slope(self, stage: int, line: Line, on: Line) -> Floats:
        slope = self._scatter(stage, line, on) / self._scatter(stage, on, on)
        return np.where(self._varies(stage, on), slope, 1)

    def _varies(self, stage: int, line: Line) -> Bools:
        size = sum(w * w * self._total_of(stage, self.columns.row(c, c)) for c, w in line.items())
        return np.asarray(self._scatter(stage, line, line) > _ROUNDING * _both(size))

    def _scatter(self, stage: int, left: Line, right: Line) -> Floats:
        """The sum of products within the arms, over the units that have finished the stage."""
        pairs = ((i, j, a * b) for i, a in left.items() for j, b in right.items())
        return _both(sum(w * self._scatter_of(stage, i, j) for i, j, w in pairs))

    def _column_scatter(self, stage: int, i: int, j: int) -> Floats:
        def total(*columns: int) -> Floats:
            return self._total_of(stage, self.columns.row(*columns))

        return total(i, j) - total(i) * total(j) / total()

    def _mean(self, stage: int, line: Line) -> Floats:
        shifted = self._shifted_mean(stage, line)
        return sum((weight * self._shift[column] for column, weight in line.items()), shifted)

    def _shifted_mean(self, stage: int, line: Line) -> Floats:
        means = (w * self._mean_of(stage, self.columns.row(column)) for column, w in line.items())
        return sum(means, 0 * self._sizes[stage])

    def _centred(self, stage: int, line: Line) -> Line:
        return line | {_CONSTANT: -self._shifted_mean(stage, line)}

    def _spread(self, stage: int, line: Line) -> Floats:
        """The variance of a line among each arm's units that have finished the stage."""
        pairs = ((i, j, a * b) for i, a in line.items() for j, b in line.items())
        squares = sum(w * self._mean_of(stage, self.columns.row(i, j)) for i, j, w in pairs)
        return np.maximum(squares - self._shifted_mean(stage, line) ** 2, 0)

    def _power(self, line: Line, degree: int) -> Floats:
        """Each cohort's sum of a power of the line."""
        total = np.zeros(1)
        for term in combinations_with_replacement(line, degree):
            weight = orderings(term) * line[term[0]]
            for column in term[1:]:
                weight = weight * line[column]
            total = total + weight * self._sums[self.columns.row(*term)]
        return total

    def _weighted(self, stage: int, row: int) -> Floats:
        return np.asarray((self._weights[stage] * self._sums[row]).sum(axis=0))

    def _unweighted(self, stage: int, row: int) -> Floats:
        return np.asarray((self._finished[stage] * self._sums[row]).sum(axis=0))

    def _at(self, stage: int) -> int:
        return stage * self.columns.outcomes


def _step(lines: list[Line], stage: int) -> Line:
    return _add(lines[stage], lines[stage - 1], -_ONE)


def _add(line: Line, other: Line, times: Floats) -> Line:
    return line | {column: line.get(column, 0.0) + times * w for column, w in other.items()}


def _both(by_arm: Floats | float) -> Floats:
    return np.asarray(np.sum(by_arm, axis=0, keepdims=True))
