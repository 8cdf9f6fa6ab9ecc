"""Predictions marked against labels."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from peekproof.files.cells import listed, plain, shown
from peekproof.files.numbers import Numbers
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.table import CHUNK_ROWS
from peekproof.stats.arrays import Floats, Ints

# Values of Cohen's kappa: one that is fair in itself, and one beyond chance in standard errors.
_FAIR, _SURE = 0.4, 3
_MANY_CLASSES = 20
_NUMBERS = Numbers()
_Meaning = str | float


class Classes(NamedTuple):
    """A column as `Codes` read it."""

    name: str
    code_of: Mapping[str, int]
    codes: Ints

    @property
    def glance(self) -> Glance:
        return Glance.at(list(islice(self.code_of, CHUNK_ROWS)))

    @property
    def shares(self) -> dict[_Meaning, float]:
        counts, shares = np.bincount(self.codes), defaultdict[_Meaning, float](float)
        for cell, code in self.code_of.items():
            shares[meaning(cell)] += counts[code] / len(self.codes)
        return shares


def mark(labels: Classes, predictions: Classes, notes: list[str]) -> Floats | None:
    """1 for a match, 0 for a miss, NaN for an empty cell; None if the cells are not its classes.

    `Cat` matches `cat`, and `1.0` and `TRUE` match `1`, unless the labels tell those apart.
    """
    known = {meaning(label): code for label, code in labels.code_of.items()}
    is_loose = len(known) == len(labels.code_of)
    if are_estimates(islice(predictions.code_of, CHUNK_ROWS), known):
        return None
    label_of = np.full(len(predictions.codes), -1)
    for cell, code in predictions.code_of.items():
        label_of[code] = known.get(meaning(cell), -1) if is_loose else labels.code_of.get(cell, -1)
    if (label_of < 0).all():
        return None
    if strays := [cell for cell, code in predictions.code_of.items() if label_of[code] < 0]:
        name = shown(predictions.name)
        notes.append(f"{name} predicts what is never a label, so wrong: {listed(strays)}.")
    scores: Floats = (label_of[predictions.codes] == labels.codes).astype(float)
    for column in (labels, predictions):
        scores[column.codes == column.code_of.get("", -1)] = np.nan
    return scores


def ask_about_numbers(
    labels: Classes, columns: list[Classes], marks: list[Floats | None], options: ScoreOptions
) -> None:
    """Beside labels, numbers may be classes, estimates, or scores such as 1 for a right answer."""
    if not all(len(each.glance.numbers) > len(each.glance.filled) / 2 for each in columns):
        return
    matched = [(each, x) for each, x in zip(columns, marks, strict=True) if x is not None]
    are_classes = len(matched) == len(columns)
    label, truth = shown(labels.name), labels.glance
    # Of many different numbers, naming the labels does not say that a near miss is as bad as any.
    are_amounts = len(truth.numbers) > _MANY_CLASSES
    is_said = options.loss or (options.label and not are_amounts)
    if are_classes and (is_said or _are_plainly_classes(labels, matched)):
        return
    as_classes = {"loss": "match"} if are_amounts else {"label": labels.name}
    readings = [Reading(f"classes, right where they equal {label}", as_classes)] * are_classes
    if len(truth.numbers) == len(truth.filled) and not all(c.glance.is_binary for c in columns):
        squared = "probabilities, by the Brier score" if truth.is_binary else ""
        readings += [
            Reading(squared or f"estimates of {label}, by squared error", {"loss": "squared"}),
            *[Reading(f"estimates of {label}, by absolute error", {"loss": "absolute"})]
            * (not squared),
        ]
    if not options.label and not options.loss:
        readings.append(
            Reading(f"scores already: {label} is not needed", {"ignore": [labels.name]})
        )
    if readings:
        raise AmbiguousFileError(
            f"Do {listed([each.name for each in columns])} hold scores, or predictions of {label}? "
            "Classes must be spelt as the labels are, and probabilities need labels of 0 and 1."
            + f" If {label} is itself a prediction, add the right answers."
            * (not truth.numbers),
            readings,
        )


def _are_plainly_classes(labels: Classes, matched: list[tuple[Classes, Floats]]) -> bool:
    truth, shares = labels.glance, labels.shares
    for column, _ in matched:
        is_named = names.CORRECTNESS.fullmatch(names.word(column.name))
        if is_named or are_estimates(column.code_of, shares, 0):
            return False
        # Zeros and ones may say whether an answer was right, unless the labels are just the same.
        if column.glance.is_binary and not (
            len(truth.numbers) == len(truth.filled) > 0 and column.glance.is_like(truth)
        ):
            return False
    are_named = all(names.PREDICTED.fullmatch(names.word(column.name)) for column, _ in matched)
    if are_named and len(shares) <= _MANY_CLASSES:
        return True
    # Where every label is 1, a mark and a prediction are the same thing.
    return set(shares) == {1} or any(_follows(labels, shares, *each) for each in matched)


def _follows(
    labels: Classes, shares: dict[_Meaning, float], column: Classes, marks: Floats
) -> bool:
    """Whether it matches the labels more often than scores would by chance."""
    chance = sum(share * shares.get(meant, 0) for meant, share in column.shares.items())
    # Estimates of a whole number beat chance too, though they seldom hit it.
    least = _FAIR if len(shares) > _MANY_CLASSES else min(_FAIR, _SURE / len(marks) ** 0.5)
    # Marks may lean with the label, if one class is harder. But they are mostly 1 beside a 0 too.
    zeros = np.isin(
        labels.codes, [code for cell, code in labels.code_of.items() if not meaning(cell)]
    )
    if column.glance.is_binary and np.nansum(marks[zeros] - 0.5) < 0:
        return False
    return bool((marks == 1).sum() > (chance + least * (1 - chance)) * len(marks))


def are_estimates(cells: Iterable[str], labels: Container[_Meaning], most: float = 0.5) -> bool:
    """Whether over that share of the different cells are fractions, and no labels."""
    meanings = set(map(meaning, cells))
    strays = [m for m in meanings if isinstance(m, float) and m % 1 and m not in labels]
    return len(strays) > most * len(meanings)


def meaning(cell: str) -> _Meaning:
    text = plain(cell)
    if text.isdecimal() and len(text) < 100:
        return int(text)  # Long codes would lose digits as floats.
    return text if (number := _NUMBERS.parse_either(text)) is None else number
