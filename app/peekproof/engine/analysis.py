"""Feeds the ledger's effects to the monitor, through the health gate."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from operator import iadd
from typing import Any

import numpy as np
from msgspec import field, msgpack
from numpy.typing import NDArray

from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.health.checks import Health
from peekproof.health.counts import HealthState, Marks
from peekproof.health.independent import IndependentHealth
from peekproof.health.paired import PairedHealth
from peekproof.looks.contrast import Awaited
from peekproof.looks.feed import Feed
from peekproof.looks.leeway import Leeways
from peekproof.looks.monitor import Monitor
from peekproof.looks.pauses import left_behind
from peekproof.looks.results import History
from peekproof.stats.arrays import Ints
from peekproof.stats.sketch import cluster_sums
from peekproof.units.effects import Count, Effects, OutcomeLists
from peekproof.units.outcomes import NO_OUTCOMES, ArmTotals, Outcomes
from peekproof.units.totals import RETRACTABLE_POSTS

_Parts = list[tuple[int, OutcomeLists]]
"""Each command's rows, after the number of steps that came before it."""

_HEALTH = {"independent": IndependentHealth, "paired": PairedHealth, "totals": Health}
_STEPS_AT_ONCE = 10_000
_COUNTS_AT_ONCE = 1_000_000


class _Saved(HealthState):
    monitor: bytes | None = None
    before_posts: list[tuple[bytes, list[int]]] = field(default_factory=list)
    """The monitor and the counts before each of the latest posts of totals."""
    leeways: Leeways = field(default_factory=dict)
    """As they were when a horizon last moved."""


class Analysis:
    """A pure fold over effects: how they are grouped into calls never changes the outcome."""

    def __init__(
        self,
        registration: Registration,
        rule: Rule,
        state: bytes | None = None,
        *,
        history: bool = True,
    ) -> None:
        self._saved = msgpack.decode(state, type=_Saved) if state else _Saved()
        self.registration = registration
        self.monitor = Monitor(registration, rule, self._saved.monitor, history=history)
        self.health = _HEALTH[registration.kind](registration, rule, self._saved)
        self._width = len(registration.variants)
        self._load_monitor = partial(Monitor, registration, rule, history=history)
        self._unsent: dict[tuple[int, int], Awaited] = {}
        self._inform()
        self._note_unsent()

    @property
    def exposed(self) -> dict[str, int]:
        return dict(zip(self.registration.variants, self.health.count(Count.EXPOSED), strict=True))

    def dump(self) -> bytes:
        self._saved.monitor = self.monitor.dump()
        return msgpack.encode(self._saved)

    def fold(self, backlog: Sequence[Effects]) -> History:
        history: History = []
        for alone, run in groupby(backlog, self._stands_alone):
            for part in ([effects] for effects in run) if alone else [list(run)]:
                history += self._fold(part)
        return history

    def observe(
        self,
        at: Ints,
        marks: Marks,
        rows: Mapping[int, Outcomes],
        exposures: Outcomes = NO_OUTCOMES,
        changes: Mapping[int, Outcomes] | None = None,
        horizons: Mapping[int, int] | None = None,
        beats: list[int] | None = None,
    ) -> History:
        """Takes each step's time, and the fields of `Effects` as arrays."""
        if beats:
            self._saved.pulses.add(beats)
        self._saved.pulses.horizons.update(horizons or {})
        width, metrics = self._width, range(len(self.registration.metrics))
        size = min(_STEPS_AT_ONCE, _COUNTS_AT_ONCE // (width * len(metrics)))
        outcomes = [rows.get(metric, NO_OUTCOMES) for metric in metrics]
        whole = Feed(
            outcomes, np.ones(len(at), bool), at, exposures=exposures, changes=changes or {}
        )
        history: History = []
        for start in range(0, len(at), size):
            feed, first, end = whole.within(start, size), start * width, (start + size) * width
            cells = {name: c[(c >= first) & (c < end)] - first for name, c in marks.items()}
            feed.late = len(cells.get(Count.LATE_VALUES, ())) > 0
            self.health.gate(self._without_awaited(cells), feed)
            # Only these commands stand alone, so only here is the lag the same for any batching.
            if (horizons or feed.ending) and not feed.permitted[-1]:
                feed.permitted[-1] = self.health.only_lags()
            if any(map(_is_news, cells)):
                self._inform()
            self._note_unsent()
            history += self.monitor.observe(feed)
            if horizons:
                self._note_quiet()
                history += self.monitor.advance(horizons, feed)
        return history

    def _without_awaited(self, marks: Marks) -> Marks:
        """Values that were seen to be missing have made no win, however late they are."""
        for name, waiting in self.monitor.waiting_for_values().items():
            waiting[[variant for own, variant in self._saved.quiet if own == name]] = True
            if (late := marks.get(counter := Count.LATE_UNITS.of(name))) is not None:
                marks = marks | {counter: late[~waiting[late % self._width]]}
        return marks

    def _inform(self) -> None:
        self.monitor.inform(self.health.mended, self.health.unheard)
        self.monitor.allow_for(self._saved.leeways)
        self.health.withdrawn = left_behind(self.monitor.pauses, self._width)

    def _note_quiet(self) -> None:
        before, self._saved.quiet = self._saved.quiet, self.health.quiet
        for name, variant in {*before} - {*self._saved.quiet}:
            self.monitor.forget_futility(name, variant)

    def _note_unsent(self) -> None:
        if (unsent := self.health.unsent) != self._unsent:
            self._unsent = unsent
            self.monitor.miss(unsent)

    def _stands_alone(self, effects: Effects) -> bool:
        ends = Count.SETTLED in effects.marks or Count.WAIT_LIFTED in effects.marks
        news = effects.pauses is not None or any(map(_is_news, effects.marks))
        return bool(ends or effects.horizons or effects.totals or news)

    def _fold(self, backlog: Sequence[Effects]) -> History:
        marks: defaultdict[str, list[tuple[int, list[int]]]] = defaultdict(list)
        rows, changes = defaultdict[int, _Parts](list), defaultdict[int, _Parts](list)
        exposures: _Parts = []
        beats: list[int] = []
        offset = 0
        for effects in backlog:
            for counter, cells in effects.marks.items():
                marks[counter].append((offset * self._width, cells))
            for parts, by_metric in ((rows, effects.rows), (changes, effects.changes)):
                for metric, own in by_metric.items():
                    parts[metric].append((offset, own))
            if effects.exposures.step:
                exposures.append((offset, effects.exposures))
            beats += effects.beats
            offset += effects.steps
        steps = [effects.steps for effects in backlog]
        if backlog[0].pauses is not None:
            self.monitor.pause(backlog[0].pauses)
            self._inform()
        if backlog[0].horizons:
            self._saved.leeways = self.health.leeways(backlog[0])
            self.monitor.allow_for(self._saved.leeways)
        if backlog[0].totals:
            self._take_totals(backlog[0].totals)
            steps = [1]
        if Count.RETRACTED in marks:
            self._retract_totals()
        return self.observe(
            np.repeat([effects.at for effects in backlog], steps),
            {counter: _shifted(parts) for counter, parts in marks.items()},
            {metric: self._scored(metric, _joined(parts)) for metric, parts in rows.items()},
            _joined(exposures) if exposures else NO_OUTCOMES,
            {metric: _joined(parts) for metric, parts in changes.items()},
            backlog[0].horizons,
            beats,
        )

    def _scored(self, position: int, rows: Outcomes) -> Outcomes:
        metric = self.registration.metrics[position]
        if metric.is_binary and not self.registration.is_share(metric):
            scores = rows.values[:, : rows.values.shape[1] - metric.adjusters.columns]
            scores[:] = scores > 0 if self.health.mended else scores != 0
        return rows

    def _take_totals(self, sent: dict[str, dict[str, Any]]) -> None:
        totals = {
            metric: {variant: ArmTotals(**arm) for variant, arm in arms.items()}
            for metric, arms in sent.items()
        }
        if self.health.mended:
            before = self.monitor.dump(), self.health.count(Count.EXPOSED)
            self._saved.before_posts = [*self._saved.before_posts, before][-RETRACTABLE_POSTS:]
        for arms in totals.values():
            counts = [arms[variant].n for variant in self.registration.variants]
            most = map(max, self.health.count(Count.EXPOSED), counts)
            self._saved.tally[Count.EXPOSED] = list(most)
        self.monitor.replace_totals(totals)

    def _retract_totals(self) -> None:
        earlier = self._saved.before_posts
        state, counts = earlier.pop() if earlier else (None, [0] * self._width)
        pauses, self.monitor = self.monitor.pauses, self._load_monitor(state)
        self.monitor.pause(pauses)
        self.health.rewind(counts)


def _is_news(counter: str) -> bool:
    """Whether a rise changes how later steps are read."""
    return counter.startswith((Count.UPGRADED, Count.HEARD, Count.RETRACTED))


def _joined(parts: _Parts) -> Outcomes:
    step, lists = _shifted([(at, rows.step) for at, rows in parts]), [rows for _, rows in parts]
    values = _chained((rows.values for rows in lists), np.float64)
    sizes = _chained(rows.sizes for rows in lists)
    joined = Outcomes(
        step,
        _chained(rows.variant for rows in lists),
        values[: len(step)] if len(sizes) else values.reshape(len(step), -1),
        _chained(rows.segments for rows in lists).reshape(len(step), -1),
        _chained(rows.time for rows in lists),
        _chained(rows.sign for rows in lists),
    )
    if not len(sizes):
        return joined
    # A tally becomes a row for each of its buckets.
    owner = np.arange(len(step)).repeat(sizes)
    return replace(joined.take(owner), values=cluster_sums(values, owner))


def _chained(lists: Iterable[list[Any]], kind: type = np.int64) -> NDArray[Any]:
    first, *others = lists
    flat = reduce(iadd, others, first.copy()) if others else first
    return np.fromiter(flat, kind, len(flat))


def _shifted(parts: list[tuple[int, list[int]]]) -> Ints:
    """The lists as one array, each raised by its offset."""
    offsets, lists = zip(*parts, strict=True)
    cells: Ints = _chained(lists)
    return cells + np.repeat(np.array(offsets, np.int64), list(map(len, lists)))
