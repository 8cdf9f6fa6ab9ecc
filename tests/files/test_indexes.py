"""A column that may be a frame's index must not leave rows paired by their place."""

import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from peekproof.files.compare import compare
from tests.files.test_questions import P, answered, long, wide


def shuffled(name, **more):
    return long(**more).sample(frac=1, random_state=0).rename(columns={"id": name})


@pytest.mark.parametrize("more", [{}, {"experiment_id": 1}], ids=str)
@pytest.mark.parametrize("name", ["idx", "index", "Index"])
def test_an_index_that_the_models_share_names_the_items(name, more):
    frame = shuffled(name, **more)
    files = [part.drop(columns="model") for _, part in frame.groupby("model")]
    for result in (compare(frame), compare(files), compare(frame.sort_values(["model", name]))):
        assert (result.design, result.p_value) == ("paired", P)
        assert repr(name) in result.read


@pytest.mark.parametrize(
    ("name", "more"), [("#", {}), ("row", {}), ("idx", {"task": ["x", "y"] * 30})], ids=str
)
def test_where_that_is_not_plain_it_is_asked(name, more):
    assert answered(shuffled(name, **more), {"item": name}).p_value == P


def test_shuffled_frames_that_were_saved_with_their_index():
    files = [
        wide()[model].rename("score").sample(frac=1, random_state=seed).to_csv().encode()
        for seed, model in enumerate(["old", "new"])
    ]
    assert answered(files, {"item": "Unnamed: 0"}).p_value == P


def test_a_first_column_that_counts_only_the_first_models_rows():
    frame = pd.concat([wide()] * 10, ignore_index=True).drop(columns="id").rename_axis("nr")
    frame = frame.reset_index().melt("nr", var_name="model", value_name="score")
    assert answered(frame, {"item": "nr"}).p_value == approx(2 / 2**120)


def test_samples_of_an_item_in_a_wide_file_count_once():
    frame = pd.concat([wide()] * 3).rename(columns={"id": "idx"})
    assert answered(frame, {"item": "idx"}).p_value == P


def test_an_index_that_starts_again_far_down():
    once = pd.concat([wide()] * 10, ignore_index=True).drop(columns="id").rename_axis("idx")
    assert compare(once.reset_index()).p_value == approx(2 / 2**120)
    thrice = pd.concat([once] * 3).reset_index()
    assert answered(thrice, {"item": "idx"}).entries[0].n == 600
    by_task = thrice.assign(task=pd.Series(range(1800)) // 600)
    assert compare(by_task, cluster="@row").entries[0].n == 1800


def test_an_index_that_says_nothing_is_passed_over():
    scores = long().assign(score=lambda frame: frame.score + frame.id / 99)
    by_dataset = scores.rename(columns={"id": "dataset"})
    for index in (range(120), scores.id, by_dataset.model == "new"):
        frame = by_dataset.assign(index=pd.Series(index) * 1)
        assert "60 paired data sets" in compare(frame).read
    groups = scores.drop(columns="id").sample(frac=1, random_state=0)
    assert compare(groups.reset_index()).design == "independent"
    assert (
        compare(scores.set_index("id").rename_axis(None).to_csv().encode()).design == "independent"
    )
