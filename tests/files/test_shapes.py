"""Tables that look like a pair of models' scores, and are something else."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare
from tests.files.test_questions import BOTH, P, answered, question, wide


@pytest.mark.parametrize("grades", [("FAIL", "PASS"), ("incorrect", "correct"), ("wrong", "right")])
def test_a_grade_in_the_first_row_says_nothing_of_the_direction(grades):
    frame = wide()[::-1].set_index("id").map(grades.__getitem__).reset_index()
    result = compare(frame)
    assert (result.verdict, result.p_value) == ("better", P)


def arms(name, levels, outcome="converted"):
    """40% of one arm converted, and 60% of the other."""
    scores = pd.concat([wide().old, wide().new], ignore_index=True)
    return pd.DataFrame({"user_id": range(120), outcome: scores, name: np.repeat(levels, 60)})


@pytest.mark.parametrize(
    ("name", "levels", "outcome"),
    [
        ("treatment", [0, 1], "converted"),
        ("treatment", [0, 1], "booked"),
        ("exposed", [0, 1], "opened"),
        ("new_checkout", [False, True], "bought"),
        ("checkpoint", [1000, 2000], "correct"),
        ("temperature", [0.2, 0.7], "score"),
    ],
)
def test_numbers_may_name_the_models(name, levels, outcome):
    frame = arms(name, levels, outcome)
    assert question(frame).readings[0].options == {"model": name}
    assert [r.options for r in question(frame, score=outcome).readings] == [{"model": name}]
    result = compare(frame, model=name, direction="increase")
    assert (result.design, result.difference.estimate) == ("independent", approx(0.2))


@pytest.mark.parametrize("pair", ["control,treatment", "treatment,placebo", "alice,bob"])
def test_a_pair_of_arms_with_a_column_each_goes_through(pair):
    assert compare(wide().set_axis(["user_id", *pair.split(",")], axis=1)).p_value == P


def test_plain_models_are_not_offered_as_a_column_of_names():
    readings = question(wide(n_tokens=range(100, 160))).readings
    assert not any("model" in reading.options for reading in readings)
