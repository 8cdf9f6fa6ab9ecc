"""Predictions marked against labels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from peekproof.errors import InvalidInputError
from peekproof.files.cells import listed, plain, shown
from peekproof.files.numbers import Numbers
from peekproof.stats.arrays import Floats, Ints

_NUMBERS = Numbers()
_Meaning = str | float


class Classes(NamedTuple):
    """A column as `Codes` read it."""

    code_of: Mapping[str, int]
    codes: Ints


def mark(labels: Classes, predictions: Classes, name: str, notes: list[str]) -> Floats | None:
    """1 for a match, 0 for a miss, NaN for an empty cell; None if nothing is ever a label.

    `Cat` matches `cat`, and `1.0` and `TRUE` match `1`, unless the labels tell those apart.
    """
    known = {meaning(label): code for label, code in labels.code_of.items()}
    is_loose = len(known) == len(labels.code_of)
    label_of = np.full(len(predictions.codes), -1)
    for cell, code in predictions.code_of.items():
        meant = meaning(cell)
        if isinstance(meant, float) and not meant.is_integer() and meant not in known:
            raise InvalidInputError(
                f"Column {shown(name)} holds {shown(cell)}, which is no class. Turn probabilities "
                "into classes; for numeric predictions, compare each row's error, with no labels."
            )
        label_of[code] = known.get(meant, -1) if is_loose else labels.code_of.get(cell, -1)
    if (label_of < 0).all():
        return None
    if strays := [cell for cell, code in predictions.code_of.items() if label_of[code] < 0]:
        notes.append(f"{shown(name)} predicts what is never a label, so wrong: {listed(strays)}.")
    scores: Floats = (label_of[predictions.codes] == labels.codes).astype(float)
    for column in (labels, predictions):
        scores[column.codes == column.code_of.get("", -1)] = np.nan
    return scores


def meaning(cell: str) -> _Meaning:
    text = plain(cell)
    if text.isdecimal() and len(text) < 100:
        return int(text)  # Long codes would lose digits as floats.
    return text if (number := _NUMBERS.parse_either(text)) is None else number
