"""Keeps the alarm from sounding on one variant's values while another's may be on their way.

A sender that flushes one variant at a time makes the others look dead, and only waiting tells.
So harm that is proven in such a burst must stand for the `grace`, or until the units have doubled.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from peekproof.looks.estimator import RunningSample
from peekproof.looks.feed import Feed
from peekproof.looks.state import AlarmState, AlarmWait
from peekproof.stats.arrays import Bools, Floats, Ints
from peekproof.units.outcomes import Outcomes

# A burst is this many values of one variant, with so many times fewer exposures between than usual.
_RUN, _DENSER = 5, 10
# It lasts until the next variant's could have shown.
_KEPT = 2 * _RUN - 1


class Bursts:
    """Those in one run of steps. Moves the `state` past the `steps`, at which `rows` came."""

    def __init__(
        self, state: AlarmState, rows: Outcomes, steps: Ints, samples: list[RunningSample]
    ) -> None:
        self._state, self._rows, self._steps, self._samples = state, rows, steps, samples
        self._before, self._recent = state.values, state.recent
        units = self._units(steps)
        places = state.places + units.cumsum()
        self.middle = places / (state.values + 1 + np.arange(len(steps))) / (units + 1)
        """At each step, the share of the units that had come by the average value."""
        if len(steps):
            state.values, state.places = state.values + len(steps), float(places[-1])
            state.recent = self._arrivals(steps[-_KEPT:])[-_KEPT:].tolist()

    def delay(
        self, treatment: int, feed: Feed, grace: int, proof: Floats, clears: Bools
    ) -> tuple[Ints, Floats, Bools]:
        """Takes the alarm's test at each value, and gives its looks with that test at each."""
        wait = self._state.waits.pop(treatment, None)
        if not (wait or proof.any()):
            return self._steps, proof, clears
        every, start = np.arange(len(feed)), 0
        latest, units = self._steps.searchsorted(every, side="right"), self._units(every)
        opens, ends = np.zeros((2, len(feed)), bool)
        opens[self._steps], ends[self._steps] = self._in_burst() & (proof > 0), clears
        standing = np.append(wait.proof if wait else 0.0, proof)[latest]
        while wait or opens[start:].any():
            if not wait:
                start += int(opens[start:].argmax())
                wait = AlarmWait(int(feed.at[start]) + grace, 2 * float(units[start]), 0.0)
            over = (feed.at >= wait.until) | (units >= wait.units) | (standing == 0) | feed.ending
            if not over[start:].any():
                self._state.waits[treatment] = AlarmWait(
                    wait.until, wait.units, float(standing[-1])
                )
                standing[start:] = 0
                break
            end = start + int(over[start:].argmax())
            standing[start:end], start, wait = 0, end + 1, None
        return every, standing, ends

    def _units(self, steps: Ints) -> Floats:
        units: Floats = np.sum([s.moments.n[s.column[steps]] for s in self._samples], axis=0)
        return units

    def _arrivals(self, steps: Ints) -> Floats:
        """A row for each of the recent values, then of these: its variant, and the units then."""
        own = self._rows.variant[self._rows.step.searchsorted(steps)], self._units(steps)
        return np.vstack([self._recent or np.full((_KEPT, 2), -1.0), np.column_stack(own)])

    def _in_burst(self) -> Bools:
        runs = sliding_window_view(self._arrivals(self._steps), _RUN, axis=0)
        variants, units = runs[:, 0], runs[:, 1]
        values = (self._before + np.arange(len(units)) - (_RUN - 1)).clip(1)
        alone = (variants == variants[:, :1]).all(axis=1)
        dense = _DENSER * (units[:, -1] - units[:, 0]) < (_RUN - 1) * units[:, -1] / values
        return np.asarray(sliding_window_view(alone & dense, _RUN)[1:].any(axis=1))
