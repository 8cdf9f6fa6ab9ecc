"""Beside labels, a column is read as classes only if it plainly holds them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare
from tests.files.test_questions import answered, question

ROWS = np.arange(600)
OLD, NEW = ROWS // 6 % 10 < 6, ROWS // 6 % 10 < 9
SCORES = {"ignore": ["label"]}


def labelled(classes, **columns):
    return pd.DataFrame({"id": ROWS, "label": np.resize(classes, 600)} | columns)


def offered(scores, **options):
    return [reading.options for reading in question(scores, **options).readings]


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    ("classes", "marks"),
    [
        ([0, 0, 0, 0, 1, 2], (1, 0)),
        ([1, 2], (1, 0)),
        ([-1, 1], (1, 0)),
        ([0, 0, 1], (1, 0)),
        ([0], (1, 0)),
        ([0, 0, 1], (True, False)),
        ([0] * 550 + [2] * 50, (1, 0)),
        (list("ABC"), ("C", "I")),
        ([1, 2, 3, 4, 5, 3], (4, 3)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_scores_beside_labels_are_not_taken_for_classes(classes, marks, is_long):
    frame = labelled(classes, old=np.where(OLD, *marks), new=np.where(NEW, *marks))
    frame = frame.melt(["id", "label"], var_name="model") if is_long else frame
    assert answered(frame, SCORES).difference.estimate == approx(0.3)


def test_marks_are_no_classes_though_one_class_is_easier():
    frame = labelled([0, 1], old=(OLD | (ROWS % 2 == 1)) * 1, new=(NEW | (ROWS % 2 == 1)) * 1)
    assert answered(frame, SCORES).difference.estimate == approx(0.15)


@pytest.mark.parametrize("count", [2, 3, 100])
@pytest.mark.parametrize("in_order", [False, True])
def test_classes_need_no_option(count, in_order):
    truth = ROWS % count
    old, new = (np.where(right, truth, (truth + 1) % count) for right in (OLD, NEW))
    frame = labelled(truth, bert=old, roberta=new, xlnet=truth)
    result = compare(frame.sort_values("label") if in_order else frame)
    assert [entry.mean for entry in result.entries] == approx([0.6, 0.9, 1])


def test_classes_that_miss_one_of_the_labels_are_counted_once_asked():
    frame = labelled([0, 1, 2], old=ROWS * 0, new=np.minimum(ROWS % 3, 1))
    assert answered(frame, {"label": "label"}).difference.estimate == approx(1 / 3)


@pytest.mark.parametrize(("loss", "gain"), [("absolute", 4), ("squared", 24)])
@pytest.mark.parametrize("fraction", [0, 0.25])
@pytest.mark.parametrize("is_long", [False, True])
def test_estimates_are_scored_by_their_error(loss, gain, fraction, is_long):
    truth, signs = ROWS + fraction, np.resize([1, 1, -1], 600)
    frame = labelled(truth, old=truth + 5 * signs, new=truth - signs)
    frame = frame.melt(["id", "label"], var_name="model", value_name="pred") if is_long else frame
    result = answered(frame, {"loss": loss})
    assert (result.verdict, result.difference.estimate) == ("better", approx(-gain))
    assert f"the {loss} error of" in result.read


def test_probabilities_get_the_brier_score_and_are_not_offered_as_classes():
    frame = labelled([0, 1], old=np.resize([0.4, 0.6], 600), new=np.resize([0.1, 0.9], 600))
    assert offered(frame) == [{"loss": "squared"}, SCORES]
    result = answered(frame, {"loss": "squared"}, label="label")
    assert [entry.mean for entry in result.entries] == approx([0.16, 0.01])
    assert offered(frame.assign(label=["cat", "dog"] * 300)) == [SCORES]


def test_a_loss_needs_labels_and_still_asks_which_columns_are_models():
    frame = labelled(ROWS / 7, old=ROWS / 6, new=ROWS / 8, n_tokens=ROWS % 90)
    assert {"entry": ["old", "new"]} in offered(frame, loss="absolute")
    with pytest.raises(InvalidInputError, match="needs a `label`"):
        compare(frame.drop(columns="label"), loss="absolute")


def test_one_models_marks_beside_anothers_classes_are_refused():
    frame = labelled(["pos", "neg"], old=OLD * 1, new=np.where(NEW, "pos", "neg"))
    with pytest.raises(InvalidInputError, match="Only 'new' holds the classes") as caught:
        compare(frame)
    assert not caught.value.faults


def test_a_fraction_among_whole_answers_may_be_just_a_wrong_one():
    frame = labelled(ROWS % 50, old=np.where(OLD, ROWS % 50, 2.5), new=ROWS % 50)
    assert answered(frame, {"loss": "match"}).difference.estimate == approx(0.4)


def test_classes_that_are_named_as_predictions_may_be_no_better_than_chance():
    frame = labelled([0, 1], old=ROWS // 2 % 2, new=ROWS // 4 % 2)
    frame = frame.melt(["id", "label"], var_name="model", value_name="prediction")
    assert [entry.mean for entry in compare(frame).entries] == [0.5, 0.5]


@pytest.mark.parametrize("fraction", [0, 0.25])
def test_a_target_of_any_name_is_offered_and_a_near_miss_is_asked_about(fraction):
    price = ROWS * 7 % 600 + 100 + fraction
    frame = pd.DataFrame({"id": ROWS, "price": price, "old": price + 2 + OLD * 5, "new": price + 1})
    result = answered(frame, {"label": "price"}, {"loss": "absolute"})
    assert result.difference.estimate == approx(-4)


def test_an_outcome_of_any_name_is_offered_beside_probabilities():
    frame = labelled([0, 1], old=np.resize([0.4, 0.6], 600), new=np.resize([0.1, 0.9], 600))
    frame = frame.rename(columns={"label": "churned"})
    result = answered(frame, {"label": "churned"}, {"loss": "squared"})
    assert result.difference.estimate == approx(-0.15)
