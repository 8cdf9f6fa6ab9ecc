"""The monitor turns units' final values, or a warehouse's totals, into looks and decisions.

It is pure, and its state, decisions and history are the same to the bit however the steps are
batched and wherever it is dumped and loaded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil

import msgspec
import numpy as np

from peekproof.design.metric import QuantileCap
from peekproof.design.registration import Registration
from peekproof.design.rule import Rule
from peekproof.looks import report
from peekproof.looks.alarm import Watch
from peekproof.looks.cap import Cap, WindowedCap
from peekproof.looks.cohort_series import CohortSeries, WindowedSeries, with_cohorts
from peekproof.looks.contrast import Awaited, Contrast
from peekproof.looks.curves import MeanAtAge, curves_of
from peekproof.looks.feed import Feed
from peekproof.looks.hindsight import Doubt, doubt_of
from peekproof.looks.leeway import Leeway, Leeways
from peekproof.looks.pauses import paused_now, untouched
from peekproof.looks.posted import replace_samples
from peekproof.looks.quantile_alarm import QuantileWatch
from peekproof.looks.results import Checkpoint, History, LedgerEntry, Observed, Result
from peekproof.looks.series import Series
from peekproof.looks.state import STATE_VERSION, AlarmState, CapState, MonitorState, Sample, load
from peekproof.looks.timetable import due_fraction
from peekproof.looks.waypoints import before_rollout, note_waypoints
from peekproof.stats.arrays import Bools, Floats
from peekproof.stats.sketch import Distribution
from peekproof.timing import from_micros
from peekproof.units.outcomes import ArmTotals
from peekproof.units.records import Pauses

# Checkpoints up to the plan: the most, unless their charts would then hold too many points in all.
_MOST_CHECKPOINTS, _FEWEST_CHECKPOINTS, _POINTS = 100, 10, 2000
_RARELY_VALUED = 0.01


class Monitor:
    """`history=False` leaves out the checkpoints and the bias-adjusted estimates, which a
    simulation has no use for and which decide nothing."""

    def __init__(
        self,
        registration: Registration,
        rule: Rule,
        state: bytes | None = None,
        *,
        history: bool = True,
    ) -> None:
        self._registration, self._rule, self._history = registration, rule, history
        self._state = load(state) if state else MonitorState(STATE_VERSION, [])
        stored = self._state.metrics
        self._series = [
            Series(registration, rule, metric, stored[position] if stored else None)
            for position, metric in enumerate(registration.metrics)
        ]
        for position, series in enumerate(self._series):
            windowed = rule.calendar and series.metric.window != "none"
            if series.state.cohorts or windowed or series.metric.kind.sketched:
                self._series[position] = with_cohorts(registration, rule, series)
        self._state.metrics = [series.state for series in self._series]
        self.pause(self._state.pauses)
        self._watches = {
            position: (QuantileWatch if metric.kind.sketched else Watch)(
                registration, metric, self._state.alarms.setdefault(position, AlarmState())
            )
            for position, metric in enumerate(registration.metrics)
            if metric.role != "secondary"
        }
        self._caps = {
            position: (Cap if metric.window == "none" else WindowedCap)(
                metric,
                rule,
                len(registration.segments),
                self._state.caps.setdefault(position, CapState()),
            )
            for position, metric in enumerate(registration.metrics)
            if isinstance(metric.cap, QuantileCap)
        }

    @property
    def pauses(self) -> Pauses:
        return self._state.pauses

    def pause(self, pauses: Pauses) -> None:
        """Takes every pause so far, for all later steps."""
        self._state.pauses = pauses
        for series in self._series:
            series.pauses = pauses

    def dump(self) -> bytes:
        for series in self._series:
            series.store()
        return msgspec.msgpack.encode(self._state)

    @np.errstate(all="ignore")
    def observe(self, feed: Feed) -> History:
        """Take a run of steps, with a look wherever one is permitted and due.

        Returns the entries and checkpoints that the steps gave, in order.
        """
        history: History = []
        if pauses := self._state.pauses:
            variants = len(self._registration.variants)
            feed = replace(feed, outcomes=[untouched(r, pauses, variants) for r in feed.outcomes])
        while len(feed) and (cut := self._prepare(feed)):
            history += self._observe(feed.within(0, cut))
            feed = feed.within(cut, len(feed))
        return history + self._observe(feed) if len(feed) else history

    def advance(self, horizons: Mapping[int, int], step: Feed) -> History:
        """Take the looks that these windowed metrics' horizons have passed, each at its own time.

        Whether looks are permitted is as it is at `step`.
        """
        history: History = []
        behind = {
            position: series
            for position, series in enumerate(self._series)
            if position in horizons and isinstance(series, WindowedSeries)
        }
        barred = self._rule.doubts_silence and not step.permitted.all()
        while behind:
            due = {}
            for position, series in list(behind.items()):
                there = (stop := series.next_stop(horizons[position])) == horizons[position]
                due[position] = series.pass_to(stop, step.ending and there, barred=barred)
                if len(due[position]):
                    series.note_silences(int(due[position][-1]))
                if there:
                    del behind[position]
            at = np.unique(np.concatenate(list(due.values())))
            looks = {position: at.searchsorted(times) for position, times in due.items()}
            permitted = np.repeat(step.permitted, len(at))
            feed = Feed(step.outcomes, permitted, at, step.early, step.lifted, looks=looks)
            history += self.observe(feed)
        return history

    def inform(self, mended: bool, unheard: Mapping[int, str]) -> None:
        """Sets those fields of each `Contrast`. `unheard` is by the metrics' positions."""
        for position, series in enumerate(self._series):
            series.inform(mended=mended, unheard=unheard.get(position))

    def miss(self, unsent: Mapping[tuple[int, int], Awaited]) -> None:
        """Sets `Contrast.unsent`, by the metrics' positions and the treatments."""
        for position, series in enumerate(self._series):
            series.miss({at: text for (own, at), text in unsent.items() if own == position})

    def waiting_for_values(self) -> dict[str, Bools]:
        """For each deciding value, the variants whose every comparison on it is `silent`."""
        waiting: dict[str, Bools] = {}
        for series in self._series:
            silent = [contrast.schedule.silent for contrast in series.overall]
            for name in series.metric.inputs if series.metric.role != "secondary" else ():
                waiting[name] = np.array([all(silent), *silent]) & waiting.get(name, True)
        return waiting

    def forget_futility(self, name: str, variant: int) -> None:
        """Once that variant's missing values have come. Futility binds nothing, so this is free."""
        for series in self._series:
            for treatment, contrast in enumerate(series.overall, 1):
                standing = contrast.standing
                futile = standing.ruling and standing.ruling.verdict == "futile"
                if futile and name in series.metric.inputs and variant in (0, treatment):
                    standing.ruling, standing.kept, standing.seen = None, None, 0.0

    def allow_for(self, leeways: Leeways) -> None:
        """At all later looks."""
        for position, series in enumerate(self._series):
            series.allow_for(leeways.get(position, {}))

    def replace_totals(self, totals: Mapping[str, Mapping[str, ArmTotals]]) -> None:
        """These metrics' cumulative figures replace the earlier ones, for the next step."""
        if len(self._state.pauses) == len(self._registration.variants) - 1:
            return
        for position, series in enumerate(self._series):
            if named := totals.get(series.metric.key):
                arms = [named[variant] for variant in self._registration.variants]
                replace_samples(self._registration, series, arms)
                if position in self._watches:
                    self._watches[position].replace(arms)

    def _prepare(self, feed: Feed) -> int | None:
        """Returns the first step before which a series must change its cohorts, or get some."""
        cuts, registration = [], self._registration
        timeable = self._rule.calendar and registration.kind == "independent"
        for position, (series, rows) in enumerate(zip(self._series, feed.outcomes, strict=True)):
            if timeable and not series.state.cohorts and rows.time.any():
                first = int((rows.time != 0).argmax())
                if rows.step[first]:
                    cuts.append(int(rows.step[first]))
                    continue
                series = with_cohorts(registration, self._rule, series)
                self._series[position] = series
            cuts.append(series.prepare(feed, position) or len(feed))
        return min(cuts) if min(cuts) < len(feed) else None

    def _observe(self, uncapped: Feed) -> History:
        """The alarms cannot wait for a cap by quantile, so they go without it."""
        feed = uncapped
        for position, cap in self._caps.items():
            feed = cap.applied(feed, position)
        courses = [series.extend(feed, at) for at, series in enumerate(self._series)]
        leading = [c for c, s in zip(courses, self._series, strict=True) if s in self._primaries]
        permitted = feed.permitted
        # One look at a single comparison would end the blindness of the others.
        for course, series in zip(leading, self._primaries, strict=True) if self.blind else ():
            for at in series.awaited:
                own = series.state.schedules[at], course.fractions[at], course.short[at]
                permitted = permitted & (due_fraction(self._rule, *own, feed.lifted) >= 1)
        analysed = np.maximum.accumulate(np.min([course.analysed for course in leading], axis=0))
        steps, marks = np.flatnonzero(permitted), self._checkpoint_steps(analysed)
        checkpoints = [self._checkpoint(int(analysed[mark]), int(feed.at[mark])) for mark in marks]
        records: list[tuple[int, Checkpoint | LedgerEntry]] = [
            (step, report.alarm_entry(watch.metric, variant, sounds, int(feed.at[step])))
            for position, watch in self._watches.items()
            for step, variant, sounds in watch.observe(
                uncapped, position, paused_now(self._state.pauses)
            )
        ]
        shares = []
        for series, course in zip(self._series, courses, strict=True):
            for contrast, run, clock in series.runs(course, feed, steps, self._history):
                if marks and contrast.deciding:
                    interims = [run.interim(mark) for mark in marks]
                    points = report.points_of(contrast, interims)
                    for mark, checkpoint, point in zip(marks, checkpoints, points, strict=True):
                        point.units = int(course.analysed[mark])
                        checkpoint.results.append(point)
                    if series.metric.role == "primary":
                        shares.append([contrast.spent(standing) for _, standing in interims])
                run.through(len(feed))
                note_waypoints(contrast, run, clock.units, steps)
                records += [
                    (milestone.step, report.entry_of(contrast, milestone, clock))
                    for milestone in run.milestones
                    if contrast.deciding or (milestone.ruling and not contrast.segment)
                ]
        for checkpoint, spent in zip(checkpoints, zip(*shares, strict=True), strict=True):
            checkpoint.alpha_spent = self._alpha(spent)
        records += zip(marks, checkpoints, strict=True)
        return [record for _, record in sorted(records, key=lambda item: item[0])]

    def alarms(self) -> list[tuple[Watch, int, int]]:
        """For each that is sounding: its metric's watch, its treatment, and since when."""
        return [
            (watch, treatment, since)
            for watch in self._watches.values()
            for treatment, since in sorted(watch.state.since.items())
        ]

    def is_short(self, early: bool) -> bool:
        """Whether some deciding metric's exposures span less than `min_duration`."""
        return any(s.is_short(early) for s in self._series if s.metric.role != "secondary")

    def closed(self) -> Iterator[tuple[int, list[Observed]]]:
        """For each metric that has stages, each variant's units whose windows have ended."""
        for position, series in enumerate(self._series):
            if isinstance(series, WindowedSeries):
                yield position, series.ended()

    def curves(self, position: int) -> list[list[MeanAtAge]]:
        """Each variant's, if the metric has stages and the experiment is not blind."""
        series = self._series[position]
        waits = position in self._caps and not self._caps[position].fixed
        hidden = self.blind or waits or series.metric.kind.sketched
        return curves_of(series) if isinstance(series, WindowedSeries) and not hidden else []

    def distributions(self, position: int, treatment: int) -> list[tuple[int, Distribution]]:
        """A quantile's units and values in the control and that treatment, in ended windows."""
        series = self._series[position]
        assert isinstance(series, CohortSeries)
        return series.distributions(treatment)

    def leeway(self, position: int, treatment: int) -> Leeway | None:
        return self._series[position].overall[treatment - 1].leeway

    def capped(self, position: int) -> int:
        """The units that a cap by quantile has clipped."""
        return self._caps[position].state.capped if position in self._caps else 0

    def results(self, *, frozen: bool = False) -> list[Result]:
        """A result for each metric and treatment, in the registered order.

        With `frozen`, the estimates leave out whatever has come since their latest look, and
        any rollout before it.
        """
        return self._results(segments=False, frozen=frozen)

    def segment_results(self, *, frozen: bool = False) -> list[Result]:
        """A result for each metric, segment level and treatment."""
        return self._results(segments=True, frozen=frozen)

    @property
    def analysed(self) -> int:
        """The analysed units over all variants, of the slowest primary metric."""
        return min(series.units for series in self._primaries)

    @property
    def progress(self) -> float:
        return self.analysed / self._rule.sample_size

    @property
    def alpha_spent(self) -> float:
        return self._alpha([c.spent(c.standing) for c in self._primary_contrasts()])

    @property
    def finished(self) -> bool:
        """Whether every primary comparison is past its final look."""
        return all(contrast.over for contrast in self._awaited_contrasts())

    @property
    def blind(self) -> bool:
        return self._rule.blind and not self.finished

    @property
    def next_look(self) -> int | None:
        """The analysed units at which the next scheduled look is due."""
        dues = [self._rule.next_look(c.schedule.taken) for c in self._awaited_contrasts()]
        due = min((due for due in dues if due is not None), default=None)
        if due is None:
            return None
        # The product may have been rounded up past a whole number.
        units = ceil(due * self._rule.sample_size)
        return units - 1 if (units - 1) / self._rule.sample_size >= due else units

    @np.errstate(all="ignore")
    def doubts(self, *, frozen: bool = False) -> list[Doubt]:
        """One for each metric and treatment; none while the experiment is blind."""
        suspects = {
            (watch.metric.key, self._registration.variants[treatment])
            for watch in self._watches.values()
            for treatment in watch.state.waits.keys() - watch.state.since.keys()
        }
        return [
            doubt_of(*_read(contrast, samples, frozen), series.units, self._valued(at))._replace(
                suspect=(series.metric.key, contrast.variant) in suspects,
                overcapped=at in self._caps and self._caps[at].is_too_low,
            )
            for at, series in enumerate([] if self.blind else self._series)
            for contrast, samples in series.contrasts()
        ]

    def _valued(self, position: int) -> float:
        """The share of the units whose value is not 0, or the least that is usual."""
        if self._registration.paired:
            return 1
        watch = self._watches.get(position)
        return (watch and watch.buyers) or _RARELY_VALUED

    @np.errstate(all="ignore")
    def _results(self, *, segments: bool, frozen: bool) -> list[Result]:
        power = self._registration.power
        results = [
            report.result_of(
                *_read(contrast, samples, frozen),
                series.observed(*place),
                series.units,
                power,
            )
            for series in self._series
            for (contrast, samples), place in zip(
                series.contrasts(segments=segments), series.places(segments=segments), strict=True
            )
        ]
        caps = {self._series[at].metric.key: cap for at, cap in self._caps.items()}
        for result in results:
            if result.metric in caps and not self.blind:
                caps[result.metric].annotate(result)
        return results

    @property
    def _primaries(self) -> list[Series]:
        return [series for series in self._series if series.metric.role == "primary"]

    def _primary_contrasts(self) -> list[Contrast]:
        return [contrast for series in self._primaries for contrast in series.overall]

    def _awaited_contrasts(self) -> list[Contrast]:
        return [series.overall[index] for series in self._primaries for index in series.awaited]

    def _alpha(self, shares: Sequence[float]) -> float:
        return self._rule.alpha * min(sum(shares) / len(shares), 1.0)

    def _checkpoint_steps(self, analysed: Floats) -> list[int]:
        """Evenly spaced up to the plan; past it, each gap grows with the units."""
        deciding = sum(series.metric.role != "secondary" for series in self._series)
        affordable = _POINTS // (deciding * (len(self._registration.variants) - 1))
        count = min(max(affordable, _FEWEST_CHECKPOINTS), _MOST_CHECKPOINTS)
        size, marks = self._rule.sample_size, []
        while self._history and analysed[-1] >= self._state.next_checkpoint:
            marks.append(int(analysed.searchsorted(self._state.next_checkpoint)))
            units = int(analysed[marks[-1]])
            even = -(-(units * count // size + 1) * size // count)
            self._state.next_checkpoint = even if units < size else ceil(units * (1 + 10 / count))
        return marks

    def _checkpoint(self, units: int, at: int) -> Checkpoint:
        progress = units / self._rule.sample_size
        return Checkpoint(
            units=units, at=from_micros(at), progress=progress, alpha_spent=0, results=[]
        )


def _read(contrast: Contrast, samples: list[Sample], frozen: bool) -> tuple[Contrast, list[Sample]]:
    standing, latest = contrast.standing, contrast.standing.latest
    if not (frozen and latest):
        return contrast, samples
    latest = msgspec.structs.replace(latest, samples=before_rollout(contrast, latest.samples))
    standing = msgspec.structs.replace(standing, latest=latest)
    return replace(contrast, standing=standing), latest.samples
