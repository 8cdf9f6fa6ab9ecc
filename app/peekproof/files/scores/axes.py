"""A first column of numbers may be the ratings of a cross table, or the axis of a curve."""

import numpy as np

from peekproof.files.cells import shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.roles import Roles

# As many as there are whole percentages.
_MOST_STEPS = 101
_LEAST_STEPS = 3


def ask_about_an_axis(roles: Roles, taken: list[int]) -> None:
    """Either way the rows are no items, and any gap between the models would look certain.

    `taken` are the columns of scores, if they are known yet.
    """
    options, at = roles.options, int(roles.model == 0)
    is_said = options.item or options.rows or options.cluster or options.test_train_ratio
    if is_said or roles.having("item", "dataset", "fold", "repeat", "label", "trials"):
        return
    if at in taken or at not in roles.unnamed_numbers:
        return
    name, scores = roles.header[at], taken or [each for each in roles.candidates() if each != at]
    glances, is_wide = [roles.glances[each] for each in scores], roles.model is None
    if len(scores) <= is_wide or all(glance.is_binary for glance in glances):
        return
    are_counts = is_wide and all(g.is_whole and min(g.numbers, default=0) >= 0 for g in glances)
    if not _is_an_axis(roles, at, are_counts):
        return
    tally = Reading(
        f"a count of those whose score was that {shown(name)}", {"score": name, "totals": "tally"}
    )
    readings = [tally] * are_counts + [roles.reading(at, "names independent items", "item")]
    if not taken and not names.is_measure(name):
        readings += [roles.entries_reading([at, *scores]), *roles.label_readings([at])]
    raise AmbiguousFileError(
        f"The rows go by {shown(name)}, which is not named as an id. What is each row? Thresholds, "
        "epochs and other points on one curve are not independent, and have no test: choose one "
        "point, and give a row for each test item.",
        readings,
    )


def _is_an_axis(roles: Roles, at: int, are_counts: bool) -> bool:
    numbers = roles.glances[at].numbers
    steps = np.array(list(dict.fromkeys(numbers)))
    is_whole, is_sorted = not (steps % 1).any(), len(set(np.sign(np.diff(steps)))) == 1
    if len(steps) < _LEAST_STEPS or (is_whole and len(steps) > _MOST_STEPS):
        return False
    if roles.model is not None:
        # Whole numbers that the models share get the question on pairing.
        return is_sorted and not is_whole and len(numbers) > len(steps)
    # A table of counts may be in the order of its counts.
    is_ordered = is_sorted or (are_counts and is_whole)
    return is_ordered and len(steps) == len(numbers) and not names.is_a_model(roles.header[at])
