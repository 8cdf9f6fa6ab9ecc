"""A join of exposures and outcomes, where one row holds both, each with a time of its own."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from peekproof.files.cells import shown
from peekproof.files.event_columns import EventColumns
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.times import is_time
from peekproof.stats.arrays import Bools, Floats

_LONGEST_BLANK = len("NULL")


def apart(
    lines: Sequence[int],
    roles: dict[str, Any],
    values: dict[str, Floats],
    segments: Mapping[str, Sequence[str | None]],
    windowed: Collection[str],
) -> Iterator[EventColumns]:
    """The rows without their exposures' `windowed` values, and then those, at `outcome_time`."""
    exposes, came = _filled(roles["variant"]), _filled(roles["outcome_time"])
    rows = zip(exposes, roles["time"], roles["outcome_time"], strict=True)
    times = [(own or late) if is_exposure else (late or own) for is_exposure, own, late in rows]
    moving = {name: x for name, x in values.items() if name in windowed}
    kept = values | {name: np.where(exposes, np.nan, x) for name, x in moving.items()}
    yield EventColumns.of_table(lines, roles | {"time": times}, kept, segments)
    # A 0 with no time says that nothing came.
    moved = {name: np.where(exposes & (came | (x != 0)), x, np.nan) for name, x in moving.items()}
    roles = roles | {"time": roles["outcome_time"], "variant": [None] * len(lines)}
    outcomes = EventColumns.of_table(lines, roles, moved, {})
    yield outcomes.take(np.flatnonzero(outcomes.by_form([bool(f.names) for f in outcomes.forms])))


class UnreadTimes:
    """Finds a join whose outcomes would count at their exposure, however late they came."""

    def __init__(self) -> None:
        self._seen: defaultdict[tuple[str, str], set[tuple[bool, bool]]] = defaultdict(set)
        """For a column and a value: whether an exposure has had the one, and the other."""

    def add(
        self,
        variants: Sequence[str | None],
        times: Mapping[str, Sequence[str]],
        values: Mapping[str, Floats],
    ) -> None:
        exposes = _filled(variants)
        for (column, cells), (name, amounts) in product(times.items(), values.items()):
            timed = np.fromiter(map(len, cells), np.int64) > _LONGEST_BLANK
            if timed.any() and not is_time(cells[int(timed.argmax())]):
                timed[:] = False
            pairs = timed[exposes].tolist(), (abs(amounts[exposes]) > 0).tolist()
            self._seen[column, name].update(zip(*pairs, strict=True))

    def check(self, time: str) -> None:
        """`time` is the column that has been read."""
        for (column, name), seen in self._seen.items():
            if seen - {(True, False)} == {(True, True), (False, False)}:
                raise AmbiguousFileError(
                    f"{shown(column)} is filled wherever {shown(name)} is. When did a row's values "
                    "come? The window depends on it.",
                    [Reading(f"at {shown(c)}", {"time": f"{time},{c}"}) for c in (column, time)],
                )


def _filled(cells: Sequence[object]) -> Bools:
    return np.frombuffer(bytes(map(bool, cells)), np.bool_)
