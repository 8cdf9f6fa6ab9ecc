"""What counts can show to be wrong with the data, and its likely cause in words."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import log
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from peekproof.design.metric import Metric
from peekproof.design.rule import HealthLimits
from peekproof.health import arrival
from peekproof.health.grading import Symptom, split_text, warning
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.stats.multinomial import log_evidence_against
from peekproof.units.effects import Count, Counter

# Values that are lost or doubled matter at one in so many, among at least `_AMONG`. Fewer in the
# day before an exposure may be only a history that was sent for one variant.
EARLY_ONE_IN, _ECHO_ONE_IN, _AMONG = {"hour": 50, "day": 4}, 50, 100
_CONFLICTS = {
    Count.VARIANT_CONFLICTS: "were seen in more than one variant; the first stands. Assignment may "
    'not be sticky. If each unit is meant to get every variant, register "design": "paired".',
    Count.VALUE_CONFLICTS: "were sent two different values; the first stands. To add values up, "
    "register a window and give each value its own id.",
}


@dataclass(frozen=True)
class Symptoms:
    limits: HealthLimits
    counts: Callable[[Counter], Ints]
    """A row a step, and a column a variant."""
    blind: bool = False
    """Whether counts by variant could give away an outcome."""

    def sample_ratio(self, shares: list[float]) -> Symptom:
        exposed = self.counts(Count.EXPOSED)

        def detail() -> str:
            seen = split_text(exposed[-1])
            planned = " : ".join(f"{share:.1%}" for share in shares)
            return (
                f"The split is {seen}, but {planned} was registered. Assignment may be broken, "
                "or one variant's events may be getting lost or held back."
            )

        evidence = log_evidence_against(exposed, np.array(shares))
        off = evidence >= -log(self.limits.alpha)
        return Symptom("sample_ratio", "fail", off, detail, (exposed,))

    def doubtful_split(self, shares: list[float]) -> Symptom:
        """The one-look test, which objects sooner than one that may be read at any moment."""
        exposed = self.counts(Count.EXPOSED)[-1]
        expected = exposed.sum() * np.array(shares)
        tested = expected.min() >= self.limits.few
        p = chdtrc(len(shares) - 1, ((exposed - expected) ** 2 / expected).sum()) if tested else 1
        doubt = f"This is not proven, but chance alone seldom does it (p = {p:.1g})."
        detail = f"{self.sample_ratio(shares).detail()} {doubt}"
        return warning("sample_ratio", p < self.limits.alpha, detail)

    def conflicts(self, counter: Count, units: Ints) -> Iterator[Symptom]:
        """As earlier releases counted them: over all values, and by their bare share."""
        return self._graded(counter.value, counter, units, "fail", _CONFLICTS[counter])

    def contradictions(
        self, name: str, position: int, units: Ints, deciding: bool
    ) -> Iterator[Symptom]:
        """Each is a wrong value, and no matter of chance, so their share is the measure."""
        cause = _CONFLICTS[Count.VALUE_CONFLICTS].replace("values;", f"values of {name!r};")
        counter = Count.CONTRADICTED.of(position)
        return self._graded(
            "value_conflicts", counter, units, "fail" if deciding else "warn", cause
        )

    def late_samples(self, name: str, position: int, units: Ints) -> Iterator[Symptom]:
        """A pair's first samples are as fair as any, so leaving the rest out costs only power."""
        cause = (
            f"got another sample of {name!r} in a later request, which was left out. Send all of "
            "a unit's samples in one request, and they are averaged."
        )
        return self._graded(
            "value_conflicts", Count.CONTRADICTED.of(position), units, "warn", cause
        )

    def moved_units(self, shares: list[float]) -> Iterator[Symptom]:
        """Units seen in a second variant. A few, and evenly, only dilute the effect."""
        moved, exposed = self.counts(Count.VARIANT_CONFLICTS), self.counts(Count.EXPOSED)
        limits, check = self.limits, "variant_conflicts"
        enough: Bools = moved.sum(axis=1) >= limits.few
        uneven = material = np.zeros_like(enough)
        if enough.any():
            # A second device lands in another variant more often for a unit of a small one.
            chances = np.array(shares) * (1 - np.array(shares))
            uneven = self.departs(moved, chances / chances.sum())
            uneven &= uneven.any() and self.share_differs(moved, exposed)
            most = 1 / limits.moved_fail_one_in
            if (over := moved > most * exposed).any():
                split = np.stack([moved, np.maximum(exposed - moved, 0)], axis=-1)
                material = (over & self.departs(split, np.array([most, 1 - most]))).sum(axis=1) > 0

        def detail(effect: str) -> Callable[[], str]:
            counts = f"{moved[-1].sum():,} of {exposed[-1].sum():,} units"
            return lambda: f"{counts} {_CONFLICTS[Count.VARIANT_CONFLICTS]} {effect}"

        dilution = min((moved[-1] / np.maximum(exposed[-1], 1)).mean(), 1)
        dilutes = detail(f"It dilutes the effect by about {dilution:.1%}.")
        differs = detail(f"The share differs between variants ({_shares(moved, exposed)}).")
        yield Symptom(check, "fail", enough & uneven, differs, (moved, exposed))
        yield Symptom(check, "fail", enough & material, dilutes, (moved, exposed))
        some = moved.sum(axis=1) * limits.conflicts_warn_one_in > exposed.sum(axis=1)
        yield Symptom(check, "warn", some, dilutes)

    def missing_outcomes(
        self, metric: Metric, position: int, units: Ints, *, by_variant: bool = True
    ) -> Iterator[Symptom]:
        reported, grave = self.counts(Count.REPORTED.of(position)), _gravity(metric)
        expected = np.broadcast_to(units, reported.shape)
        missing = expected - reported
        gap, few = missing.sum(axis=1), self.limits.few
        many = (gap >= few) & (gap * self.limits.missing_one_in > expected.sum(axis=1))
        only_ones = np.zeros_like(many)
        if metric.is_binary:
            zeros = self.counts(Count.ZEROS.of(position)).sum(axis=1)
            only_ones = (zeros == 0) & (reported.sum(axis=1) >= few)

        def lacking(advice: str) -> Callable[[], str]:
            return lambda: (
                f"{metric.key} has no value for some exposed units "
                f"({_shares(missing, expected, pooled=self.blind)}). {advice}"
            )

        def conversions_only() -> str:
            return (
                f"{metric.key} has only ever been 1, so only conversions may be being sent. Send a "
                "0 for every other unit, or register the metric with a window."
            )

        uneven = lacking(
            "The share differs between variants, which would bias the result: one variant may be "
            "failing, or reporting later."
        )
        zeros_too = lacking("With no window every unit needs a final value, zeros too.")
        yield Symptom("missing_outcomes", grave, many & only_ones, conversions_only)
        differs = self.share_differs(missing, expected) & by_variant
        yield Symptom("missing_outcomes", grave, differs, uneven, (missing, reported))
        yield Symptom("missing_outcomes", "warn", only_ones, conversions_only)
        yield Symptom("missing_outcomes", "warn", many, zeros_too)

    def only_zeros(self, metric: Metric, position: int) -> Iterator[Symptom]:
        """Values that never reach their units look like zeros, so the plan's rate is the test."""
        if rate := metric.baseline or (metric.mde and metric.mde.absolute):
            units, zeros = (
                self.counts(c.of(position)).sum(1) for c in (Count.REPORTED, Count.ZEROS)
            )
            names = ", then ".join(map(repr, metric.inputs))
            detail = (
                f"{metric.key} is 0 for every analysed unit. Check that values are being sent, "
                f"under the name {names}, with their exposure's `unit`, and "
                "within any window."
            )
            holds = (zeros == units) & (units * rate >= self.limits.few)
            yield Symptom("missing_outcomes", "warn", holds, lambda: detail)

    def arrival_order(self, metric: Metric, position: int) -> Iterator[Symptom]:
        if metric.role != "secondary":
            units, rises, falls, alike = (
                self.counts(c.of(position)) for c in (Count.REPORTED, *arrival.COUNTERS)
            )
            detail = (
                f"A variant's values of {metric.key} have arrived sorted, so a look part-way would "
                "see only one end of them. Send units in the order in which they came, or as one "
                "file."
            )
            holds = arrival.is_sorted(units, rises, falls, alike, self.limits).sum(axis=1) > 0
            yield Symptom(
                "arrival_order", "fail", holds, lambda: detail, (rises, falls), units.sum(1)
            )

    def covariates(self, metric: Metric, position: int, staged: bool) -> Symptom:
        lacking, units = (self.counts(c.of(position)) for c in (Count.NO_COVARIATE, Count.REPORTED))
        if staged:
            units = self.counts(Count.EXPOSED)
            lacking = units - self.counts(Count.COVARIATES_IN.of(position))
            lacking += self.counts(Count.COVARIATES_OUT.of(position))

        def detail() -> str:
            return (
                f"{metric.covariates[0]} is absent or 0 more often in one variant "
                f"({_shares(lacking, units, pooled=self.blind)}), which would bias {metric.key}. "
                "Send it for every variant alike, with or before the exposure."
            )

        differs = self.share_differs(lacking, units)
        return Symptom("covariates", _gravity(metric), differs, detail, (lacking, units - lacking))

    def late_events(self, fields: Mapping[str, bool] | None) -> Iterator[Symptom]:
        """`fields` says of each windowed value whether it decides. With None they are pooled."""
        count, total = self.counts(Count.LATE_VALUES).sum(axis=1), np.zeros(1, np.int64)
        uneven: list[tuple[Bools, tuple[Ints, Ints]]] = []
        for name, decides in (fields or {"": True}).items():
            values, units = (
                self.counts(counter.of(name) if fields else counter)
                for counter in (Count.WINDOWED_VALUES, Count.LATE_UNITS)
            )
            total = total + values.sum(axis=1)
            # Only units are independent: one offline device may send many late values. They may
            # follow the variants' values or their units, so it takes a departure from both.
            if decides:
                exposed = self.counts(Count.EXPOSED)
                holds = self.share_differs(units, values) & self.share_differs(units, exposed)
                uneven.append((holds, (units, values)))

        def detail() -> str:
            fate = "their window had closed and were not analysed"
            if not self.limits.late_fail_one_in:
                fate = "looks had passed their time, and count from when they came"
            return (
                f"{count[-1]:,} of {total[-1]:,} values came after {fate}. The pipeline's delay "
                "may exceed `grace`, or `settle` was called early."
            )

        differs = "The share differs between variants."
        yield Symptom("late_events", "fail", count * self.limits.late_fail_one_in > total, detail)
        for holds, cells in uneven:
            yield Symptom("late_events", "fail", holds, lambda: f"{detail()} {differs}", cells)
        yield Symptom("late_events", "warn", count * self.limits.late_warn_one_in > total, detail)

    def early_values(self, name: str, position: int, span: str) -> Iterator[Symptom]:
        """No variant can have caused what precedes its exposure, so all must have as much of it."""
        if not (early := self.counts(Count.EARLY_IN.of(f"{position} {span}")))[-1].any():
            return
        early = early - self.counts(Count.EARLY_OUT.of(f"{position} {span}"))
        exposed, values = self.counts(Count.EXPOSED), self.counts(Count.WINDOWED_VALUES.of(name))
        holds = _matters(early, values, EARLY_ONE_IN[span])
        # If every variant's times are off alike, they follow its values instead of its units.
        holds &= holds.any() and (
            self.share_differs(early, exposed) & self.share_differs(early, early + values)
        )

        def detail() -> str:
            return (
                f"{name!r} is timed in the {span} before the exposure more often in one variant "
                f"({_shares(early, exposed, pooled=self.blind)} units), whose windows miss it. "
                "If that variant logs its exposures at a later step, send them again with the "
                "right time: the earliest stands. If its values lack their time zone, register a "
                "new experiment."
            )

        yield Symptom("event_times", "fail", holds, detail, (early, exposed - early))

    def echoes(self, name: str, position: int) -> Iterator[Symptom]:
        """A value that is sent again under a new id counts twice. It may also be a real one."""
        if not (echoed := self.counts(Count.ECHOED.of(position)))[-1].any():
            return
        exposed, values = self.counts(Count.EXPOSED), self.counts(Count.WINDOWED_VALUES.of(name))
        holds = _matters(echoed, values, _ECHO_ONE_IN)
        holds &= holds.any() and (
            self.share_differs(echoed, values) & self.share_differs(echoed, exposed)
        )

        def detail() -> str:
            return (
                f"{name!r} comes again within seconds, with the same amount and a new `id`, more "
                f"often in one variant ({_shares(echoed, values, pooled=self.blind)} values). If "
                "that variant sends each twice, its sum is inflated: give both one `id`, and "
                "register a new experiment."
            )

        yield Symptom("value_conflicts", "warn", holds, detail)

    def _graded(
        self, check: str, counter: Counter, units: Ints, grave: Literal["warn", "fail"], cause: str
    ) -> Iterator[Symptom]:
        affected, limits = self.counts(counter).sum(axis=1), self.limits

        def detail() -> str:
            return f"{affected[-1]:,} of {units[-1]:,} units {cause}"

        many = (affected * limits.conflicts_fail_one_in > units) & (affected >= limits.few)
        yield Symptom(check, grave, many, detail, (affected, units))
        yield Symptom(check, "warn", affected * limits.conflicts_warn_one_in > units, detail)

    def departs(self, counts: Ints, shares: Floats) -> Bools:
        return log_evidence_against(counts, shares, self.limits.lopsided) >= -log(self.limits.alpha)

    def share_differs(self, part: Ints, whole: Ints) -> Bools:
        """Whether `part`, or the rest of `whole`, falls on the variants unlike `whole` itself."""
        if not part.any():
            return np.zeros(len(part), dtype=bool)
        shares = (whole + 1e-9) / (whole + 1e-9).sum(axis=1, keepdims=True)
        evidence = np.maximum(
            log_evidence_against(part, shares, self.limits.lopsided),
            log_evidence_against(whole - part, shares),
        )
        differs: Bools = evidence >= -log(self.limits.alpha)
        return differs


def _matters(part: Ints, values: Ints, one_in: int) -> Bools:
    some, counted = part.sum(axis=1), values.sum(axis=1)
    matters: Bools = (some * one_in > counted) & (some + counted >= _AMONG)
    return matters


def _gravity(metric: Metric) -> Literal["warn", "fail"]:
    """A secondary metric never decides, so it cannot void the experiment either."""
    return "warn" if metric.role == "secondary" else "fail"


def _shares(part: Ints, whole: Ints, *, pooled: bool = False) -> str:
    if pooled:
        return f"{part[-1].sum():,} of {whole[-1].sum():,}"
    return " against ".join(f"{p:,} of {w:,}" for p, w in zip(part[-1], whole[-1], strict=True))
