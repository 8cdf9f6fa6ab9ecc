import numpy as np
import pandas as pd
import pytest

import peekproof
from peekproof.files import spool

SAMPLES = 5


def plan(kind="mean"):
    metrics = [{"key": "correct", "type": kind, "window": "none"}]
    return {"variants": ["old", "new"], "design": "paired", "metrics": metrics, "sample_size": 400}


def question(unit, scores):
    return [
        {"unit": unit, "variant": model, "values": {"correct": score}}
        for model, own in zip(("old", "new"), scores, strict=True)
        for score in own
    ]


def draws(questions, seed=1):
    random = np.random.default_rng(seed)
    ease = random.uniform(0.1, 0.8, (questions, 1, 1)) + np.array([[0], [0.1]])
    return (random.random((questions, 2, SAMPLES)) < ease) * 1.0


def test_samples_give_the_status_of_their_means_and_may_be_sent_again():
    sampled, averaged = peekproof.Experiment(plan()), peekproof.Experiment(plan())
    for unit, scores in enumerate(draws(300)):
        sampled.send(question(unit, scores))
        averaged.send(question(unit, scores.mean(axis=1, keepdims=True)))
    assert sampled.status.verdict == "better"
    assert sampled.status.results[0].difference == averaged.status.results[0].difference
    assert sampled.status.results[0].decision.units == averaged.status.results[0].decision.units
    again = sampled.send(question(0, draws(300)[0][:, ::-1]))
    assert (again.duplicates, again.conflicts) == (2 * SAMPLES, 0)


def test_samples_sent_a_call_each_give_a_verdict_on_the_first_and_advice_that_can_be_followed():
    apart, first = peekproof.Experiment(plan()), peekproof.Experiment(plan())
    for unit, scores in enumerate(draws(100)):
        first.send(question(unit, scores[:, :1]))
        for sample in range(2):
            apart.send(question(unit, scores[:, sample : sample + 1]))
    assert apart.status.verdict == first.status.verdict != "invalid"
    assert apart.status.results[0].difference == first.status.results[0].difference
    [check] = [check for check in apart.status.health if check.state != "pass"]
    assert (check.check, check.state) == ("value_conflicts", "warn")
    assert "samples in one request" in check.detail


def test_an_invalid_sample_is_rejected_alone():
    test = peekproof.Experiment(plan())
    with pytest.warns(UserWarning, match="finite"):
        receipt = test.send(question(1, [[0, 1, float("nan")], [1]]))
    assert (receipt.rejected, test.status.results[0].control.mean) == (1, 0.5)


def test_a_binary_metric_s_samples_are_averaged_too():
    rate, mean = peekproof.Experiment(plan("binary")), peekproof.Experiment(plan())
    for test in (rate, mean):
        for unit, scores in enumerate(draws(300)):
            test.send(question(unit, scores))
    found, expected = (test.status.results[0].difference for test in (rate, mean))
    assert rate.status.verdict == "better"
    assert (found.lower, found.upper) == pytest.approx((expected.lower, expected.upper))


def test_shares_of_samples_hold_alpha():
    random, false = np.random.default_rng(5), 0
    for _ in range(60):
        test, ease = peekproof.Experiment(plan("binary")), random.uniform(0.6, 1, (400, 1, 1))
        shares = (random.random((400, 2, SAMPLES)) < ease).mean(axis=2, keepdims=True)
        test.send(event for unit, own in enumerate(shares) for event in question(unit, own))
        false += test.status.verdict in ("better", "worse")
    assert false <= 7


def test_a_binary_sample_that_is_no_share_is_rejected_alone():
    test = peekproof.Experiment(plan("binary"))
    with pytest.warns(UserWarning, match="binary"):
        receipt = test.send(question(1, [[0, 1, 7], [1]]))
    assert (receipt.rejected, test.status.results[0].control.mean) == (1, 0.5)


def test_a_file_is_averaged_however_far_apart_its_samples_lie(monkeypatch):
    monkeypatch.setattr(spool, "_BATCH", 37)
    scores = draws(100)
    rows = [
        (unit, model, scores[unit, at, sample])
        for sample in range(SAMPLES)
        for at, model in enumerate(["old", "new"])
        for unit in range(100)
    ]
    result = peekproof.analyze(plan(), pd.DataFrame(rows, columns=["unit", "variant", "correct"]))
    treatment = result.results[0].treatment
    assert (treatment.n, treatment.mean) == (100, pytest.approx(scores[:, 1].mean()))
    assert result.counts["conflicts"] == 0
