"""Runs the chosen test on every pair, and judges the entries against the control."""

from collections.abc import Mapping
from itertools import combinations
from math import isfinite

import numpy as np

from peekproof.comparison import summary
from peekproof.comparison.choice import Choice, choose
from peekproof.comparison.reply import (
    Comparison,
    Difference,
    ImanDavenport,
    Measure,
    Pair,
    PairVerdict,
)
from peekproof.comparison.request import ComparisonRequest
from peekproof.comparison.sample import ScoreSample
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.classical import many, means, permutation, rates, skewed
from peekproof.stats.classical.finding import Finding
from peekproof.stats.classical.wilcoxon import wilcoxon

_PROMISE: list[PairVerdict] = ["worse", "futile", "inconclusive", "better"]


def compare(
    request: ComparisonRequest,
    arrays: Mapping[str, Floats] | None = None,
    clusters: Mapping[str, Ints] | None = None,
) -> Comparison:
    """The same request always gets the same reply, or an InvalidInputError or TooLargeError.

    `arrays` and `clusters` stand in for the request's lists, which spares a large file two copies.
    """
    sample = ScoreSample(request, arrays, clusters)
    choice = choose(sample)
    names, several = sample.names, len(sample.names) > 2
    by_rank = choice.pair_test == "nemenyi"
    ranks = _ranks(sample, choice) if several else None
    mean_ranks = {} if ranks is None else dict(zip(names, ranks.mean(axis=0).tolist(), strict=True))

    findings = {
        (a, b): many.nemenyi(mean_ranks[b] - mean_ranks[a], len(names), sample.rows)
        if by_rank
        else _test(sample, choice, a, b)
        for a, b in combinations(names, 2)
    }
    measure = _measure(sample, choice)
    pairs = _judge(sample, findings, measure, choice.failure)
    lead = max(
        pairs[: len(names) - 1],
        key=lambda pair: (
            _PROMISE.index(pair.verdict),
            _sign(request, measure) * pair.difference.estimate,
        ),
    )
    finding = findings[lead.a, lead.b]
    sizing = summary.sizing(sample, lead, measure, finding)
    comparison = Comparison(
        verdict=lead.verdict,
        summary=summary.describe(sample, pairs, lead, measure, sizing),
        control=lead.a,
        treatment=lead.b,
        difference=lead.difference,
        measure=measure,
        exceeds_mde=lead.exceeds_mde,
        test=choice.test,
        why=choice.why,
        statistic=lead.statistic,
        degrees_of_freedom=finding.degrees_of_freedom,
        p_value=lead.p_value,
        exact=finding.exact,
        units_to_settle=sizing.units,
        design=request.design,
        direction=request.direction,
        alpha=request.alpha,
        entries=list(sample.entries.values()),
        mean_ranks=mean_ranks or None,
        post_hoc=("nemenyi" if by_rank else f"{choice.pair_test}_holm") if several else None,
        pairs=pairs if several else None,
        groups=_groups(mean_ranks, pairs) if several else None,
        critical_difference=many.critical_difference(len(names), sample.rows, request.alpha)
        if by_rank
        else None,
        iman_davenport=None,
        warnings=summary.cautions(sample, lead, measure, choice.test),
    )
    if choice.test == "friedman" and ranks is not None:
        _add_friedman(comparison, many.friedman(ranks))
    return comparison


def _test(sample: ScoreSample, choice: Choice, a: str, b: str) -> Finding:
    request = sample.request
    test = choice.pair_test
    # On paired zeros and ones, flipping signs is McNemar's test, whose p-value is exact.
    if test == "permutation" and sample.binary and request.design == "paired":
        test = "mcnemar"
    match test:
        case "two_proportion_z":
            return rates.two_proportion_z(sample.rate(a), sample.rate(b))
        case "mcnemar":
            return rates.mcnemar(sample.only_correct(a, b), sample.only_correct(b, a), sample.rows)
        case "welch_t":
            return means.welch_t(sample.scores[a], sample.scores[b])
        case "skew_corrected_t" if request.design == "paired":
            return skewed.paired_skew_corrected_t(sample.scores[a], sample.scores[b])
        case "skew_corrected_t":
            return skewed.independent_skew_corrected_t(sample.scores[a], sample.scores[b])
        case "worst_case_z" if sample.failure:
            return means.worst_case_test(sample.scores[a], sample.scores[b], sample.failure)
        case "clustered_t" if sample.clusters:
            clusters = sample.clusters[a], sample.clusters[b]
            return means.clustered_t(sample.scores[a], sample.scores[b], clusters)
        case "wilcoxon":
            return wilcoxon(sample.scores[a], sample.scores[b])
        case "permutation" if request.design == "paired":
            return permutation.paired_permutation(sample.scores[a], sample.scores[b])
        case "permutation" if sample.binary:
            return rates.fisher_exact(sample.rate(a), sample.rate(b))
        case "permutation":
            return permutation.independent_permutation(sample.scores[a], sample.scores[b])
        case _:
            return means.paired_t(sample.scores[a], sample.scores[b], request.test_train_ratio or 0)


def _ranks(sample: ScoreSample, choice: Choice) -> Floats:
    """Entries that are judged by their means are ranked by them."""
    if choice.test in ("friedman", "wilcoxon", "corrected_resampled_t"):
        table = np.array([sample.scores[name] for name in sample.names]).T
    else:
        table = np.array([[entry.mean for entry in sample.entries.values()]])
    return many.rank_rows(sample.request.sign * table)


def _measure(sample: ScoreSample, choice: Choice) -> Measure:
    if choice.pair_test == "nemenyi":
        return "mean_rank"
    if choice.pair_test == "wilcoxon":
        return "pseudomedian"
    return "rate" if sample.binary else "mean"


def _sign(request: ComparisonRequest, measure: Measure) -> int:
    return -1 if measure == "mean_rank" else request.sign


def _judge(
    sample: ScoreSample,
    findings: dict[tuple[str, str], Finding],
    measure: Measure,
    failure: float | None,
) -> list[Pair]:
    alpha, sign = sample.request.alpha, _sign(sample.request, measure)
    p_values = [1.0 if each.p_value is None else each.p_value for each in findings.values()]
    levels = [alpha] * len(findings)
    if measure != "mean_rank":
        p_values, levels = many.holm(p_values, alpha)
    pairs = []
    for ((a, b), finding), p_value, level in zip(findings.items(), p_values, levels, strict=True):
        lower, upper = finding.interval(level)
        found, bounds = p_value < alpha, (lower, upper)
        if found and failure:
            careful = means.worst_case_test(sample.scores[a], sample.scores[b], failure)
            if not (found := (careful.p_value or 0) < level):
                bounds = careful.interval(level)
        least, most = sorted(sign * bound for bound in bounds)
        mde = summary.least_gain(sample, a, measure)
        exceeds = None if mde is None or least < mde <= most else least >= mde
        verdict: PairVerdict = "futile" if exceeds is False else "inconclusive"
        if found:
            verdict = "better" if least + most > 0 else "worse"
        difference = Difference(
            estimate=finding.estimate,
            lower=_finite(lower),
            upper=_finite(upper),
            confidence=1 - level,
        )
        pairs.append(
            Pair(
                a=a,
                b=b,
                statistic=_finite(finding.statistic),
                p_value=None if finding.p_value is None else p_value,
                difference=difference,
                exceeds_mde=exceeds,
                verdict=verdict,
            )
        )
    return pairs


def _groups(mean_ranks: dict[str, float], pairs: list[Pair]) -> list[list[str]]:
    """Two entries share a group just when they were not told apart."""
    apart = {frozenset((pair.a, pair.b)) for pair in pairs if pair.verdict in ("better", "worse")}
    names = sorted(mean_ranks, key=mean_ranks.__getitem__)
    groups: list[set[str]] = []
    for pair in map(set, combinations(names, 2)):
        if pair not in apart and not any(pair <= group for group in groups):
            for name in names:
                if not any({name, member} in apart for member in pair):
                    pair.add(name)
            groups.append(pair)
    return [[name for name in names if name in group] for group in groups]


def _add_friedman(comparison: Comparison, overall: many.Friedman) -> None:
    comparison.statistic, comparison.p_value = overall.statistic, overall.p_value
    comparison.degrees_of_freedom, comparison.exact = len(comparison.entries) - 1, False
    f = _finite(overall.iman_davenport_f)
    comparison.iman_davenport = ImanDavenport(
        f=f, p_value=None if f is None else _finite(overall.iman_davenport_p)
    )
    comparison.summary += " " + summary.describe_friedman(overall.p_value, comparison.alpha)


def _finite(number: float | None) -> float | None:
    # Adding zero turns −0.0 into 0.0.
    return number + 0.0 if number is not None and isfinite(number) else None
