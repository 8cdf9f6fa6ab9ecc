import asyncio
import json
import weakref
from threading import BoundedSemaphore, Event

import numpy as np
import pytest

from peekproof.api import comparisons
from peekproof.api.score_lists import read_scores, split_scores
from peekproof.errors import InvalidInputError, UnavailableError

TESTS = {
    "counts": "two_proportion_z",
    "only_correct": "mcnemar",
    "scores": "mcnemar",
    "clusters": "clustered_t",
    "folds": "corrected_resampled_t",
    "several": "friedman",
}


@pytest.fixture
def post(api):
    return lambda body, **options: api.post("/v1/comparisons", json=body, **options)


@pytest.mark.parametrize("name", comparisons.EXAMPLES)
def test_every_documented_example_works(post, name):
    reply = post(comparisons.EXAMPLES[name]["value"])
    assert (reply.status_code, reply.json()["test"]) == (200, TESTS[name])


def test_true_and_false_are_scores(post):
    scores = {"old": [False] * 8, "new": [True] * 8}
    reply = post({"design": "paired", "control": "old", "scores": scores}).json()
    assert (reply["verdict"], reply["p_value"]) == ("better", pytest.approx(2 / 256))


@pytest.mark.parametrize(
    ("field", "test"),
    [({"range": [0, 10]}, "worst_case_z"), ({"clusters": [1, 1, 2, 2, 3, 3]}, "clustered_t")],
)
def test_other_lists_of_numbers_arrive_whole(post, field, test):
    scores = {"old": [1, 2, 3, 4, 5, 6], "new": [2, 2, 5, 4, 9, 7]}
    reply = post({"design": "paired", "control": "old", "scores": scores} | field)
    assert reply.json()["test"] == test


def test_megabytes_of_scores_fit(post):
    scores = {"old": [0, 1] * 300_000, "new": [1, 0] * 300_000}
    assert post({"design": "paired", "control": "old", "scores": scores}).json()["p_value"] > 0.99


def test_a_missing_score_is_located(post):
    reply = post({"design": "paired", "control": "a", "scores": {"a": [1, None], "b": [1, 2]}})
    assert (reply.status_code, reply.json()["errors"][0]["location"]) == (422, "scores.a.1")


def test_a_key_is_needed(post):
    assert post({}, headers={"Authorization": ""}).status_code == 401


def test_a_full_queue_refuses_while_the_loop_runs_on_and_then_recovers(monkeypatch):
    monkeypatch.setattr(comparisons, "_places", BoundedSemaphore(1))
    release = Event()

    async def scenario():
        slow = asyncio.create_task(comparisons.run_bounded(lambda: release.wait(10)))
        await asyncio.sleep(0)
        with pytest.raises(UnavailableError):
            await comparisons.run_bounded(lambda: "refused")
        release.set()
        return await slow, await comparisons.run_bounded(lambda: "served")

    assert asyncio.run(scenario()) == (True, "served")


@pytest.mark.parametrize("small", [True, False])
def test_what_a_comparison_leaves_in_cycles_is_freed_before_the_next(small):
    def work():
        cycle = [scores := np.zeros(3)]
        cycle.append(cycle)
        return weakref.ref(scores)

    assert asyncio.run(comparisons.run_bounded(work, small=small))() is None


@pytest.mark.parametrize("indent", [None, 1])
def test_scores_read_as_arrays_are_those_that_json_gives(indent):
    rng = np.random.default_rng(3)
    sizes = {'[1] "a" \\': 30_000, "one": 1, "none": 0}
    given = {name: rng.normal(size=size).tolist() for name, size in sizes.items()}
    given["mixed"] = [True, False, None, float("nan"), 7]
    body = {"control": "[2]", "scores": given | {"quoted": ["1"]}}
    document, texts = split_scores(json.dumps(body, indent=indent).encode())
    arrays = {name: read_scores(name, text) for name, text in texts.items()}
    assert document == body | {"scores": {name: [] for name in given} | {"quoted": ["1"]}}
    np.testing.assert_equal(arrays, {name: np.array(given[name], float) for name in given})


@pytest.mark.parametrize("text", [b"1,", b",", b"1,,2", b"1 2", b"one", b"9" * 400])
def test_a_malformed_list_of_scores_is_refused(text):
    with pytest.raises(InvalidInputError, match="scores of 'a'"):
        read_scores("a", text)
