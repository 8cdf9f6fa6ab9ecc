"""Scores as evaluations write them, and what a column's first cells show it to be."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from peekproof.files.cells import MISSING, plain
from peekproof.files.numbers import Numbers

_GRADES = dict.fromkeys(["c", "correct", "pass", "passed", "success", "right", "✓", "✔"], 1.0)
_GRADES |= dict.fromkeys(["i", "incorrect", "fail", "failed", "failure", "wrong", "✗", "✘"], 0.0)
_LETTER_GRADES = ({"c", "i", "p", "n"}, {"y", "n"}, {"t", "f"}, {"✓", "✔", "✗", "✘"})
_SPREAD = re.compile(r" ?(±|\+/?-).*")
# A correlation that is beyond doubt, in standard errors.
_RELATED = 3.5


class Scores(Numbers):
    """Numbers, and also grades such as `PASS`, and the mean of `0.81 ± 0.1`."""

    has_spreads = False

    def parse(self, text: str, convention: str) -> float | None:
        if text in _GRADES:
            return _GRADES[text]
        bare = _SPREAD.sub("", text)
        self.has_spreads = self.has_spreads or bare != text
        return super().parse(bare, convention)


class Glance(NamedTuple):
    filled: list[str]
    """The plain cells that are not missing."""
    numbers: list[float]
    """Those that are scores."""

    @classmethod
    def at(cls, cells: Sequence[str]) -> "Glance":
        filled = [text for cell in cells if (text := plain(cell)) not in MISSING]
        kinds, reader = set(filled), Scores()
        # Single letters are far more often names than grades.
        graded = len(kinds) > 1 and any(kinds <= letters for letters in _LETTER_GRADES)
        values = {
            text: reader.parse_either(text)
            for text in kinds
            if graded or not (len(text) == 1 and text.isalpha())
        }
        return cls(filled, [value for text in filled if (value := values.get(text)) is not None])

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) == len(self.filled) and all(x.is_integer() for x in self.numbers)

    @property
    def is_binary(self) -> bool:
        return set(self.numbers) <= {0, 1}

    @property
    def is_share(self) -> bool:
        return all(0 <= x <= 1 for x in self.numbers)

    @property
    def is_numbering(self) -> bool:
        return self.is_whole and len(self.numbers) > 7 and bool((np.diff(self.numbers) > 0).all())

    @property
    def counts_rows(self) -> bool:
        size = len(self.filled)
        return size > 2 and self.numbers in (list(range(size)), list(range(1, size + 1)))

    def is_like(self, other: "Glance") -> bool:
        """Whether the two could be one score of two models."""
        if self.is_binary or other.is_binary:
            spelt = {glance.filled[0][0].isdigit() for glance in (self, other)}
            return self.is_binary and other.is_binary and len(spelt) == 1
        return self._kind == other._kind and self.ratio(other) <= 5

    def ratio(self, other: "Glance") -> float:
        """Of the larger typical size to the smaller."""
        small, large = sorted(float(np.abs(g.numbers).mean()) for g in (self, other))
        return large / small if small else 1

    @property
    def _kind(self) -> str:
        return "whole" if self.is_whole else "share" if self.is_share else "real"


def related(glances: Mapping[int, Glance], rows: int) -> list[int]:
    """The columns that rise and fall with most others, as models do from data set to data set."""
    full = {at: glance.numbers for at, glance in glances.items() if len(glance.numbers) == rows}
    if len(full) < 2 or rows <= 3:
        return []
    with np.errstate(all="ignore"):
        strengths = np.arctanh(np.corrcoef(list(full.values()))) * np.sqrt(rows - 3)
    np.fill_diagonal(strengths, 0)
    partners = (strengths > _RELATED).sum(axis=1)
    return [at for at, count in zip(full, partners, strict=True) if 2 * count >= len(full) - 1]
