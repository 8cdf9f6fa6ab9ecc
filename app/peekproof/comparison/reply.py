"""What a comparison answers."""

from typing import Literal

from peekproof.comparison.request import ComparisonDesign, TestName
from peekproof.design.fields import Reply
from peekproof.design.metric import Direction

PairVerdict = Literal["better", "worse", "futile", "inconclusive"]
Measure = Literal["rate", "mean", "pseudomedian", "mean_rank"]


class ModelEntry(Reply):
    name: str
    n: int
    mean: float | None


class Difference(Reply):
    """An estimate and its interval, which excludes zero just when the p-value is under alpha."""

    estimate: float
    lower: float | None
    """Null where the data set no bound."""
    upper: float | None
    confidence: float
    """1 − alpha; higher for a pair that Holm's correction judged at a stricter level."""


class Pair(Reply):
    """`b` against `a`. The control is always `a`."""

    a: str
    b: str
    statistic: float | None
    p_value: float | None
    """Corrected for the number of pairs: compare it with alpha."""
    difference: Difference
    """`b` minus `a`."""
    exceeds_mde: bool | None
    verdict: PairVerdict


class ImanDavenport(Reply):
    """The F form of Friedman's statistic; null when every row ranks the entries alike."""

    f: float | None
    p_value: float | None


class Comparison(Reply):
    read: str | None = None
    """For a file: its rows, items, models and score, and which way is good."""
    verdict: PairVerdict
    """`better` if some entry beats the control; `worse` if all lose to it; `futile` if a gain as
    large as `mde` is ruled out for all; else `inconclusive`, which never means "no difference"."""
    summary: str
    control: str
    treatment: str
    """The entry that `verdict` and `difference` describe: of several, the most promising."""
    difference: Difference
    """Treatment minus control."""
    measure: Measure
    """What the differences are differences in."""
    exceeds_mde: bool | None
    """True or false once the interval lies on one side of `mde`."""
    test: TestName
    why: str
    statistic: float | None
    degrees_of_freedom: float | None
    p_value: float | None
    """Of the treatment against the control; for `friedman`, of any entry differing from any
    other. Null when the test cannot be computed: the summary says why."""
    exact: bool
    """Whether the p-value counts every arrangement, with no approximation or sampling."""
    units_to_settle: int | None
    """If inconclusive: about how many scores of each entry a new comparison would need."""
    design: ComparisonDesign
    direction: Direction
    alpha: float
    entries: list[ModelEntry]
    mean_ranks: dict[str, float] | None
    """For three or more entries; 1 is best. Entries that are judged by their means are ranked
    by them."""
    post_hoc: str | None
    """For three or more entries: `nemenyi`, or the pairs' test followed by `_holm`."""
    pairs: list[Pair] | None
    """For three or more entries: every pair."""
    groups: list[list[str]] | None
    """For three or more entries: groups, each in rank order, such that two entries share one just
    when they were not told apart. They are the bars of a critical-difference diagram."""
    critical_difference: float | None
    """For `nemenyi`: the least gap in mean rank that counts."""
    iman_davenport: ImanDavenport | None
    warnings: list[str]
    validity: str = (
        "Valid for one look only. Adding data and comparing again inflates false findings: "
        "to watch results as they arrive, register an experiment."
    )
