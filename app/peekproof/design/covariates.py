"""What a metric's `covariate` stands for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from peekproof.timing import DAY

HISTORY, NONE = "history", "none"
HISTORY_SPAN = 28 * DAY

# The sums that a metric keeps grow with the cube of its columns.
MAX_COLUMNS = 10

NAMES_ONLY = "names only"
"""The validation context of an earlier release's registration, in which `covariate` has no default
and can only name a value."""


class Covariates(NamedTuple):
    """The columns that follow a unit's outcomes, in this order."""

    values: tuple[str, ...] = ()
    levels: tuple[tuple[int, int], ...] = ()
    """The positions of a segment and of one of its levels. The column is 1 for its units."""
    history: int = 0
    """The columns of the history: whether the unit has any, then one for each outcome."""

    @property
    def columns(self) -> int:
        return len(self.values) + len(self.levels) + self.history


def covariates_named(
    names: Sequence[str], outcomes: int, segments: Mapping[str, Sequence[str]]
) -> Covariates:
    return Covariates(
        values=tuple(name for name in names if name not in (HISTORY, NONE, *segments)),
        levels=tuple(
            (segment, level)
            for segment, (name, levels) in enumerate(segments.items())
            if name in names and name not in (HISTORY, NONE)
            for level in range(len(levels))
        ),
        history=(1 + outcomes) * (HISTORY in names),
    )
