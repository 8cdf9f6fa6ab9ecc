"""A comparison in plain words."""

from bisect import bisect_left
from itertools import count
from math import ceil, comb, floor, log10, sqrt
from statistics import NormalDist, harmonic_mean
from typing import NamedTuple

import numpy as np

from peekproof.comparison.reply import Measure, Pair
from peekproof.comparison.request import TestName
from peekproof.comparison.sample import ScoreSample
from peekproof.stats.arrays import Floats
from peekproof.stats.classical.finding import Finding
from peekproof.stats.classical.means import paired_t, worst_case_test
from peekproof.stats.classical.rounding import skewness
from peekproof.stats.worst_case import worst_case_z

_POWER = 0.8
_UNITS: dict[Measure, str] = {
    "rate": " points",
    "mean": "",
    "pseudomedian": " on a typical row",
    "mean_rank": " in mean rank",
}


class Sizing(NamedTuple):
    """What it would take to settle an inconclusive comparison."""

    text: str = ""
    units: int | None = None


def amount(value: float, measure: Measure) -> str:
    """A signed difference; one of rates in percentage points."""
    value = value * 100 if measure == "rate" else value
    if value == 0:
        return "0"
    return f"{value:+,.0f}" if 999 < abs(value) < 1e15 else f"{value:+.3g}"


def p_text(p_value: float) -> str:
    return f"p = {p_value:.3g}" if p_value > 1e-300 else "p < 1e-300"


def least_gain(sample: ScoreSample, baseline: str, measure: Measure) -> float | None:
    """The `mde` in the scores' own unit. Ranks have no such unit."""
    mde = sample.request.mde
    if mde is None or measure == "mean_rank":
        return None
    if mde.relative:
        return mde.relative * abs(sample.entries[baseline].mean or 0) or None
    return mde.absolute


def describe(
    sample: ScoreSample, pairs: list[Pair], lead: Pair, measure: Measure, sizing: Sizing
) -> str:
    difference, unit = lead.difference, _UNITS[measure]
    estimate = amount(difference.estimate, measure) + unit
    p_value = "" if lead.p_value is None else p_text(lead.p_value)
    if p_value and len(pairs) > 1:
        p_value = f"corrected {p_value}"
    if difference.lower is None or difference.upper is None:
        sentences = [
            f"Inconclusive: {lead.b} differs from {lead.a} by {estimate}"
            f"{p_value and f' ({p_value})'}, but these data cannot rule out any effect."
        ]
    else:
        span = f"{amount(difference.lower, measure)} to {amount(difference.upper, measure)}"
        if _is_withheld(sample, lead):
            sentences = [
                f"No verdict yet: on these items {lead.b} differs from {lead.a} by {estimate} "
                f"({_percent(difference.confidence)} interval {span}, {p_value}), but that is too "
                "little to outweigh a rare outright failure that they may have missed. If a score "
                "cannot fall far, give its `range`, or set `test` to paired_t."
            ]
        elif lead.verdict in ("better", "worse"):
            sentences = [
                f"{lead.b} is {lead.verdict} than {lead.a}: {estimate} "
                f"({_percent(difference.confidence)} interval {span}, {p_value})."
            ]
        else:
            opening = "Inconclusive" if lead.verdict == "inconclusive" else "No gain that matters"
            sentences = [
                f"{opening}: {lead.b} differs from {lead.a} by {estimate} ({p_value}), and "
                f"anything from {span}{unit} remains plausible."
            ]
    sentences.append(f"{'Higher' if sample.request.sign > 0 else 'Lower'} scores are better.")
    sentences += [_against_mde(sample, lead, measure), sizing.text]
    if len(pairs) > 1:
        sentences.append(_others(pairs, lead))
    return " ".join(filter(None, sentences))


def _is_withheld(sample: ScoreSample, pair: Pair) -> bool:
    """Whether its test finds a difference that one outright failure would undo."""
    found = pair.p_value is not None and pair.p_value < sample.request.alpha
    return found and pair.verdict not in ("better", "worse")


def describe_friedman(p_value: float, alpha: float) -> str:
    finding = "finds" if p_value < alpha else "does not show"
    return (
        f"Over all entries, Friedman's test {finding} that the ranks differ ({p_text(p_value)}); "
        "the verdict rests on the pairs."
    )


def _against_mde(sample: ScoreSample, lead: Pair, measure: Measure) -> str:
    mde = least_gain(sample, lead.a, measure)
    if mde is None or lead.verdict in ("worse", "inconclusive"):
        return ""
    size = _size(mde, measure)
    if lead.exceeds_mde is None:
        return f"The gain may or may not reach the {size} that would matter."
    if lead.exceeds_mde:
        return f"The gain is at least the {size} that would matter."
    return f"A gain as large as the {size} that would matter is ruled out."


def _percent(confidence: float) -> str:
    """With two significant digits of what it leaves out: 95%, 99.17%."""
    return f"{round(confidence * 100, max(0, -1 - floor(log10(1 - confidence)))):.12g}%"


def _size(value: float, measure: Measure) -> str:
    unit = "" if measure == "pseudomedian" else _UNITS[measure]
    size = amount(abs(value), measure).removeprefix("+")
    return size + (unit.removesuffix("s") if size == "1" else unit)


def _others(pairs: list[Pair], lead: Pair) -> str:
    verdicts = [pair.verdict for pair in pairs if pair.a == lead.a]
    better, worse = verdicts.count("better"), verdicts.count("worse")
    return (
        f"{lead.b} is the most promising of {len(verdicts)} challengers: {better} shown better "
        f"than {lead.a}, {worse} worse, {len(verdicts) - better - worse} neither."
    )


def sizing(sample: ScoreSample, lead: Pair, measure: Measure, finding: Finding) -> Sizing:
    """Sizes a new comparison, taking the standard error from the interval's width."""
    if lead.verdict != "inconclusive":
        return Sizing()
    if obstacle := finding.obstacle:
        return Sizing(f"{obstacle[0].upper()}{obstacle[1:]}. Score more, and more varied, items.")
    difference = lead.difference
    level = 1 - difference.confidence
    if sample.failure and _is_withheld(sample, lead):
        return _to_outweigh(sample.gaps(lead.a, lead.b), sample.failure, level)
    sweep = _clean_sweep(level, sample.request.design == "paired")
    if difference.lower is None or difference.upper is None:
        if not finding.exact:
            return Sizing("Sampled permutations cannot reach so small an alpha: use a t test.")
        rows = "rows that differ" if sample.request.design == "paired" else "scores of each"
        return Sizing(
            f"There are too few scores for this test: even a clean sweep takes {sweep} {rows}.",
            sweep if sweep > sample.rows else None,
        )
    width, normal = difference.upper - difference.lower, NormalDist()
    critical = -normal.inv_cdf(level / 2)
    detectable = width / 2 * (1 + normal.inv_cdf(_POWER) / critical)
    mde = least_gain(sample, lead.a, measure)
    target = mde or abs(difference.estimate)
    if mde and detectable < 1.1 * mde:
        factor, aim = (width / mde) ** 2, f"tell a gain of {_size(mde, measure)} from none"
    elif target > detectable / (1e6 if mde else 30):
        factor = (detectable / target) ** 2
        aim = f"detect a true gap of {_size(target, measure)} with {_POWER:.0%} power"
    else:
        factor, aim = 4, "halve that range"
    factor = max(factor, 1.1)
    if sample.request.design == "cross_validation":
        return Sizing(
            f"It would take a data set about {_round_up(factor):,} times as large to {aim}; "
            "repeating the folds helps little."
        )
    units = _round_up(factor * harmonic_mean([sample.entries[lead.a].n, sample.entries[lead.b].n]))
    units = max(units, sweep)
    return Sizing(f"It would take about {units:,} scores of each to {aim}.", units)


def _to_outweigh(gaps: Floats, failure: float, level: float) -> Sizing:
    gap, sd, normal = abs(float(gaps.mean())), float(gaps.std()), NormalDist()

    def is_enough(n: int) -> bool:
        total = n * gap - normal.inv_cdf(_POWER) * sd * sqrt(n)
        z = worst_case_z(np.array(total), np.array(n * (gap * gap + sd * sd)), failure)
        return bool(z >= -normal.inv_cdf(level / 2))

    units = _round_up(bisect_left(range(2**62), True, len(gaps) + 1, key=is_enough))
    return Sizing(
        f"It would take about {units:,} scores of each to outweigh such a failure.", units
    )


def _clean_sweep(level: float, paired: bool) -> int:
    """The fewest scores of each entry on which an exact test can reach `level`."""
    return next(n for n in count(1) if 2 / (2**n if paired else comb(2 * n, n)) < level)


def _round_up(number: float) -> int:
    """To two significant digits, which is all that such a forecast is good for."""
    step: int = 10 ** max(0, floor(log10(number)) - 1)
    return ceil(round(number / step, 9)) * step


def cautions(sample: ScoreSample, lead: Pair, measure: Measure, test: TestName) -> list[str]:
    request, found = sample.request, []
    if request.mde and least_gain(sample, lead.a, measure) is None:
        cause = (
            "Nemenyi's test compares ranks" if measure == "mean_rank" else "the control's mean is 0"
        )
        found.append(f"The `mde` was not judged, because {cause}.")
    if request.design == "paired" and measure in ("mean", "pseudomedian"):
        found += _on_rare_failures(sample, lead, test)
        gaps = sample.gaps(lead.a, lead.b)
        skew = abs(skewness(gaps))
        if test != "worst_case_z" and skew > max(1.5, sqrt(len(gaps)) / 5):
            found.append(
                f"A few rows dominate the differences (skewness {skew:.1f} on {len(gaps):,} rows), "
                "so the p-value and the interval are rough. Look at those rows."
            )
        if measure == "pseudomedian" and gaps.mean() * lead.difference.estimate < 0:
            found.append(
                f"The mean difference, {amount(float(gaps.mean()), 'mean')}, points the other way "
                "from the typical row's. If the mean is what matters, use paired_t."
            )
    return found


def _on_rare_failures(sample: ScoreSample, lead: Pair, test: TestName) -> list[str]:
    """Says so where the verdict hangs on whether a score can fall far."""
    request, scores = sample.request, (sample.scores[lead.a], sample.scores[lead.b])
    if not sample.failure or request.range or request.rows != "items" or request.test != "auto":
        return []
    level = 1 - lead.difference.confidence
    if lead.verdict in ("better", "worse"):
        if (worst_case_test(*scores, sample.failure).p_value or 0) >= level:
            return [
                "One item on which the leader failed outright would undo this verdict. If a score "
                "can drop to 0, give its `range`."
            ]
    elif test == "worst_case_z" and (plain := paired_t(*scores).p_value) and plain < level:
        return [
            f"The paired t test gives {p_text(plain)}, but takes it that no rare, large loss is "
            "missing from these rows. If a score cannot fall far, set `test` to paired_t."
        ]
    return []
