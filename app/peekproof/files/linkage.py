"""Checks that a file's outcomes can meet its exposures: by the unit's id, and in time."""

from collections import Counter, defaultdict
from itertools import compress

import numpy as np

from peekproof.errors import InvalidInputError
from peekproof.files.cells import shown
from peekproof.files.event_columns import EventColumns
from peekproof.files.labels import loosely
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.spool import Spool
from peekproof.timing import DAY, from_micros

_DAYS_KEPT = 100_000


class Linkage:
    def __init__(self) -> None:
        self._units: set[str] = set()
        """Those with an outcome in a row of its own."""
        self._days: defaultdict[str, list[int]] = defaultdict(list)
        self._midnights: Counter[tuple[str, ...]] = Counter()
        """By the values that rows hold, how many more are at midnight than at another time."""
        self._held: defaultdict[bool, set[str]] = defaultdict(set)
        """The values that rows hold, by whether the rows have a variant."""

    def add(self, columns: EventColumns) -> None:
        self._units.update(map(str, compress(columns.units, (~columns.exposes).tobytes())))
        excess = -columns.timed_outcomes.astype(np.int64)
        excess[dated := columns.dated_outcomes] = 1
        for form, count in zip(columns.forms, np.bincount(columns.form, excess), strict=True):
            self._midnights[form.names] += int(count)
            self._held[bool(form.variant)].update(form.names)
        for row in dated:
            unit = str(columns.units[row])
            if len(self._days) < _DAYS_KEPT and len(self._days[unit]) < 10:
                self._days[unit].append(int(columns.times[row]))

    def check(self, spool: Spool, windowed: bool) -> list[str]:
        """Raises where the result would be wrong, and gives warnings where it may be."""
        if windowed and any(excess > 0 for excess in self._midnights.values()):
            self._check_days(spool)
        return self._check_ids(spool) if self._units else []

    def _check_days(self, spool: Spool) -> None:
        for unit, exposed in spool.exposures():
            if any(day < exposed < day + DAY for day in self._days.get(unit, ())):
                raise AmbiguousFileError(
                    "Outcomes have a date and no hour, so those of the day of exposure would be "
                    f"lost as earlier than it: unit {shown(unit)} has one, and was exposed at "
                    f"{from_micros(exposed):%Y-%m-%d %H:%M} UTC. Export their times if you can.",
                    [Reading("an outcome counts at the end of its day", {"whole_days": True})],
                )

    def _check_ids(self, spool: Spool) -> list[str]:
        first = next(spool.exposed_units(), None)
        unmatched = self._units.difference(spool.exposed_units())
        if not (first and unmatched):
            return []
        loose = {loosely(unit): unit for unit in sorted(unmatched)}
        twin = next((unit for unit in spool.exposed_units() if loosely(unit) in loose), None)
        outcome, exposed = (loose[loosely(twin)], twin) if twin else (min(unmatched), first)
        pair = f"an outcome's unit is {shown(outcome)}, and an exposure's is {shown(exposed)}"
        if len(unmatched) < len(self._units):
            return [f"Some ids seem to be written in two ways: {pair}."] if twin else []
        if not twin and self._held[False] <= self._held[True]:
            return [
                f"Units with values and no variant are not counted: {len(unmatched):,}, such as "
                f"{shown(outcome)}. If they are outside the experiment, write NA for their variant "
                "and set the option `skip_others`."
            ]
        problem = f"No outcome matched an exposed unit: {pair}. Ids must be written the same way."
        if twin:
            raise InvalidInputError(problem)
        return [problem]
