"""A run that broke is often written down with a stand-in score, and a mark in another column."""

from collections.abc import Iterator
from itertools import accumulate, chain, compress

import numpy as np
from numpy.typing import NDArray

from peekproof.files.cells import Cells, listed, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.cells import Glance
from peekproof.files.scores.rows import ScoreRows
from peekproof.stats.arrays import Floats

_Rows = NDArray[np.bool_]
_FEW = 5
_RARE = 0.1
_FULL_MARKS = {1, 5, 10, 100}
_CHANCE = 0.05
# A column that is otherwise empty or 0 was written to single rows out, so a few are enough.
_CHANCE_OF_A_FLAG = 0.25


def ask_about_breakdowns(rows: ScoreRows) -> None:
    layout = rows.layout
    for at in () if rows.tables.is_log else layout.having(None):
        if at in rows.cells and at not in layout.values:
            for marked in _marked(rows, at):
                raise _question(rows, at, marked)


def ask_about_negative_marks(rows: ScoreRows) -> None:
    """Among zeros and ones, a rare -1 is more likely a run that broke than a score."""
    scores = [each.values for each in rows.series.values()]
    if rows.is_binary or not any((x < 0).any() for x in scores):
        return
    every = np.concatenate(scores)
    odd = every[(every != 0) & (every != 1) & ~np.isnan(every)]
    if (odd == odd[0]).all() and len(odd) <= _RARE * len(every):
        where = [
            f"{rows.layout.header[at]}!={cell}"
            for at in rows.layout.values
            for cell in rows.tables.levels(at)
            if Glance.at([cell]).numbers == [odd[0]]
        ]
        raise AmbiguousFileError(
            f"The scores are 0 or 1, except for {len(odd):,} of {odd[0]:g}, which may only stand "
            "in for runs that broke. Are they real? To count them as wrong, write 0.",
            [
                Reading("no, those runs broke: leave the rows out", {"where": where}),
                Reading("yes: count them, with their sign", {"loss": "signed"}),
            ],
        )


def _marked(rows: ScoreRows, at: int) -> Iterator[_Rows]:
    """Sets of rows that the column tells apart, and whose scores may be stand-ins."""
    name, glance, first = rows.layout.header[at], rows.layout.glances[at], rows.tables.sample[at]
    if len(glance.numbers) == len(glance.filled) > 0 and names.is_another_score(name):
        return
    well = np.isin(rows.cells[at], [hash(c) for c in {"", *first} if names.says_all_is_well(c)])
    if names.logs_errors(name, first) and all(x.is_integer() for x in glance.numbers):
        if any(len(scores) for scores in _scores_in(rows, ~well)):
            yield ~well
    elif (levels := rows.pattern(at)) is not None:
        counts = np.bincount(levels)
        found = np.flatnonzero(counts)
        usual = found[np.argsort(-counts[found], kind="stable")[: _FEW + 1]]
        # Many values that are about as common only put the items into groups.
        if len(usual) <= _FEW or counts[usual[0]] >= 2 * counts[usual[-1]]:
            each = [levels == level for level in usual[:_FEW]]
            for marked in chain(accumulate(map(np.invert, each), np.logical_and), each):
                if _are_stand_ins(rows, marked, is_flag=bool(well[~marked].all())):
                    yield marked


def _scores_in(rows: ScoreRows, marked: _Rows) -> list[Floats]:
    return [values[marked[own] & ~np.isnan(values)] for own, values in rows.series.values()]


def _are_stand_ins(rows: ScoreRows, marked: _Rows, is_flag: bool) -> bool:
    """Whether a model has one score in all of these rows, more surely than by chance."""
    held, chance = _scores_in(rows, marked), 1.0
    for scores, (_, values) in zip(held, rows.series.values(), strict=True):
        # Full marks on a kind of item only show that it is easy.
        easy = () if is_flag else {np.nanmax(values, initial=0)} & _FULL_MARKS
        if len(scores) and (scores == scores[0]).all() and scores[0] not in easy:
            chance *= np.mean(values == scores[0]) ** (len(scores) - 1)
    if is_flag:
        return chance < _CHANCE_OF_A_FLAG
    # A kind of item that every model fails favours none.
    return chance < _CHANCE / len(held) and not all(np.array_equal(x, held[0]) for x in held)


def _question(rows: ScoreRows, at: int, marked: _Rows) -> AmbiguousFileError:
    name, chunks = rows.layout.header[at], rows.tables.read({at: rows.tables.column(at, Cells())})
    cells = [cell for _, read in chunks for cell in read[at]]
    odd, sound = (list(dict.fromkeys(compress(cells, each))) for each in (marked, ~marked))
    is_short = len(sound) != 1 and len(odd) <= _FEW
    where = [f"{name}!={c}" for c in odd] if is_short else [f"{name}={c}" for c in sound]
    readings = [
        *[Reading("no, those runs broke: leave the rows out", {"where": where})] * bool(sound),
        Reading("yes, as those of wrong answers are: count them", {"ignore": [name]}),
    ]
    readings += [
        Reading(f"all but those with {shown(c)}", {"where": [f"{name}!={c}"], "ignore": [name]})
        for c in (odd if 1 < len(odd) <= _FEW else ())
    ]
    return AmbiguousFileError(
        f"{marked.sum():,} of {rows.count:,} rows have {listed(odd[:3])} under {shown(name)}, "
        "and their scores may only stand in for runs that broke. Are they real?",
        readings,
    )
