"""False findings of the comparison tests when no entry is better, at alpha 0.05.

Run with `python -m benchmarks.comparisons [RUNS]`. With `early` in place of RUNS, it shows what a
paired experiment with five samples a question saves over scoring every question.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import peekproof
from peekproof.comparison.compare import compare
from peekproof.comparison.request import ComparisonRequest

random = np.random.default_rng(2027)


def normal(*sizes: int) -> list[Any]:
    return [random.normal(size=n) for n in sizes]


def binary(rate: float, *sizes: int) -> list[Any]:
    return [random.random(n) < rate for n in sizes]


def skewed(*sizes: int) -> list[Any]:
    return [random.lognormal(0, 1.5, n) for n in sizes]


def lopsided(rows: int) -> list[Any]:
    """Equal means, but one entry is usually a little lower and now and then far higher."""
    return [np.full(rows, np.exp(0.5)), random.lognormal(0, 1, rows)]


def stretched(*sizes: int) -> list[Any]:
    first, second = (random.lognormal(0, 1, n) - np.exp(0.5) for n in sizes)
    return [first, 3 * second]


def ratings(*sizes: int) -> list[Any]:
    return [random.integers(1, 6, n) for n in sizes]


def failing(
    rows: int, rate: float, others: int = 0, noise: float = 0, source: Any = random
) -> list[Any]:
    """Equal means, but the second entry gains a little on most items and scores 0 on a few."""
    old = source.uniform(0.3, 0.7, rows)
    new = old + 0.5 * rate / (1 - rate) + source.normal(0, noise, rows)
    alike = [old + source.normal(0, 0.02, rows) for _ in range(others)]
    return [old, np.where(source.random(rows) < rate, 0, new), *alike]


def clustered() -> list[Any]:
    gaps = random.normal(size=15)[PASSAGES] + random.normal(size=len(PASSAGES))
    return [np.zeros_like(gaps), gaps]


def folds() -> list[Any]:
    """Ten-fold accuracies of two nearest-mean classifiers, each on one equally useful feature."""
    labels = np.arange(200) % 2
    fold = np.arange(200) // 20
    scores = []
    for feature in random.normal(labels, size=(2, 200)):
        cuts = np.array([feature[fold != k].mean() for k in range(10)])
        scores.append(((feature > cuts[fold]) == labels).reshape(10, 20).mean(axis=1))
    return scores


PASSAGES = np.repeat(np.arange(15), np.arange(1, 46, 3))
APART = {"design": "independent"}
SCENARIOS: list[tuple[str, Callable[[], Sequence[Any]], dict[str, Any]]] = [
    ("paired 0/1, 500 rows", lambda: binary(0.87, 500, 500), {}),
    ("paired normal, 5 rows", lambda: normal(5, 5), {}),
    ("paired normal, 12 rows", lambda: normal(12, 12), {}),
    ("paired skewed, 25 rows", lambda: skewed(25, 25), {}),
    ("paired skewed, 100 rows", lambda: skewed(100, 100), {}),
    ("paired ratings, 40 rows", lambda: ratings(40, 40), {"test": "wilcoxon"}),
    ("paired normal, 400 rows", lambda: normal(400, 400), {"test": "wilcoxon"}),
    ("4 entries, 14 data sets", lambda: normal(*[14] * 4), {"rows": "datasets"}),
    ("4 entries, 14 data sets, Nemenyi", lambda: normal(*[14] * 4), {"post_hoc": "nemenyi"}),
    ("10 folds", folds, {"design": "cross_validation", "test_train_ratio": 1 / 9}),
    ("0/1, 1,000 each", lambda: binary(0.87, 1000, 1000), APART),
    ("1% rate, 900 and 30", lambda: binary(0.01, 900, 30), APART),
    ("normal, 8 and 40, spreads 4 to 1", lambda: [4 * normal(8)[0], *normal(40)], APART),
    ("skewed, 100 each", lambda: skewed(100, 100), APART),
    ("skewed, 10 and 90", lambda: skewed(10, 90), APART),
    ("4 entries, 20 each", lambda: normal(*[20] * 4), APART),
    ("skewed, 200 and 30, spreads 1 to 3", lambda: stretched(200, 30), APART),
    ("skewed, 100 each, spreads 1 to 3", lambda: stretched(100, 100), APART),
    ("paired, lopsided differences, 10 rows", lambda: lopsided(10), {}),
    ("paired, lopsided differences, 20 rows", lambda: lopsided(20), {}),
    ("paired, lopsided differences, 100 rows", lambda: lopsided(100), {}),
    ("paired, lopsided differences, 1,000 rows", lambda: lopsided(1000), {}),
    ("4 entries, 100 items", lambda: normal(*[100] * 4), {}),
    ("2% failures, 100 items", lambda: failing(100, 0.02), {}),
    ("4% failures, 300 items, 3 entries", lambda: failing(300, 0.04, others=1), {}),
    ("2% failures, 100 items, noisy gains", lambda: failing(100, 0.02, noise=0.02), {}),
    ("the same, with `range`", lambda: failing(100, 0.02, noise=0.02), {"range": [0, 1]}),
    ("2% failures out of 100, 100 items", lambda: [100 * x for x in failing(100, 0.02)], {}),
    ("the same, noisy gains", lambda: [100 * x for x in failing(100, 0.02, noise=0.02)], {}),
    ("15 clusters of 1 to 43 items", clustered, {"clusters": PASSAGES.tolist()}),
]


def main(runs: int) -> None:
    print("| Scores | Tests | False findings | Intervals at odds with p |\n|---|---|---|---|")
    for title, draw, settings in SCENARIOS:
        tests, findings, disagreements = set(), 0, 0
        for _ in range(runs):
            scores = {str(i): each.tolist() for i, each in enumerate(draw())}
            request = {"design": "paired", "control": "0", "scores": scores} | settings
            result = compare(ComparisonRequest.model_validate(request))
            tests.add(result.test)
            pairs: Sequence[Any] = result.pairs or [result]
            findings += any(pair.verdict in ("better", "worse") for pair in pairs)
            for pair in pairs:
                excludes_zero = (pair.difference.lower or 0) > 0 or (pair.difference.upper or 0) < 0
                disagreements += excludes_zero != (pair.p_value is not None and pair.p_value < 0.05)
        print(
            f"| {title} | {', '.join(sorted(tests))} | {findings / runs:.3f} | {disagreements} |",
            flush=True,
        )


def stop_early(gain: float, questions: int = 1000, runs: int = 200) -> None:
    metrics = [{"key": "correct", "type": "mean", "window": "none"}]
    plan = {"variants": ["old", "new"], "design": "paired", "metrics": metrics}
    asked, verdicts = 0, 0
    for _ in range(runs):
        test = peekproof.Experiment(plan | {"sample_size": questions})
        for start in range(0, questions, 50):
            ease = random.uniform(0.05, 0.85, (50, 1, 1)) + np.array([[0], [gain]])
            test.send(
                {"unit": start + n, "variant": plan["variants"][m], "values": {"correct": bool(x)}}
                for (n, m, _), x in np.ndenumerate(random.random((50, 2, 5)) < ease)
            )
            asked += 50
            if test.status.verdict != "continue":
                break
        verdicts += test.status.verdict in ("better", "worse")
    print(f"Gain {gain}: {asked / runs:.0f} questions; a winner in {verdicts} of {runs} runs")


if __name__ == "__main__":
    if sys.argv[1:] == ["early"]:
        for gain in (0.1, 0.05, 0):
            stop_early(gain)
    else:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
