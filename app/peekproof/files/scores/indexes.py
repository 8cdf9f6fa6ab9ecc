"""A column such as `index` may only number the rows, or may say which item each is."""

from collections.abc import Sequence

import numpy as np

from peekproof.files.cells import Cells, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance
from peekproof.files.scores.codes import combine, determines, distinct
from peekproof.files.scores.layout import ScoreLayout
from peekproof.files.tables import UNNAMED
from peekproof.stats.arrays import Ints


class LastCells(Cells):
    """Reads only the end of each chunk, which costs next to nothing."""

    def read(self, cells: Sequence[str], lines: Sequence[int], name: str) -> list[str]:
        return [cells[-1]]


def doubtful_indexes(layout: ScoreLayout) -> list[int]:
    """Those that must be read whole to tell which they do."""
    return [at for at in _possible_ids(layout) if _is_doubtful(layout, at)]


def rising_indexes(layout: ScoreLayout) -> list[int]:
    """Those of a wide file that number its first rows, and may start again further down."""
    named = [at for at in _possible_ids(layout) if not layout.header[at].startswith(UNNAMED)]
    return [at for at in named if layout.model is None and layout.glances[at].is_numbering]


def starts_again(first: Glance, last: str, rows: int) -> bool:
    """Whether there are more rows than whole numbers from the first to the last."""
    return any(end - first.numbers[0] + 1 < rows for end in Glance.at([last]).numbers)


def _possible_ids(layout: ScoreLayout) -> list[int]:
    options, sample = layout.options, layout.tables.sample
    has_ids = options.item or any(len(set(sample[at])) > 1 for at in layout.having("item"))
    if has_ids or options.design == "independent" or layout.having("trials"):
        return []
    return layout.having("index")


def _is_doubtful(layout: ScoreLayout, at: int) -> bool:
    glance, is_named = layout.glances[at], not layout.header[at].startswith(UNNAMED)
    if len(glance.numbers) < len(layout.tables.sample[at]):
        return False
    if layout.model is None:
        return is_named and not layout.is_distinct(at)
    # A frame's own index counts from 0, and starts again where frames were joined.
    numbers = np.array(glance.numbers)
    return is_named or not ((np.diff(numbers, prepend=-1) == 1) | (numbers == 0)).all()


def names_the_items(
    layout: ScoreLayout, at: int, index: Ints, models: Ints | None, keys: Ints | None
) -> bool:
    """Asks, if it may. `keys` are what the other columns say of each row."""
    if distinct(index) == len(index) or (keys is not None and determines(keys, index)):
        return False
    cases = index if keys is None else combine(keys, index)
    if distinct(cases) == len(cases) or (models is not None and determines(cases, models)):
        return False
    name = layout.header[at]
    # Beside data sets, folds or epochs, a row need not be an item at all.
    is_alone = not layout.having("dataset", "fold") and not any(
        names.is_detail(layout.header[each]) for each in layout.unread
    )
    if models is not None and is_alone and names.word(name) in ("idx", "index"):
        return True
    raise AmbiguousFileError(
        f"Values of {shown(name)} come more than once. Are those rows of the same item?",
        [
            Reading(f"yes: {shown(name)} names the item", {"item": name}),
            Reading("no: it only numbers the rows", {"ignore": [name]}),
        ],
    )
