"""A request's data, checked and in the forms that the tests read."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from peekproof.comparison.reply import ModelEntry
from peekproof.comparison.request import ComparisonRequest, check_score_count
from peekproof.design.fields import MAX_MAGNITUDE
from peekproof.errors import Fault, InvalidInputError
from peekproof.stats.arrays import Floats, Ints
from peekproof.stats.classical.rates import Rate
from peekproof.stats.classical.rounding import NOISE, mean
from peekproof.stats.worst_case import DEEP, high_score


class ScoreSample:
    def __init__(
        self,
        request: ComparisonRequest,
        arrays: Mapping[str, Floats] | None,
        clusters: Mapping[str, Ints] | None,
    ) -> None:
        self.request = request
        self.names = request.names
        given = arrays or request.scores or {}
        check_score_count(sum(map(len, given.values())))
        self.scores = {name: np.asarray(scores, dtype=float) for name, scores in given.items()}
        for name, scores in self.scores.items():
            _check_scores(name, scores, request.range)
        if request.design != "independent" and len(set(map(len, given.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(scores):,}" for name, scores in given.items())
            raise _refusal(
                "scores",
                f"The lengths differ: {lengths}. This design needs every entry's score on every "
                "row. If each entry had its own items, use the independent design.",
            )
        self.binary = all(((x == 0) | (x == 1)).all() for x in self.scores.values())
        if self.binary and request.mde and (request.mde.absolute or 0) >= 1:
            raise _refusal("mde", "A rate cannot move by that `mde`: write 2 points as 0.02.")
        self.clusters = clusters
        if request.clusters is not None:
            if len(request.clusters) != self.rows:
                raise _refusal("clusters", f"Give one cluster for each of {self.rows:,} rows.")
            codes: dict[str, int] = {}
            numbers = [codes.setdefault(str(name), len(codes)) for name in request.clusters]
            self.clusters = dict.fromkeys(self.names, np.array(numbers))

    @cached_property
    def reach(self) -> float | None:
        """How far apart two scores can be: by `range`, or because all lie between 0 and 1."""
        if self.request.range:
            return self.request.range[1] - self.request.range[0]
        return 1 if all(x.min() >= 0 and x.max() <= 1 for x in self.scores.values()) else None

    @cached_property
    def failure(self) -> float | None:
        """What an outright failure on one item would cost, if the scores suggest a size."""
        if self.reach or self.request.sign < 0:
            return self.reach
        signed = self.is_deep and all(mean(x) <= x.std() for x in self.scores.values())
        return None if signed else self._high_score

    @cached_property
    def is_deep(self) -> bool:
        """Whether scores go well below 0."""
        depth = max(np.linalg.norm(x[x < 0]) for x in self.scores.values())
        return bool(depth > DEEP * self._high_score)

    def gaps(self, a: str, b: str) -> Floats:
        """Paired differences, of which those that are rounding alone are zero."""
        gaps: Floats = self.scores[b] - self.scores[a]
        gaps[np.abs(gaps) <= NOISE * np.abs(self.scores[a])] = 0
        return gaps

    @cached_property
    def entries(self) -> dict[str, ModelEntry]:
        return {name: self._entry(name) for name in self.names}

    @property
    def rows(self) -> int:
        """The size of the smallest entry."""
        return min(entry.n for entry in self.entries.values())

    def rate(self, name: str) -> Rate:
        if counts := self.request.counts:
            return Rate(counts[name].successes, counts[name].n)
        return Rate(int(self.scores[name].sum()), len(self.scores[name]))

    def only_correct(self, name: str, other: str) -> int:
        if self.request.only_correct:
            return self.request.only_correct[name]
        return int(np.count_nonzero(self.scores[name] > self.scores[other]))

    @cached_property
    def _high_score(self) -> float:
        return max(high_score(mean(x), float(x.std())) for x in self.scores.values())

    def _entry(self, name: str) -> ModelEntry:
        if self.request.n:
            return ModelEntry(name=name, n=self.request.n, mean=None)
        if self.binary:
            rate = self.rate(name)
            return ModelEntry(name=name, n=rate.n, mean=rate.mean)
        return ModelEntry(name=name, n=len(self.scores[name]), mean=mean(self.scores[name]))


def _check_scores(name: str, scores: Floats, bounds: list[float] | None) -> None:
    if not len(scores):
        raise _refusal(f"scores.{name}", f"{name} has no scores.")
    if len(missing := np.flatnonzero(np.isnan(scores))):
        raise _refusal(
            f"scores.{name}.{missing[0]}",
            f"{name} has missing scores ({len(missing):,} of {len(scores):,}). Fill them in or "
            "remove those rows; dropping rows on which an entry failed flatters it.",
        )
    if len(huge := np.flatnonzero(np.abs(scores) > MAX_MAGNITUDE)):
        raise _refusal(
            f"scores.{name}.{huge[0]}", f"{name} has a score beyond ±{MAX_MAGNITUDE:g}: rescale it."
        )
    if bounds and len(outside := np.flatnonzero((scores < bounds[0]) | (scores > bounds[1]))):
        raise _refusal(
            f"scores.{name}.{outside[0]}", f"{name} scores {scores[outside[0]]:g}, outside `range`."
        )


def _refusal(location: str, detail: str) -> InvalidInputError:
    fault = Fault(location=location, detail=detail)
    return InvalidInputError("The scores cannot be compared.", [fault])
