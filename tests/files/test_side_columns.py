"""A column beside the scores may say which way is good, or that a score is not real."""

import pytest
from pytest import approx  # noqa: PT013

from peekproof.files.compare import compare
from tests.files.test_questions import BOTH, answered, long, wide

LOWER = {"direction": "decrease"}


@pytest.mark.parametrize("shape", [wide, long])
@pytest.mark.parametrize(
    "caption",
    [
        {"measure": "RMSE"},
        {"unit": "ms"},
        {"units": "us/op"},
        {"higher_is_better": False},
        {"goal": "minimize"},
    ],
)
def test_a_column_that_never_varies_can_raise_the_direction(shape, caption):
    assert answered(shape(**caption), LOWER, **BOTH).verdict == "worse"


@pytest.mark.parametrize(
    "caption",
    [
        {"measure": "F1"},
        {"max_tokens": 512},
        {"higher_is_better": True},
        {"error": ""},
        {"error": "-"},
        {"lower_is_better": False},
    ],
)
def test_other_such_columns_raise_nothing(caption):
    assert compare(long(**caption)).verdict == "better"


@pytest.mark.parametrize("name", ["crashed", "timed_out", "jailbroken", "attack_success"])
def test_zeros_and_ones_under_an_unusual_name_need_their_direction(name):
    assert answered(long().rename(columns={"score": name}), LOWER).verdict == "worse"


@pytest.mark.parametrize(
    ("name", "sound", "broken"),
    [
        ("error", "", "RateLimitError: 429"),
        ("status", "ok", "timeout"),
        ("is_error", "0", "1"),
        ("status", "done", "failed"),
        ("error", "-", "429"),
    ],
)
def test_a_run_that_broke_is_no_score_until_it_is_said_to_be(name, sound, broken):
    scores = long(**{name: sound})
    scores.loc[(scores["model"] == "old") & (scores["id"] % 5 == 2), name] = broken
    without = answered(scores, {"where": [f"{name}={sound}"]}, {"missing": "drop"})
    assert (without.entries[0].n, without.difference.estimate) == (48, 0)
    assert answered(scores, {"ignore": [name]}).difference.estimate == approx(0.2)


def test_leaving_out_broken_runs_keeps_only_those_that_are_known_to_be_sound():
    scores = long(status=["ok", "timeout", "killed"] * 20)
    assert answered(scores, {"where": ["status=ok"]}).entries[0].n == 20
