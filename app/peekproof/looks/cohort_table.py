"""One metric's sums, by cohort, segment level and variant."""

import numpy as np

from peekproof.design.calendar import wider
from peekproof.looks.results import Observed
from peekproof.looks.state import StoredCohorts
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.moments import Term
from peekproof.stats.sketch import Sketch
from peekproof.stats.staged import StageColumns
from peekproof.timing import WEEK
from peekproof.units.outcomes import Outcomes

UNTIMED = -(4**10) * WEEK
"""The start of the cohort of units with no time: before any time, and at the edge of any width."""


class CohortTable:
    """Sums are added strictly in order, so they are the same to the bit under any batching."""

    sketch: Sketch | None = None

    def __init__(
        self,
        stored: StoredCohorts,
        columns: StageColumns,
        levels: list[int],
        variants: int,
        most: int,
    ) -> None:
        """`levels` says how many each segment has. Group 0 is all units; the levels follow."""
        self._stored, self._terms, self._most = stored, columns.terms, most
        self._columns = columns
        self._first_groups = np.cumsum([1, *levels])
        cells = (int(self._first_groups[-1]), variants)
        self.starts: Ints = np.frombuffer(stored.starts, np.int64)
        self.first, self.last = np.frombuffer(stored.ends).reshape(2, -1).copy()
        """Each cohort's earliest exposure and its latest."""
        self._plain, self._staged = len(columns.plain.terms), columns.stages * columns.outcomes
        shape = (-1, len(self.starts)) if len(self.starts) else (self._plain, 0)
        self.sums: Floats = np.frombuffer(stored.sums).reshape(*shape, *cells).copy()
        """The terms with a covariate are left out until a unit has one."""
        self.shift: Floats = np.frombuffer(stored.shift).reshape(-1, *cells).copy()
        """Each cell's own first values, where values are final and not 0 or 1; otherwise 0."""
        self._shifts = stored.untimed and not columns.rate

    @property
    def width(self) -> int:
        return self._stored.width

    @property
    def has_covariates(self) -> bool:
        return len(self.sums) > self._plain

    def store(self) -> None:
        stored = self._stored
        stored.starts, stored.sums = self.starts.tobytes(), self.sums.tobytes()
        stored.ends, stored.shift = self.first.tobytes() + self.last.tobytes(), self.shift.tobytes()

    def open(self, times: Ints, steps: Ints) -> int | None:
        """Makes cohorts for these exposures. Returns the first step at which they are too many.

        If that is step 0, the cohorts are widened instead.
        """
        while True:
            starts, firsts = np.unique(self._start_of(times), return_index=True)
            new = ~np.isin(starts, self.starts)
            arrivals, room = np.sort(steps[firsts[new]]), max(self._most - len(self.starts), 0)
            cut = int(arrivals[room]) if len(arrivals) > room else None
            if cut != 0:
                break
            self.widen()
        if new.any():
            self._regroup(self.starts, starts[new if cut is None else steps[firsts] < cut])
        return cut

    def widen(self) -> None:
        self._stored.width = wider(self.width)
        self._regroup(self.starts // self.width * self.width, self.starts[:0])

    def add(self, rows: Outcomes, *, counts: bool = True, sums: bool = True) -> None:
        """Adds the rows' units to the counts, their values to the other sums, or both."""
        if not len(rows.step):
            return
        cohort = self.starts.searchsorted(self._start_of(rows.time))
        if counts:
            timed = self.starts[cohort] != UNTIMED
            np.minimum.at(self.first, cohort[timed], rows.time[timed].astype(np.float64))
            np.maximum.at(self.last, cohort[timed], rows.time[timed].astype(np.float64))
        row, group = self._groups_of(rows)
        variant = rows.variant[row]
        cell = np.ravel_multi_index((cohort[row], group, variant), self.sums.shape[1:])
        if self._shifts and sums:
            self._shift_empty_cells(group, variant, rows.values[row])
        values = rows.values[row].T - self.shift[:, group, variant] if sums else self.shift
        products = {(): rows.sign[row].astype(np.float64)}
        terms = self._terms_for(values) if sums else [()]
        for term, table in zip(terms, self.sums, strict=False):
            if term:
                products[term] = products[term[:-1]] * values[term[-1]]  # type: ignore[index]
            if term or counts:
                np.add.at(table.reshape(-1), cell, products[term])  # type: ignore[index]

    def plain(self, cohorts: Bools, group: int, variant: int) -> Observed:
        """The figure so far of these cohorts' units, unweighted and unadjusted."""
        final = range(self._staged - self._columns.outcomes, self._staged)
        sums = self.sums[:, cohorts, group, variant][[0, *map(self._columns.row, final)]]
        n, *totals = sums.sum(axis=1).tolist()
        top, *bottom = (totals + n * self.shift[list(final), group, variant]).tolist()
        divisor = bottom[0] if bottom else n
        return Observed(n=int(n), mean=top / divisor if n and divisor else None)

    def _groups_of(self, rows: Outcomes) -> tuple[Ints, Ints]:
        """Each row once for all units, and once for each of its segments; and those groups."""
        row, segment = np.nonzero(rows.segments >= 0)
        group = self._first_groups[segment] + rows.segments[row, segment]
        return np.append(np.arange(len(rows.step)), row), np.append(0 * rows.step, group)

    def _terms_for(self, values: Floats) -> list[Term]:
        """Those to which these values add anything."""
        if not values[self._staged :].any():
            return self._terms[: self._plain]
        if not self.has_covariates:
            more = np.zeros((len(self._terms) - self._plain, *self.sums.shape[1:]))
            self.sums = np.concatenate([self.sums, more])
        return self._terms

    def _shift_empty_cells(self, group: Ints, variant: Ints, values: Floats) -> None:
        """A value from another cell could be so far off that rounding erased this one's."""
        empty = np.flatnonzero(self.sums[0].sum(axis=0)[group, variant] == 0)
        cells = group[empty] * self.shift.shape[2] + variant[empty]
        first = empty[np.unique(cells, return_index=True)[1]]
        self.shift[:, group[first], variant[first]] = values[first].T

    def _start_of(self, times: Ints) -> Ints:
        starts = times // self.width * self.width
        return np.where(times == 0, UNTIMED, starts) if self._stored.untimed else starts

    def _regroup(self, moved: Ints, added: Ints) -> None:
        """Each cohort goes to the start that `moved` gives it, and `added` ones are made."""
        self.starts = np.union1d(moved, added)
        to, size = self.starts.searchsorted(moved), len(self.starts)
        first, last = np.full(size, np.inf), np.full(size, -np.inf)
        sums = np.zeros((len(self.sums), size, *self.sums.shape[2:]))
        np.minimum.at(first, to, self.first)
        np.maximum.at(last, to, self.last)
        np.add.at(sums, (slice(None), to), self.sums)  # type: ignore[arg-type]
        self.first, self.last, self.sums = first, last, sums
