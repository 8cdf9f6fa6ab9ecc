"""A cap by quantile, which the first units of all variants fix before the metric's first look.

Until then, the values that it may clip wait outside the sums. Taking an enormous value back out of
them would leave its rounding error behind.
"""

from dataclasses import replace
from math import inf

import numpy as np

from peekproof.design.metric import Metric, QuantileCap
from peekproof.design.rule import Rule
from peekproof.looks.bounds import finite
from peekproof.looks.feed import Feed
from peekproof.looks.results import Result
from peekproof.looks.state import CapState
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.sketch import BUCKET_BITS, buckets_of, edges, summed
from peekproof.units.outcomes import NO_OUTCOMES, Outcomes, joined

# With no window, it is fixed at the latest once so many units wait.
_MOST_WAITING = 200_000
# With one, only the largest values wait: this many times the share that will be clipped. The rest
# are let in after each so many changes.
_SPARE, _CHANGES = 4, 4096
# A cap is meant to clip a tenth of the values at most, and seldom does over this share by chance.
_MOST_CLIPPED = 1 / 3


class Cap:
    """For a metric with no window. All of its units wait."""

    def __init__(self, metric: Metric, rule: Rule, segments: int, state: CapState) -> None:
        assert isinstance(metric.cap, QuantileCap)
        self.state, self._metric, self._rule, self._segments = state, metric, rule, segments
        self._share, stride = metric.cap.quantile, len(metric.outcomes)
        self._final = (len(rule.ages(metric)) - 1) * stride
        self._columns = slice(0, self._final + 1, stride)
        self._width = self._final + stride + metric.adjusters.columns

    @property
    def fixed(self) -> bool:
        return self.state.value is not None

    @property
    def is_too_low(self) -> bool:
        """As when the first values were test orders."""
        valued = self.state.valued
        return valued >= QuantileCap.FEWEST and self.state.capped > _MOST_CLIPPED * valued

    def applied(self, feed: Feed, position: int) -> Feed:
        """The feed as the metric's series must see it."""
        rows, outcomes = feed.outcomes[position], list(feed.outcomes)
        self._note_values(rows)
        outcomes[position] = self._clipped(rows if self.fixed else self._admitted(rows, feed))
        return replace(feed, outcomes=outcomes)

    def annotate(self, result: Result) -> None:
        """Figures that lack the values which wait would mislead."""
        if self.state.value is not None:
            result.cap = finite(self.state.value)
            return
        result.waiting_for = "enough values to fix its cap"
        result.difference = result.lift = result.so_far = result.variance_removed = None
        for arm in (result.control, result.treatment):
            arm.mean = arm.variance = arm.observed = None

    def _note_values(self, rows: Outcomes) -> None:
        if len(rows.step) and self._rule.waits_for_buyers:
            self.state.valued += int(rows.sign[rows.values[:, self._final] != 0].sum())

    def _admitted(self, rows: Outcomes, feed: Feed) -> Outcomes:
        waiting = joined([self._waiting(-1), rows])
        units = waiting.step.searchsorted(np.arange(len(feed)), side="right")
        values = np.append(0, (waiting.values[:, 0] != 0).cumsum())[units]
        due = feed.permitted & (self._suffice(units, values) | (feed.lifted & (units > 0)))
        due |= units >= _MOST_WAITING
        if not due.any():
            self._keep(waiting)
            return NO_OUTCOMES
        step = int(due.argmax())
        first = waiting.values[: units[step], 0]
        self._fix(first, first != 0)
        return replace(waiting, step=np.maximum(waiting.step, step))

    def _suffice(self, units: Floats | Ints, values: Floats | Ints) -> Bools:
        above, most = values * (1 - self._share), QuantileCap.OF_THE_PLAN * self._rule.sample_size
        sampled = units >= most
        if self._rule.waits_for_buyers:
            sampled &= (values >= QuantileCap.FEWEST) | (units >= self._rule.sample_size)
        return (above + 1e-9 >= QuantileCap.ABOVE) | sampled

    def _fix(self, values: Floats, weights: Floats | Bools) -> None:
        """Among a few values the quantile is the largest, which may be the very one to clip."""
        state = self.state
        above = int(self._rule.waits_for_buyers or weights.sum() > 1)
        value = _quantile(values, weights, self._share, above)
        # A cap of 0 or less would erase every positive value.
        state.value = max(value, state.floor) if value > 0 else inf
        state.waiting = state.keys = state.counts = b""

    def _clipped(self, rows: Outcomes) -> Outcomes:
        if self.state.value is None or not len(rows.step):
            return rows
        values = rows.values.copy()
        self.state.capped += int(rows.sign[values[:, self._final] > self.state.value].sum())
        values[:, self._columns] = np.minimum(values[:, self._columns], self.state.value)
        return replace(rows, values=values)

    def _keep(self, rows: Outcomes) -> None:
        self.state.waiting = _as_table(rows).tobytes()

    def _waiting(self, step: int) -> Outcomes:
        table = np.frombuffer(self.state.waiting).reshape(-1, 3 + self._segments + self._width)
        whole, values = np.hsplit(table, [3 + self._segments])
        sign, variant, time = whole[:, :3].T.astype(np.int64)
        segments = whole[:, 3:].astype(np.int64)
        return Outcomes(np.full(len(table), step), variant, values, segments, time, sign)


class WindowedCap(Cap):
    """The earliest units whose windows have ended fix it, in whatever order the events came.

    It counts the units of each period of exposure by the bucket of their value so far. The bucket
    of 0 counts them all.
    """

    def applied(self, feed: Feed, position: int) -> Feed:
        rows, looks = feed.changes.get(position, NO_OUTCOMES), feed.looks.get(position)
        self._note_values(rows)
        if not self.fixed:
            self._count(feed.exposures, np.zeros(len(feed.exposures.step)))
            self.state.last = int(feed.exposures.time.max(initial=self.state.last))
            rows = self._screened(rows)
            if looks is not None and len(looks):
                self.state.horizon = int(feed.at[looks[-1]])
            if (looks is not None or feed.ending) and feed.permitted.all():
                rows = joined([rows, self._released(feed.lifted)])
                # A stop brings no look of its own, and this metric has had none.
                looks = np.zeros(1, np.int64) if looks is None else looks
        if looks is not None:
            looks = looks[feed.at[looks] >= (self.state.since if self.fixed else inf)]
            feed = replace(feed, looks={**feed.looks, position: looks})
        return replace(feed, changes={**feed.changes, position: self._clipped(rows)})

    def _screened(self, rows: Outcomes) -> Outcomes:
        """The floor only rises, so a row that leaves the sums goes the way that it came."""
        state, passed = self.state, []
        while len(rows.step):
            room = _CHANGES - state.changes % _CHANGES
            part, rows = rows.take(slice(room)), rows.take(slice(room, None))
            state.changes += len(part.step)
            valued = part.take(part.values[:, self._final] != 0)
            self._count(valued, valued.values[:, self._final])
            passed.append(part.take(~(large := self._is_large(part))))
            state.waiting += _as_table(part.take(large)).tobytes()
            if len(part.step) == room:
                _, values, weights = self._earliest(lifted=False)
                share = 1 - _SPARE * (1 - self._share)
                floor = _quantile(values, weights, share, above=QuantileCap.ABOVE)
                state.floor, waiting = max(state.floor, floor), self._net(int(part.step[-1]))
                passed.append(waiting.take(~(large := self._is_large(waiting))))
                self._keep(waiting.take(large))
        return joined(passed)

    def _released(self, lifted: bool) -> Outcomes:
        """The rows that wait, if the cap can now be fixed."""
        state, (end, values, weights) = self.state, self._earliest(lifted)
        if end is None:
            return NO_OUTCOMES
        state.since = min(end, state.last) + self._metric.window_end
        if state.since > state.horizon:
            return NO_OUTCOMES
        waiting = self._net(0)
        self._fix(values, weights)
        return waiting

    def _earliest(self, lifted: bool) -> tuple[int | None, Floats, Floats]:
        """The end of the first periods that suffice, if any do, and their values that are not 0."""
        ends, values, counts = self._counted()
        weights, last = counts * (values != 0), ends == ends.max(initial=0)
        enough = self._suffice((counts - weights).cumsum(), weights.cumsum()) | (last & lifted)
        if not enough.any():
            return None, values, weights
        end = int(ends[enough.argmax()])
        return end, values, weights * (ends <= end)

    def _is_large(self, rows: Outcomes) -> Bools:
        return np.asarray(rows.values[:, self._columns].max(axis=1) > self.state.floor)

    def _net(self, step: int) -> Outcomes:
        """The rows that wait, less those that have been taken back."""
        rows = self._waiting(step)
        _, first, alike = np.unique(
            _as_table(rows)[:, 1:], axis=0, return_index=True, return_inverse=True
        )
        signs = np.bincount(alike.ravel(), rows.sign).astype(np.int64)
        return replace(rows.take(first), sign=signs).take(signs != 0)

    @property
    def _period(self) -> int:
        assert self._rule.calendar
        return self._rule.calendar.width(self._metric)

    def _count(self, rows: Outcomes, values: Floats) -> None:
        state, added = self.state, rows.time // self._period << BUCKET_BITS | buckets_of(values)
        if len(added):
            keys, counts = summed(
                np.append(np.frombuffer(state.keys, np.int64), added),
                np.append(np.frombuffer(state.counts), rows.sign.astype(float))[None],
            )
            state.keys, state.counts = keys.tobytes(), counts.tobytes()

    def _counted(self) -> tuple[Ints, Floats, Floats]:
        """For each count in the order of time: its period's end, and the top of its bucket."""
        periods, buckets = np.divmod(np.frombuffer(self.state.keys, np.int64), 1 << BUCKET_BITS)
        # A sum can pass the last edge.
        tops = edges().take((buckets + 1) // 2, mode="clip")
        return (periods + 1) * self._period, tops, np.frombuffer(self.state.counts)


def _as_table(rows: Outcomes) -> Floats:
    return np.column_stack([rows.sign, rows.variant, rows.time, rows.segments, rows.values])


def _quantile(values: Floats, weights: Floats | Bools, share: float, above: int) -> float:
    """The least value with this share of the weight at or below it, or a lower one that leaves so
    much `above` it; 0 if there is none."""
    order = values.argsort()
    through = weights[order].cumsum()
    if (total := weights.sum()) <= above:
        return 0.0
    below = min(share * total * (1 - 1e-11), total - above)
    return float(values[order[(through >= below).argmax()]])
