"""Questions that the pattern of a file raises, where an unread column could change the verdict."""

from itertools import compress

import numpy as np

from peekproof.files.cells import listed, shown
from peekproof.files.labels import loosely
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.codes import combine, determines, distinct
from peekproof.files.scores.rows import ScoreRows
from peekproof.files.scores.turning import folds_question
from peekproof.files.tables import FILE, ROW
from peekproof.stats.arrays import Ints

_LEAST_NUMBERED_GROUPS = 5
_IDS_TRIED = 20


def ask_about_runs(rows: ScoreRows, keys: Ints) -> None:
    """Two logs of one model may be of two prompts or settings, or one may be out of date."""
    layout = rows.layout
    if layout.model is None or (files := rows.keys("file")) is None:
        return
    cases = combine(keys, rows.cells[layout.model])
    if not determines(cases, files):
        earliest = np.unique(cases, return_index=True)[1][cases]
        again = int(np.argmax(files != files[earliest]))
        raise AmbiguousFileError(
            f"{rows.place(again)} scores the same model on the same item as "
            f"{rows.place(earliest[again])}. If one file is out of date, leave it out.",
            [
                Reading("they are samples, to be averaged", {"repeat": [FILE]}),
                Reading("each file is a model", {"model": FILE}),
            ],
        )


def ask_about_unscored(rows: ScoreRows) -> None:
    """In a log of several tasks, each may have a metric of its own."""
    layout = rows.layout
    scored = np.concatenate([each.rows[~np.isnan(each.values)] for each in rows.series.values()])
    for at in layout.having("dataset"):
        have = set(np.unique(rows.cells[at][scored]).tolist())
        if have and (none := [n for n, code in rows.codes[at].of.items() if code not in have]):
            conditions = [f"{layout.header[at]}!={name}" for name in none]
            raise AmbiguousFileError(
                f"No model has a score under {layout.tables.names(layout.values)} for "
                f"{listed(none)}.",
                [Reading("leave those out", {"where": conditions})],
            )


def ask_about_conditions(rows: ScoreRows, keys: Ints) -> None:
    """Rows that repeat an item are samples of it, unless a column sets each under a condition."""
    if not rows.layout.unread:
        return
    model = rows.layout.model
    cases = keys if model is None else combine(keys, rows.cells[model])
    count, most = distinct(cases), int(np.bincount(cases).max())
    for at in rows.layout.unread if most > 1 else ():
        levels = rows.pattern(at)
        if levels is None or not 2 <= distinct(levels) <= most:
            continue
        crossed = distinct(combine(cases, levels))
        if crossed == rows.count or crossed >= 0.9 * count * distinct(levels):
            name = rows.layout.header[at]
            readings = [
                Reading(f"only {shown(level)}", {"where": [f"{name}={level}"]})
                for level in rows.tables.levels(at, 15)
            ]
            raise AmbiguousFileError(
                f"Each item comes once for each {shown(name)}. Which of them counts?",
                [*readings, Reading("all: they are samples, to be averaged", {"repeat": [name]})],
            )


def ask_about_curves(rows: ScoreRows) -> None:
    """Each point of a learning curve is much like the one before, so any gap would look certain."""
    layout = rows.layout
    for at in layout.having(None, "index"):
        name = layout.header[at]
        if names.CURVE.fullmatch(names.word(name)) and _mostly_rises(layout.glances[at].numbers):
            raise AmbiguousFileError(
                f"The rows follow a run by {shown(name)}, and points on one curve are not "
                "independent. Compare the finished models on test items, or the ends of several "
                "runs.",
                [Reading("they do not: each row is an item of its own", {"item": name})],
            )


def ask_about_folds(rows: ScoreRows) -> None:
    """scikit-learn's `cross_validate` does not number its folds, which would pass for items."""
    if {"fit_time", "score_time"} <= set(rows.layout.header):
        raise folds_question("Each model", len(next(iter(rows.series.values())).rows))


def ask_about_pairing(rows: ScoreRows) -> None:
    """Before the models count as independent: does a column show that they share their items?"""
    layout, series = rows.layout, list(rows.series.values())
    for at in layout.unread + layout.having("item"):
        if (levels := rows.pattern(at)) is None or _is_measured(rows, at):
            continue
        own = [distinct(levels[each.rows]) for each in series]
        shared = sum(own) - distinct(levels[np.concatenate([each.rows for each in series])])
        # Beside ids of units, a column with few values only describes them.
        is_fine = not layout.having("item") or 2 * own[0] > len(series[0].rows)
        if 2 * shared > min(own) > 1 and is_fine:
            name = layout.header[at]
            model = rows.cells[layout.model or 0]
            # Such as a task that is named differently in each model's log.
            apart = [
                layout.header[k]
                for k in layout.having("dataset")
                if determines(rows.cells[k], model)
            ]
            raise AmbiguousFileError(
                f"The models have the same values under {shown(name)}. Did they share items?",
                [
                    Reading(
                        f"yes: {shown(name)} names the item",
                        {"item": name} | ({"ignore": apart} if apart else {}),
                    ),
                    Reading("no: each had its own", {"design": "independent"}),
                ],
            )
    if layout.header[layout.model or 0] == FILE and not layout.having("item"):
        raise AmbiguousFileError(
            "No column names the items. Do the files hold the same ones?",
            [
                Reading("yes, in the same order", {"item": ROW}),
                Reading("no: each model had its own", {"design": "independent"}),
            ],
        )


def ask_about_spellings(rows: ScoreRows) -> None:
    """Ids such as `7` and `7.0` hide that two models share their items."""
    first, second, *_ = rows.series.values()
    is_first = np.bincount(first.rows, minlength=rows.count).tolist()
    for ids in rows.ids.values():
        tried = {loosely(id): id for id in map(ids.text, second.rows[:_IDS_TRIED].tolist())}
        twins = {id: twin for id in compress(ids, is_first) if (twin := tried.get(loosely(id)))}
        pairs = [(id, twin) for id, twin in twins.items() if id != twin]
        if 2 * len(pairs) > len(tried):
            raise AmbiguousFileError(
                f"The models' ids differ only in form, such as {listed(pairs[0])}. If they are of "
                "the same items, write them the same way.",
                [Reading("they are not: each model had its own", {"design": "independent"})],
            )


def ask_about_groups(rows: ScoreRows, items: Ints | None, paired: bool) -> None:
    """Items that share a passage are not independent, and look more precise than they are."""
    layout, model = rows.layout, rows.layout.model
    items = np.arange(rows.count) if items is None else items
    ids = layout.having("item")
    found: list[tuple[str, int]] = []
    numbering: list[tuple[int, str]] = []
    for at in layout.unread + (ids if len(ids) > 1 else []):
        if (groups := rows.pattern(at)) is None or _is_measured(rows, at):
            continue
        count = distinct(groups)
        least = _LEAST_NUMBERED_GROUPS if layout.glances[at].numbers and at not in ids else 2
        if not least <= count <= distinct(items) * 2 / 3 or not determines(items, groups):
            continue
        # Groups that hold units of every variant make an independent test no bolder.
        nested = model is not None and determines(groups, rows.cells[model])
        if paired or (nested and count > len(rows.series)):
            found.append((layout.header[at], count))
            numbering += [(count, layout.header[at])] if at in ids else []
    if found:
        readings = [
            Reading(
                f"items of one {shown(name)} are related: {count:,} clusters", {"cluster": name}
            )
            for name, count in found[:10]
        ]
        if len(numbering) > 1:
            name = min(numbering)[1]
            readings.append(Reading(f"{shown(name)} numbers an item's samples", {"repeat": [name]}))
        raise AmbiguousFileError(
            f"{shown(found[0][0])} puts the {distinct(items):,} items into {found[0][1]:,} groups. "
            "Were they drawn a group at a time, as questions on a passage are? To compare one "
            "group alone, use `where`.",
            [*readings, Reading("no: each item stands alone", {"cluster": ROW})],
        )


def _mostly_rises(numbers: list[float]) -> bool:
    """It starts again for each model, or stands still while each has its turn."""
    steps = np.diff(numbers)
    return bool((steps > 0).sum() > 3 * (steps < 0).sum() + 1)


def _is_measured(rows: ScoreRows, at: int) -> bool:
    """Whether a column's numbers are a measurement or another model's scores, and so no names."""
    glance, layout = rows.layout.glances[at], rows.layout
    if not glance.numbers or len(glance.numbers) < len(glance.filled) or at in rows.ids:
        return False
    name, score = layout.header[at], layout.glances[layout.values[0]]
    if not glance.is_whole or names.is_detail(name) or names.is_measure(name):
        return True
    return bool(score.numbers) and glance.is_like(score)
