"""What a comparison is asked."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peekproof.design.fields import Name, Number, Strict
from peekproof.design.metric import Direction, Effect
from peekproof.errors import TooLargeError

MAX_ENTRIES = 50
MAX_SCORES = 10_000_000
MAX_COUNT = 1_000_000_000

ComparisonDesign = Literal["paired", "cross_validation", "independent"]
TestName = Literal[
    "two_proportion_z",
    "mcnemar",
    "welch_t",
    "paired_t",
    "skew_corrected_t",
    "worst_case_z",
    "clustered_t",
    "corrected_resampled_t",
    "wilcoxon",
    "permutation",
    "friedman",
]
PostHoc = Literal["wilcoxon_holm", "nemenyi"]

# Lax, so that `true` is 1. A missing score gets through to an error that says what to do.
Score = Annotated[float, Field(strict=False)] | None
_Count = Annotated[int, Field(ge=0, le=MAX_COUNT)]
_Size = Annotated[int, Field(ge=1, le=MAX_COUNT)]


def check_score_count(count: int) -> None:
    if count > MAX_SCORES:
        raise TooLargeError(f"A comparison takes at most {MAX_SCORES:,} scores in all.")


class Counts(Strict):
    successes: _Count
    n: _Size

    @model_validator(mode="after")
    def _is_a_rate(self) -> Self:
        if self.successes > self.n:
            raise ValueError("`successes` cannot exceed `n`")
        return self


class ComparisonRequest(Strict):
    """Finished results of 2 to 50 entries, as one of `scores`, `counts` and `only_correct`."""

    design: ComparisonDesign
    """`paired`: every entry was scored on the same items or data sets, in the same order.
    `cross_validation`: on the same folds of one data set. `independent`: each on its own items."""
    control: Name
    """The entry to beat."""
    scores: dict[Name, Annotated[list[Score], Field(fail_fast=True)]] | None = None
    """Each entry's scores. Right and wrong are 1 and 0, or `true` and `false`."""
    counts: dict[Name, Counts] | None = None
    """For `independent`: each entry's successes."""
    only_correct: dict[Name, _Count] | None = None
    """For two `paired` entries: the number of items that only this entry got right."""
    n: _Size | None = None
    """With `only_correct`: the number of all items."""
    test_train_ratio: Annotated[float, Field(gt=0, le=1000)] | None = None
    """For `cross_validation`: a fold's test size over its training size; 1/9 for ten folds."""
    rows: Literal["items", "datasets"] = "items"
    """What `paired` rows are. Items are judged by their mean. Data sets, whose scores share no
    scale, are judged by rank when there are three or more entries."""
    clusters: Annotated[list[int | str], Field(fail_fast=True)] | None = None
    """For `paired` rows that come in groups, such as questions on one passage: each row's group."""
    range: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    """`[low, high]`: what a `paired` score could be at worst and at best. The test then allows for
    a failure that is too rare to have been seen."""
    test: Literal["auto", TestName] = "auto"
    """`auto` chooses by the design and the scores' type, size and shape, never by p-value."""
    post_hoc: PostHoc = "wilcoxon_holm"
    """How pairs are tested after Friedman's test."""
    alpha: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.05
    """The chance of a false finding, over all pairs together. Tests are two-sided."""
    direction: Direction = "increase"
    """Which way is good: `decrease` for errors, losses and latency."""
    mde: Effect | None = None
    """The least gain that matters."""

    @property
    def names(self) -> list[str]:
        """The entries, control first."""
        return sorted(self._given, key=lambda name: name != self.control)

    @property
    def sign(self) -> int:
        """Multiplying a difference by it makes a gain positive."""
        return 1 if self.direction == "increase" else -1

    @property
    def _given(self) -> Mapping[str, object]:
        return self.scores or self.counts or self.only_correct or {}

    @model_validator(mode="after")
    def _has_entries(self) -> Self:
        if [self.scores, self.counts, self.only_correct].count(None) != 2:
            raise ValueError("give exactly one of `scores`, `counts` and `only_correct`")
        if not 2 <= len(self._given) <= MAX_ENTRIES:
            raise ValueError(f"compare 2 to {MAX_ENTRIES} entries, not {len(self._given)}")
        if self.control not in self._given:
            raise ValueError(f"the control {self.control!r} is not among {list(self._given)}")
        return self

    @model_validator(mode="after")
    def _fits_its_design(self) -> Self:
        if self.counts and self.design != "independent":
            raise ValueError(
                "`counts` fit only the independent design: for the same items, give `scores`, "
                "or `only_correct` and `n`"
            )
        if (self.design == "cross_validation") != (self.test_train_ratio is not None):
            raise ValueError(
                "the cross_validation design, and no other, needs `test_train_ratio`: a fold's "
                "test size over its training size, which is 1/(k − 1) for k folds"
            )
        if (self.range or self.clusters) and not (self.design == "paired" and self.scores):
            raise ValueError("`range` and `clusters` fit only `scores` in the paired design")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` is [low, high], with low below high")
        if (self.only_correct is None) != (self.n is None):
            raise ValueError("`only_correct` and `n`, the number of all items, go together")
        if self.only_correct and self.n:
            if self.design != "paired" or len(self.only_correct) != 2:
                raise ValueError("`only_correct` fits only two entries in the paired design")
            if sum(self.only_correct.values()) > self.n:
                raise ValueError("the `only_correct` counts add up to more than `n`")
            if self.mde and self.mde.relative:
                raise ValueError("`only_correct` gives no control mean: use an absolute `mde`")
        return self
