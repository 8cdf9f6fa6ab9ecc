"""A verdict needs a score that is known to be good, and no column that marks it as unreal."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from peekproof.files.compare import compare
from tests.files.test_questions import BOTH, answered, long, question, wide

LOWER = {"direction": "decrease"}


def titled(header):
    """A long file for one name, and a wide one for two."""
    if "," in header:
        return wide().set_axis(["id", *header.split(",")], axis=1)
    return long().rename(columns={"score": header})


@pytest.mark.parametrize(
    "header",
    [
        "old_prompt,new_prompt",
        "prompt_v1,prompt_v2",
        "model_a,model_b",
        "baseline,candidate",
        "gpt-4o,gpt-4o-mini",
        "gpt-4o-2024-05-13,gpt-4o-2024-08-06",
        "llama-3-8b-instruct,qwen2-7b-instruct",
        "meta-llama/Llama-3.1-8B-Instruct,meta-llama/Llama-3.1-70B-Instruct",
        "DeepSeek-V2,DeepSeek-V3",
        "resnet50,resnet101",
        "whisper_small,whisper_large",
        "AdaBoost,CatBoost",
        "zero_shot,few_shot",
        "alice_correct,bob_correct",
        "Old mAP (%),New mAP (%)",
        "outcome",
        "is_correct",
        "pass@1",
        "nDCG@10",
        "rougeL",
        "chrF++",
        "yolov8n,yolov8s",
        "exactMatch",
        "judge_score",
        "prompt_level_strict_acc",
        "neg_log_loss",
    ],
)
def test_names_made_of_known_words_need_no_direction(header):
    assert compare(titled(header)).verdict == "better"


@pytest.mark.parametrize(
    "header",
    [
        "gpt4_jailbroken,claude_jailbroken",
        "jailbroken_a,jailbroken_b",
        "leaked1,leaked2",
        "DriftOld,DriftNew",
        "oldgap,newgap",
        "old_5xx,new_5xx",
        "old_404,new_404",
        "old_regression,new_regression",
        "old (m),new (m)",
        "old €,new €",
        "old_not_correct,new_not_correct",
        "crashed",
        "attack_success",
        "drift_score",
        "click_fraud",
        "p_value",
        "return_rate",
        "neg_sentiment_score",
        "mean",
    ],
)
def test_any_other_word_in_the_scores_name_needs_its_direction(header):
    assert answered(titled(header), LOWER).verdict == "worse"


def test_a_melted_frame_keeps_what_its_columns_said():
    assert answered(titled("old_leaked,new_leaked").melt("id"), LOWER).verdict == "worse"


def test_successes_among_trials_may_be_bad():
    text = b"variant,visitors,complaints\nA,1000,100\nB,500,90"
    assert answered(text, {"trials": "visitors"}, LOWER, score="complaints").verdict == "worse"


def test_money_with_no_name_may_be_a_cost():
    text = b"id,old,new\na,$1.10,$2.20\nb,$1.30,$2.50"
    assert answered(text, LOWER).direction == "decrease"
    assert compare(text.replace(b"$", b"")).direction == "increase"


@pytest.mark.parametrize("shape", [wide, long])
@pytest.mark.parametrize(
    "caption",
    [
        {"measure": "edit_rate"},
        {"unit": "milliseconds"},
        {"Units": "MB"},
        {"unit": ["kWh", "joules"] * 30},
        {"direction": "down"},
        {"direction": -1},
        {"bigger_is_better": False},
        {"lower_is_better": True},
        {"mode": "min"},
        {"name": "sycophancy"},
        {"what": "RMSE"},
    ],
    ids=str,
)
def test_a_column_that_describes_the_score_can_raise_the_direction(shape, caption):
    assert answered(shape(**caption), LOWER, cluster="@row", **BOTH).verdict == "worse"


def test_a_unit_counts_beside_a_score_of_any_name():
    assert answered(titled("result").assign(unit="ms"), LOWER).verdict == "worse"


@pytest.mark.parametrize(
    "caption",
    [
        {"measure": "F1"},
        {"unit": "%"},
        {"goal": "maximize"},
        {"higher_is_better": True},
        {"lower_is_better": False},
        {"dataset": "gsm8k"},
        {"date": "2026-03-01"},
        {"category": "time series"},
        {"language": "ms"},
        {"max_tokens": 512},
        {"error": ""},
        {"error": "-"},
        {"status": "no_error"},
    ],
    ids=str,
)
def test_other_columns_that_never_vary_raise_nothing(caption):
    assert compare(long(**caption)).verdict == "better"


def broken(name, sound, marks, stand_in=0, size=100, failed=20):
    """The models are equal, but the last runs of the new one broke."""
    scores = np.resize([1.0, 1, 1, 0], size)
    new = np.append(scores[:-failed], [stand_in] * failed)
    cells = [*np.resize(sound, 2 * size - failed), *np.resize(marks, failed)]
    frame = {"id": [*range(size)] * 2, "model": ["old"] * size + ["new"] * size}
    return pd.DataFrame(frame | {"score": [*scores, *new], name: cells})


def without_the_broken(scores, **options):
    return compare(scores, missing="drop", **question(scores).readings[0].options, **options)


@pytest.mark.parametrize(
    ("name", "sound", "marks", "stand_in"),
    [
        ("problem", "", "RateLimitError: 429", 0),
        ("Fehlermeldung", "", [f"request {n} timed out" for n in range(20)], 0),
        ("finish_reason", "stop", "content_filter", 0),
        ("finish_reason", ["stop", "stop", "tool_calls"], [f"no {n}" for n in range(20)], 0),
        ("http", 200, [429, 500, 503], -1),
        ("success", True, False, 0),
        ("valid", 1, 0, 0.5),
        ("judge_unreachable", False, True, 1),
        ("n_tokens", range(100, 280), 0, 0),
        ("response", [f"It is {n}." for n in range(180)], "", 0),
        ("status", "ok", ["timeout", "killed"], 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_rows_that_a_column_sets_apart_with_one_score_are_asked_about(name, sound, marks, stand_in):
    scores = broken(name, sound, marks, stand_in)
    result = without_the_broken(scores)
    assert (result.entries[0].n, result.difference.estimate) == (80, 0)
    counted = answered(scores, {"ignore": [name]}, loss="signed")
    assert counted.difference.estimate == approx((stand_in - 0.75) / 5)


def test_the_marks_may_begin_far_down_the_file():
    assert without_the_broken(broken("why", "", "boom", size=1000)).entries[0].n == 980


def test_a_few_marks_are_enough_in_a_column_that_is_otherwise_empty():
    assert without_the_broken(broken("warning", "", "slow", failed=3)).entries[0].n == 97
    assert compare(broken("region", "eu", "us", failed=3), cluster="@row").entries[0].n == 100


def test_runs_that_broke_for_every_model_are_asked_about_too():
    scores = long(trouble=[""] * 4 + ["boom"] + [""] * 4 + ["boom"] + [""] * 50)
    assert without_the_broken(scores).entries[0].n == 58


def test_a_wide_file_may_mark_one_models_runs():
    scores = broken("why", "", "boom").pivot(index="id", columns="model")
    scores = scores["score"].assign(new_trouble=scores["why", "new"])
    assert without_the_broken(scores).difference.estimate == 0


@pytest.mark.parametrize(("name", "sound"), [("api_error", ""), ("ended", "completed")])
def test_a_column_that_says_how_runs_ended_needs_no_pattern(name, sound):
    assert without_the_broken(broken(name, sound, "boom", failed=1)).entries[0].n == 99


def test_a_reason_for_each_wrong_answer_may_hide_one_for_a_broken_run():
    scores = broken("reason", "", "timeout")
    scores.loc[(scores.score == 0) & (scores.reason == ""), "reason"] = "wrong unit"
    assert answered(scores, {"ignore": ["reason"]}).verdict == "worse"
    some = {"where": ["reason!=timeout"], "ignore": ["reason"]}
    assert answered(scores, some, {"missing": "drop"}).difference.estimate == 0


def test_broken_runs_with_no_score_are_only_missing():
    scores = broken("error", "", "boom", stand_in=np.nan)
    assert answered(scores, {"missing": "drop"}).entries[0].n == 80


@pytest.mark.parametrize(
    "side",
    [
        {"notes": lambda f: np.where(f.index % 13 == 0, "checked", "")},
        {"notes": lambda f: np.where(f.index == 64, "checked", "")},
        {"finish_reason": lambda f: np.where(f.index % 7 == 0, "tool_calls", "stop")},
        {"passed": lambda f: f.score == 1},
        {"verdict": lambda f: np.where(f.score, "correct", "incorrect")},
        {"level": lambda f: np.where(f.id % 5 == 4, "hard", "usual")},
        {"level": lambda f: np.where((f.id % 5 < 3) & (f.id < 30), "easy", "usual")},
        {"provider": lambda f: f.model + " inc"},
    ],
    ids=lambda side: next(iter(side)),
)
def test_other_side_columns_raise_nothing(side):
    assert compare(long().assign(**side), cluster="@row").verdict == "better"
