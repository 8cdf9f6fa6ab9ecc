"""Notices events that are sorted by variant or by outcome, not in the order of arrival."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import ne

import numpy as np

from peekproof.files.event_columns import Amounts
from peekproof.stats.arrays import Floats, Ints

BY_VARIANT = "variant"

_LEAST_ROWS = 20
_MOST_SERIES = 200


class _Series:
    """Von Neumann's ratio of a series: near 1 in random order, and near 0 when it is sorted."""

    def __init__(self) -> None:
        self._n = 0
        self._first = self._last = self._sum = self._squares = self._steps = 0.0

    @np.errstate(all="ignore")
    def add(self, values: Floats) -> None:
        # Tamed, so that one huge value does not drown the rest.
        series = np.arcsinh(values)
        if not self._n:
            self._first = series[0]
        series -= self._first
        self._n += len(series)
        self._sum += series.sum()
        self._squares += np.square(series).sum()
        self._steps += (series[0] - self._last) ** 2 + np.square(series[1:] - series[:-1]).sum()
        self._last = series[-1]

    @property
    def is_sorted(self) -> bool:
        """Whether the ratio is under a half."""
        return self._n >= _LEAST_ROWS and self._steps < self._squares - self._sum**2 / self._n


class Sortedness:
    """Follows the variants, and each variant's values."""

    def __init__(self) -> None:
        self._series: defaultdict[tuple[str, object], _Series] = defaultdict(_Series)
        self._variants: dict[str | int | None, int] = {None: 0}
        self._unit: str | int | None = None

    def add(
        self,
        units: Sequence[str | int],
        variants: Sequence[str | int | None],
        places: Ints,
        values: Mapping[str, Amounts],
    ) -> None:
        """`places` has each row's place in `variants`."""
        # A unit's own rows resemble each other in any order.
        before, known = [self._unit, *units], self._variants
        fresh, self._unit = np.frombuffer(bytes(map(ne, units, before)), np.bool_), before[-1]
        arms = np.array([known.setdefault(each, len(known)) for each in variants], int)[places]
        self._extend((BY_VARIANT, None), arms[fresh & (arms > 0)] - 1.0)
        for name, (rows, amounts) in values.items():
            kept = fresh[rows]
            owners, amounts = arms[rows[kept]], amounts[kept]
            for arm in np.flatnonzero(np.bincount(owners)).tolist():
                if self._has_room((name, arm)):
                    self._extend((name, arm), amounts[owners == arm])

    def _has_room(self, key: tuple[str, object]) -> bool:
        return key in self._series or len(self._series) < _MOST_SERIES

    def _extend(self, key: tuple[str, object], values: Floats) -> None:
        if len(values):
            self._series[key].add(values)

    @property
    def sorted_by(self) -> str | None:
        """A value that is sorted, or failing that the variant."""
        names = (name for (name, _), series in self._series.items() if series.is_sorted)
        return min(names, key=BY_VARIANT.__eq__, default=None)
