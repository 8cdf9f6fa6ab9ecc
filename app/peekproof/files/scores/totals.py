"""Files whose rows are totals: so many successes in so many trials."""

from collections.abc import Mapping, Sequence
from math import isclose

import numpy as np

from peekproof.comparison.request import Counts, check_score_count
from peekproof.errors import InvalidInputError
from peekproof.files.cells import listed, shown
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.scores import names
from peekproof.files.scores.layout import ScoreLayout
from peekproof.files.scores.options import ScoreOptions
from peekproof.files.scores.rows import ModelScores, ScoreRows
from peekproof.stats.arrays import Floats

_LEAST_RUNNING = 3
_MANY_TRIALS = 30


def trials_column(layout: ScoreLayout) -> str | None:
    """The column of trials if its name is usual. It is asked about if it only could be one."""
    if layout.having("label"):
        return None
    # A stray cell does not hide a column: reading it will name the cell.
    sizes = {
        at: numbers
        for at in layout.unread
        if 2 * len(numbers := layout.glances[at].numbers) > len(layout.glances[at].filled)
        and _are_counts(numbers)
    }
    named = [at for at in sizes if names.counts_trials(layout.header[at])]
    has_keys = layout.having("item", "dataset", "fold", "repeat")
    if layout.model is None:
        _ask_about_wide_totals(layout, {at: sizes[at] for at in named})
        return None
    score = layout.glances[layout.values[0]]
    if score.is_binary:
        _ask_about_a_tally(layout, [] if has_keys else named)
        return None
    fitting = [at for at, size in sizes.items() if _could_be_successes(score.numbers, size)]
    # Those who did not convert are more than those who did, and yet no trials.
    failures = [at for at in sizes if names.FAILURES.fullmatch(names.word(layout.header[at]))]
    named = [at for at in named if at not in failures]
    both, title = [at for at in named if at in fitting], layout.header[layout.values[0]]
    # Rows with few trials may be people, whose trials are not independent.
    is_large = len(both) == 1 and np.median(sizes[both[0]]) >= _MANY_TRIALS
    # In a funnel, any earlier step could be the trials.
    steps = [at for at in fitting if at not in failures and _may_count_people(layout.header[at])]
    if not has_keys and is_large and steps == both and names.counts_successes(title):
        return layout.header[both[0]]
    # A cross table has a row for each model, and its columns may have any names.
    rest = failures or ([] if named or not layout.is_distinct(layout.model) else list(sizes))
    if doubtful := both if has_keys else fitting or named or rest:
        columns = [layout.header[at] for at in doubtful]
        readings = [
            Reading(f"a count of successes among {shown(name)}", {"trials": name})
            for at, name in zip(doubtful, columns, strict=True)
            if at in fitting and at not in failures and not names.is_rate(title)
        ]
        if _are_counts(score.numbers) and not names.is_rate(title):
            readings += [
                Reading(f"a count of successes; {shown(name)} counts the rest", {"failures": name})
                for name in (layout.header[at] for at in rest)
            ]
        if not has_keys and not layout.is_distinct(layout.model) and not names.is_rate(title):
            readings += [
                Reading(f"a score that as many had as {shown(name)} says", _tally(name))
                for name in (layout.header[at] for at in named)
            ]
        if not names.counts_successes(title) and not names.is_average(title):
            readings += [
                Reading(
                    f"the {rate} of {shown(name)} that succeeded", {"trials": name, "rate": rate}
                )
                for name in (layout.header[at] for at in named)
                for rate, whole in (("share", 1), ("percent", 100))
                if all(0 <= x <= whole for x in score.numbers)
            ]
        raise AmbiguousFileError(
            f"Beside {shown(columns[0])}, each row of {shown(title)} may be a total. Totals can be "
            "compared only if they are of successes, beside their trials or failures. What is it?",
            [*readings, Reading("one score a row, all of equal weight", {"ignore": columns})],
        )
    return None


def _may_count_people(name: str) -> bool:
    """Unlike `revenue` or `year`."""
    is_count = names.counts_trials(name) or names.counts_successes(name)
    return is_count or not (names.is_measure(name) or names.is_detail(name))


def _tally(counts: str) -> dict[str, str]:
    return {"trials": counts, "totals": "tally"}


def _ask_about_a_tally(layout: ScoreLayout, counting: list[int]) -> None:
    """`GROUP BY variant, converted` gives a row for each outcome, with how many had it."""
    if counting:
        columns = [layout.header[at] for at in counting]
        readings = [
            Reading(f"yes, for as many as {shown(name)} says", _tally(name)) for name in columns
        ]
        raise AmbiguousFileError(
            "Does a row stand for several items with the same score?",
            [*readings, Reading("no: one item a row", {"ignore": columns})],
        )


def _ask_about_wide_totals(layout: ScoreLayout, sizes: dict[int, list[float]]) -> None:
    """Of `a_orders` and `b_orders`, the one with more visitors would win."""
    scores, columns = (
        [layout.glances[at] for at in layout.values],
        [layout.header[at] for at in sizes],
    )
    outcomes = list(zip(*(score.numbers for score in scores), strict=False))
    is_tally = all(score.is_binary for score in scores) and len(set(outcomes)) == len(outcomes)
    if sizes and is_tally and not layout.having("item", "dataset", "fold"):
        raise AmbiguousFileError(
            f"Each row may stand for as many items as {listed(columns)} says. If so, give a row "
            "for each item, or send the counts to the API as `only_correct`.",
            [Reading("it does not: one item a row", {"ignore": columns})],
        )
    if len(sizes) >= len(scores) > 1 and all(
        not score.is_binary and any(_could_be_successes(score.numbers, n) for n in sizes.values())
        for score in scores
    ):
        raise AmbiguousFileError(
            f"Beside {listed(columns)}, the scores may be totals. If so, give each variant rows "
            "of its own, under a header such as variant,visitors,conversions.",
            [Reading("they are not: one score a row, all of equal weight", {"ignore": columns})],
        )


def _are_counts(numbers: list[float]) -> bool:
    return all(x >= 0 and x.is_integer() for x in numbers)


def _could_be_successes(numbers: list[float], trials: list[float]) -> bool:
    # Sorted, so that rows need not be matched where a cell is missing.
    pairs = zip(sorted(numbers, reverse=True), sorted(trials, reverse=True), strict=False)
    return _are_counts(numbers) and all(x <= n for x, n in pairs)


def count_successes(rows: ScoreRows, trials: int, options: ScoreOptions) -> None:
    if options.totals == "tally":
        _count_by_tally(rows, trials)
    elif options.rate:
        _count_by_rate(rows, trials, 100 if options.rate == "percent" else 1)


def _count_by_tally(rows: ScoreRows, trials: int) -> None:
    """In a tally, a row's trials all succeeded or all failed."""
    if not rows.is_binary:
        raise InvalidInputError("In a tally by item or data set, every score must be 0 or 1.")
    for name, (own, scores) in rows.series.items():
        rows.series[name] = ModelScores(own, scores * rows.cells[trials][own])


def tallied_scores(rows: ScoreRows, trials: int, options: ScoreOptions) -> dict[str, Floats]:
    """Each score as often as it was given."""
    sizes = rows.cells[trials]
    for own, scores in rows.series.values():
        if not (fits := (sizes[own] >= 0) & (sizes[own] % 1 == 0) & ~np.isnan(scores)).all():
            raise rows.refusal(own[np.argmin(fits)], "A row needs a score and a whole count.")
    if options.design not in (None, "independent"):
        raise InvalidInputError("A tally pairs no items, so its `design` is independent.")
    totals = {name: (x @ sizes[own], sizes[own].sum()) for name, (own, x) in rows.series.items()}
    _ask_about_margins(rows, totals, options)
    check_score_count(int(sum(n for _, n in totals.values())))
    return {name: x.repeat(sizes[own].astype(int)) for name, (own, x) in rows.series.items()}


def _count_by_rate(rows: ScoreRows, trials: int, whole: int) -> None:
    rows.notes.append("Successes were worked out from rates. If those are rounded, give counts.")
    for name, (own, rates) in rows.series.items():
        rows.series[name] = ModelScores(own, (rates / whole * rows.cells[trials][own]).round())


def turn_into_rates(rows: ScoreRows, trials: int) -> None:
    """A row with no trials has a missing score."""
    for name, (own, sizes) in _checked_trials(rows, trials).items():
        with np.errstate(invalid="ignore"):
            rows.series[name] = ModelScores(own, rows.series[name].values / sizes)


def _checked_trials(rows: ScoreRows, trials: int) -> dict[str, ModelScores]:
    """Each model's trials."""
    found = {}
    for name, (own, successes) in rows.series.items():
        sizes = rows.cells[trials][own]
        fits = (successes >= 0) & (successes <= sizes) & (successes % 1 == 0) & (sizes % 1 == 0)
        if not fits.all():
            detail = "A row needs its trials, and a whole number of successes from 0 to that."
            raise rows.refusal(own[np.argmin(fits)], detail)
        found[name] = ModelScores(own, sizes)
    return found


def counts_of(rows: ScoreRows, trials: int, options: ScoreOptions) -> dict[str, Counts]:
    pairs = {
        name: np.array([rows.series[name].values, sizes.values])
        for name, sizes in _checked_trials(rows, trials).items()
    }
    if options.totals is None and all(map(_may_be_running, pairs.values())):
        raise AmbiguousFileError(
            "The totals never fall from row to row. Does each row include the ones before it?",
            [
                Reading("yes: only the largest counts", {"totals": "running"}),
                Reading("no: the rows add up", {"totals": "separate"}),
            ],
        )
    combine = np.max if options.totals == "running" else np.sum
    totals = {name: combine(pair, axis=1).astype(int).tolist() for name, pair in pairs.items()}
    _ask_about_margins(rows, totals, options)
    return {name: Counts(successes=x, n=n) for name, (x, n) in totals.items()}


def _ask_about_margins(
    rows: ScoreRows, totals: Mapping[str, Sequence[float]], options: ScoreOptions
) -> None:
    """A cross table's margin has half of all the trials, and half of the successes."""
    successes, trials = np.sum(list(totals.values()), axis=0)
    for name, (x, n) in totals.items() if len(totals) > 2 and not options.entry else ():
        # Successes that were worked out from rates need not add up.
        adds_up = (x and isclose(2 * x, successes)) or names.is_margin(name)
        if 2 * n == trials and adds_up:
            rest = [each for each in totals if each != name]
            raise AmbiguousFileError(
                f"{shown(name)} holds the sums of the others. Is it a variant?",
                [
                    Reading("no: leave it out", {"entry": rest}),
                    Reading("yes", {"entry": list(totals)}),
                ],
            )


def _may_be_running(pair: np.ndarray) -> bool:
    steps = np.diff(pair if pair[1, 0] < pair[1, -1] else pair[:, ::-1])
    return pair.shape[1] >= _LEAST_RUNNING and bool((steps >= 0).all() and steps[1].all())
