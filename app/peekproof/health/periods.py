"""The split within periods of the exposures' own time, where swings can cancel in the total."""

from math import log

import numpy as np
from msgspec import Struct

from peekproof.health.grading import Symptom, split_text
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.multinomial import log_evidence_against
from peekproof.timing import HOUR, from_micros
from peekproof.units.outcomes import Outcomes

PERIOD = 6 * HOUR
_MOST_PERIODS = 2000
# The prior chance that a period is off. Sound ones then cost little of the evidence.
_OFF = 0.1
# Traffic may be so many times its average over the latest periods.
_PEAK_TO_MEAN = 4


class Periods(Struct, array_like=True):
    counts: dict[int, list[int]] = {}
    latest: list[int] = []
    """Each variant's latest exposure."""

    def add(self, exposures: Outcomes, variants: int) -> None:
        periods, firsts, period = np.unique(
            exposures.time // PERIOD, return_index=True, return_inverse=True
        )
        counts = np.zeros((len(periods), variants), np.int64)
        np.add.at(counts.reshape(-1), period * variants + exposures.variant, exposures.sign)
        for at in firsts.argsort():
            if (key := int(periods[at])) in self.counts or len(self.counts) < _MOST_PERIODS:
                self.counts[key] = (counts[at] + self.counts.get(key, 0)).tolist()
        latest = np.array(self.latest or [0] * variants)
        np.maximum.at(latest, exposures.variant, exposures.time)
        self.latest = latest.tolist()

    def on_the_way(self, shares: list[float], lags: Ints, launch: int) -> Ints:
        """The units that each variant's lag may hold back: its share of that time's traffic."""
        coming = np.zeros(len(shares))
        for variant in np.flatnonzero(lags):
            first = (max(self.latest) - lags[variant]) // PERIOD
            recent = np.sum([own for at, own in self.counts.items() if at >= first], axis=0)
            span = max(self.latest) - max(first * PERIOD, launch)
            lagged = min(_PEAK_TO_MEAN * lags[variant] / max(span, 1), 1)
            coming[variant] = lagged * (recent / shares).max() * shares[variant]
        return np.rint(coming).astype(np.int64)

    def covered(self, window: int, edge: int, side: int) -> float:
        """How much of a window before (-1) or after (1) the average exposure is within `edge`."""
        units = np.array([sum(own) for own in self.counts.values()])
        spans = side * (edge - (np.array(list(self.counts)) + 0.5) * PERIOD)
        return float(units @ (spans / window).clip(0, 1) / max(units.sum(), 1)) or 1.0

    def exposed_by(self, times: Ints) -> Floats:
        """Each variant's units up to each time, as if a period's came evenly."""
        periods = sorted(self.counts)
        counts = np.array([self.counts[period] for period in periods])
        edges = np.add.outer(periods, [0, 1]).ravel() * PERIOD
        totals = np.stack([counts.cumsum(0) - counts, counts.cumsum(0)], 1).reshape(len(edges), -1)
        return np.column_stack([np.interp(times, edges, own) for own in totals.T])

    def among(self, variants: list[int]) -> "Periods":
        if len(variants) == len(self.latest) or not self.latest:
            return self
        counts = {period: [own[at] for at in variants] for period, own in self.counts.items()}
        return Periods(counts, [self.latest[at] for at in variants])

    def swings(
        self, shares: list[float], alpha: float, delay: int | None, units: int | None = None
    ) -> Symptom:
        """Judges the periods that every variant has left `delay` behind; with None, all of them.

        The periods' e-values multiply, so a sound split ever fails with a chance of `alpha`.
        With `units`, it judges only the periods that the first so many exposures fill.
        """
        judged, counts = self._left_behind(len(shares), delay)
        counts = counts if units is None else counts[counts.sum(axis=1).cumsum() <= units]
        each = log_evidence_against(counts, np.array(shares))
        evidence = np.logaddexp(log(1 - _OFF), log(_OFF) + each).sum(keepdims=True)

        def detail() -> str:
            worst = int(each.argmax())
            seen = split_text(counts[worst])
            return (
                f"The split changes over time: it is {seen} in the six hours from "
                f"{from_micros(judged[worst] * PERIOD):%Y-%m-%d %H:%M} UTC. The weights may have "
                "been changed, or one variant's events lost or wrongly timed."
            )

        return Symptom("sample_ratio", "fail", evidence >= -log(alpha), detail)

    def is_off(self, shares: list[float], alpha: float, delay: int | None) -> bool:
        """Whether the split is wrong over those periods together, which no lag explains."""
        counts = self._left_behind(len(shares), delay)[1].sum(axis=0)
        return bool(log_evidence_against(counts, np.array(shares)) >= -log(alpha))

    def is_sound(self, shares: list[float], alpha: float, delay: int | None) -> bool:
        """Whether there are such periods, and they show no fault."""
        judged, _ = self._left_behind(len(shares), delay)
        return bool(judged) and not self.is_off(shares, alpha, delay)

    def _left_behind(self, variants: int, delay: int | None) -> tuple[list[int], Ints]:
        through = np.inf if delay is None else min(self.latest, default=0) - delay
        periods = sorted(period for period in self.counts if (period + 1) * PERIOD <= through)
        return periods, np.array([self.counts[period] for period in periods]).reshape(-1, variants)
