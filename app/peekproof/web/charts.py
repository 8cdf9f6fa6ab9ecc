"""What each chart shows. `static/charts.js` draws these descriptions, and picks the colours."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from peekproof.comparison.reply import Comparison
from peekproof.design.metric import Metric
from peekproof.engine.experiment import Experiment
from peekproof.looks.curves import MeanAtAge
from peekproof.looks.results import Checkpoint, History, Interval, LedgerEntry, Point, Result
from peekproof.planning.plan import Plan, PlanRequest
from peekproof.timing import DAY, HOUR
from peekproof.web.intervals import threshold_of

Chart = dict[str, Any]
Points = Iterable[tuple[float, float | None]]


def _series(style: str, label: str, points: Points, **options: object) -> dict[str, Any]:
    data = [{"x": x, "y": y} for x, y in points]
    return {"style": style, "label": label, "data": data, **options}


def _chart(x: dict[str, Any], y: dict[str, Any], series: list[dict[str, Any]]) -> Chart:
    drawn = [each for each in series if any(point["y"] is not None for point in each["data"])]
    return {"x": x, "y": y, "series": drawn}


def _times(factor: float, value: float | None) -> float | None:
    return None if value is None else factor * value


class Story:
    """How one deciding comparison came to where it stands."""

    def __init__(
        self, experiment: Experiment, metric: Metric, result: Result, history: History, units: int
    ) -> None:
        self._experiment, self._metric, self._result = experiment, metric, result
        self._planned = experiment.registered.plan.sample_size
        own = result.metric, result.variant
        self._points: list[tuple[int, Point]] = [
            (entry.units if point.units is None else point.units, point)
            for entry in history
            if isinstance(entry, Checkpoint)
            for point in entry.results
            if (point.metric, point.variant) == own
        ]
        self._entries = [
            entry
            for entry in history
            if isinstance(entry, LedgerEntry) and (entry.metric, entry.variant) == own
        ]
        # `units` are the primary metrics', which a guardrail may be behind.
        reached = [at for at, _ in self._points] + [self._place(entry) for entry in self._entries]
        self._units = max(reached + [units] * (metric.role == "primary"), default=units)
        self._end = max(self._planned, self._units)
        self._x = {"title": "Analysed units", "min": 0, "max": self._end}

    def interval(self) -> Chart:
        scale = 100 if self._metric.is_binary else 1
        path = {units: point.difference for units, point in self._points}
        path[self._units] = self._result.difference
        known: dict[int, Interval] = {
            units: each
            for units, each in path.items()
            if each and (each.lower is not None or each.upper is not None)
        }
        threshold, control = threshold_of(self._metric), self._result.control.mean
        mark = threshold.difference(control or 0) * scale if threshold else 0
        # The first intervals are vast, so the scale is set by the later ones.
        last = max(known, default=0)
        late = [each for units, each in known.items() if units >= 0.25 * last]
        ends = [0, mark] + [
            scale * end for i in late for end in (i.lower, i.estimate, i.upper) if end is not None
        ]
        pad = 0.1 * (max(ends) - min(ends)) or 1
        title = "Difference, in points" if scale == 100 else "Difference"
        y = {"title": title, "min": min(ends) - pad, "max": max(ends) + pad, "signed": True}
        stepped = not self._experiment.rule.continuous

        def line(part: str) -> Points:
            return ((units, _times(scale, getattr(each, part))) for units, each in known.items())

        name = "Margin" if self._metric.margin else "MDE"
        series = [
            _series("path", "Estimate", line("estimate")),
            _series("band", "Upper bound", line("upper"), stepped=stepped, legend="Interval"),
            _series("band", "Lower bound", line("lower"), stepped=stepped, legend="Interval"),
            _series("rule", name, [(0, mark), (self._end, mark)] if mark else []),
        ]
        return _chart(self._x, y, series)

    def statistic(self) -> Chart:
        metric, continuous = self._metric, self._experiment.rule.continuous
        readings: list[tuple[int, Point | LedgerEntry]] = [
            (self._place(entry), entry)
            for entry in self._entries
            if entry.kind == "look" and entry.z is not None
        ]
        decisions = [(self._place(e), e.z) for e in self._entries if self._is_crossing(e)]
        if continuous:
            readings += [(units, point) for units, point in self._points if point.z is not None]
            readings.sort(key=lambda reading: reading[0])
        path = sorted([(units, each.z) for units, each in readings] + decisions, key=lambda p: p[0])
        bounds = [(units, each.boundary) for units, each in readings]
        plan = self._experiment.registered.plan.boundaries if metric.role == "primary" else []
        planned = [(round(bound.fraction * self._planned), bound) for bound in plan]
        reached = bounds[-1][0] if bounds else 0
        ahead = bounds[-1:] + [(units, bound.z) for units, bound in planned if units > reached]
        series = [
            _series("path", "Statistic", path, dots=not continuous),
            _series("decision", "Decision", decisions),
        ]
        sides = [("good", "Safe" if metric.margin else "Better", metric.sign)]
        if self._experiment.registration.sides == 2 and not metric.margin:
            sides.append(("bad", "Worse", -metric.sign))
        for style, label, sign in sides:
            past, future = ([(x, _times(sign, z)) for x, z in part] for part in (bounds, ahead))
            # Each name stands beside its line, so colour is never all that tells them apart.
            options = {"dots": not continuous, "legend": None}
            series.append(_series(style, label, past, named=True, **options))
            if len(future) > 1:
                series.append(_series(style, label, future, ahead=True, **options))
        if metric.margin:
            broken = [(units, -metric.sign * z) for units, z in self._guardrail_broken()]
            series.append(
                _series("bad", "Worse", broken, named=True, dots=not continuous, legend=None)
            )
        if metric.mde and metric.baseline is not None:
            futility = [(units, _times(metric.sign, b.futility_z)) for units, b in planned]
            series.append(_series("rule", "Futile, as planned", futility))
        reach = max([5.5, *(1.1 * abs(z) for _, z in path if z)])
        for entry in self._entries:
            if entry.verdict == "futile" and entry.units:
                upright = [(self._place(entry), z) for z in (-reach, reach)]
                series.append(_series("moment", "Found futile", upright))
        title = "z against the margin" if metric.margin else "z"
        return _chart(
            self._x, {"title": title, "min": -reach, "max": reach, "signed": True}, series
        )

    def _place(self, entry: LedgerEntry) -> int:
        """An entry counts a unit whose window is open in full, and the axis only in part."""
        if self._experiment.rule.calendar and self._metric.window != "none":
            return round((entry.fraction or 0) * self._planned)
        return entry.units or 0

    def _guardrail_broken(self) -> list[tuple[int, float]]:
        """The critical z of `worse` if looks are on time. The history holds only that of `safe`."""
        boundary = self._experiment.rule.guardrail_worse
        assert boundary
        bounds = [(step.fraction, step.upper) for step in boundary.on_time()]
        if self._end > self._planned:
            later = np.linspace(1, self._end / self._planned, 20)
            bounds += zip(later.tolist(), boundary.after(later).tolist(), strict=True)
        return [(round(t * self._planned), z) for t, z in bounds if np.isfinite(z)]

    def _is_crossing(self, entry: LedgerEntry) -> bool:
        # A futile verdict's z is measured from the mde, so it has no place on this scale.
        return entry.kind == "decision" and entry.verdict != "futile"


def by_age(metric: Metric, variants: list[str], curves: list[list[MeanAtAge]]) -> Chart | None:
    if not any(curves):
        return None
    window, scale = metric.window_end, 100 if metric.is_binary else 1
    unit, name = (DAY, "Days") if window > 2 * DAY else (HOUR, "Hours")
    # A ratio has no value at the start.
    start = [(metric.delay_micros / unit, 0.0)] * (not metric.denominator)
    series = [
        _series("arm", variant, start + [(p.age / unit, scale * p.mean) for p in curve], arm=at)
        for at, (variant, curve) in enumerate(zip(variants, curves, strict=True))
    ]
    x = {"title": f"{name} since exposure", "min": 0, "max": window / unit}
    return _chart(x, {"title": metric.key, "unit": "%" * (scale == 100)}, series)


def power_curve(request: PlanRequest, plan: Plan) -> Chart | None:
    if not plan.power_curve:
        return None
    relative = all(point.lift is not None for point in plan.power_curve)
    curve = [
        (100 * (point.lift or 0) if relative else point.effect, 100 * point.power)
        for point in plan.power_curve
    ]
    end, target = curve[-1][0], 100 * request.power
    return _chart(
        {"title": "True gain", "min": 0, "max": end, "unit": "%" * relative},
        {"title": "Chance of a win", "min": 0, "max": 100, "unit": "%"},
        [
            _series("path", "Power", curve, smooth=True),
            _series("rule", "Target", [(0, target), (end, target)]),
        ],
    )


def critical_difference(comparison: Comparison) -> Chart | None:
    """Demšar's diagram: a stem from each mean rank, and bars over models not told apart."""
    ranks = comparison.mean_ranks
    if not ranks:
        return None
    groups: Sequence[Sequence[str]] = [g for g in comparison.groups or [] if len(g) > 1]
    names, left, step = sorted(ranks, key=ranks.__getitem__), 0.8, 0.5
    gap = comparison.critical_difference
    first = int(step * len(groups)) + 1
    series = [
        _series("stem", name, [(ranks[name], 0), (ranks[name], row), (left, row)], legend=None)
        for row, name in enumerate(names, first)
    ]
    for index, group in enumerate(groups, 1):
        members = [(ranks[name], step * index) for name in group]
        series.append(_series("group", "Not told apart", members, dots=True))
    if gap:
        row = first + len(names)
        series.append(_series("rule", "Critical difference", [(1, row), (1 + gap, row)], dots=True))
    rows = [""] * first + names + [""] * bool(gap)
    right = max(len(names), 1 + (gap or 0)) + 0.2
    x = {"title": "Mean rank (1 is best)", "min": left, "max": right, "step": 1}
    return _chart(x, {"min": 0, "max": len(rows) - 0.5, "rows": rows}, series)
