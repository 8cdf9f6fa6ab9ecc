"""Tables that look like a pair of models' scores, and are something else."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare
from tests.files.test_questions import BOTH, P, answered, long, question, wide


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


@pytest.mark.parametrize("pair", ["control,treatment", "treatment,placebo"])
def test_a_pair_of_arms_with_a_column_each_goes_through(pair):
    assert compare(wide().set_axis(["user_id", *pair.split(",")], axis=1)).p_value == P


def test_two_columns_of_unknown_names_are_a_pair_only_if_the_rows_are_no_people():
    frame = arms("treat", [0, 1], "booked")
    assert {"model": "treat"} in [reading.options for reading in question(frame).readings]
    assert compare(wide().set_axis(["id", "alice", "bob"], axis=1)).p_value == P


def test_plain_models_are_not_offered_as_a_column_of_names():
    readings = question(wide(n_tokens=range(100, 160))).readings
    assert not any("model" in reading.options for reading in readings)


STARS = pd.DataFrame(
    {"rating": range(1, 6), "old": [10, 20, 40, 20, 10], "new": [40, 50, 60, 30, 20]}
)
TALLY = {"score": "rating", "totals": "tally"}


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 1, 3, 0, 4]], ids=str)
@pytest.mark.parametrize("options", [{}, BOTH], ids=str)
def test_a_cross_table_of_ratings_is_a_tally(order, options):
    result = answered(STARS.iloc[order], TALLY, **options, control="old", test="welch_t")
    given = [STARS.rating.repeat(STARS[name]) for name in ("old", "new")]
    assert result.difference.estimate == approx(-0.3)
    assert result.p_value == approx(stats.ttest_ind(*given, equal_var=False).pvalue)


def test_a_long_tally_of_ratings():
    frame = STARS.melt("rating", var_name="variant", value_name="count")
    answer = {"trials": "count", "totals": "tally"}
    assert answered(frame, {"score": "rating"}, answer).difference.estimate == approx(-0.3)
    with pytest.raises(InvalidInputError, match="pairs no items"):
        compare(frame, score="rating", design="paired", **answer)
    with pytest.raises(InvalidInputError, match="10,000,000"):
        compare(frame.assign(count=10**12), score="rating", **answer)


@pytest.mark.parametrize(
    ("name", "steps"), [("k", [1, 2, 5, 10, 20]), ("threshold", np.linspace(0, 1, 300))]
)
@pytest.mark.parametrize("options", [{}, BOTH], ids=str)
def test_a_curve_is_not_taken_for_items(name, steps, options):
    rise = np.linspace(0.2, 0.8, len(steps))
    frame = pd.DataFrame({name: steps, "old": rise, "new": rise**0.9})
    assert "on one curve" in question(frame, **options).detail
    assert answered(frame, {"item": name}, **options).design == "paired"
    if name == "threshold":
        assert "on one curve" in question(frame.melt(name, var_name="model")).detail


def test_a_first_column_that_numbers_many_rows_is_named():
    result = compare(wide().rename(columns={"id": "problem"}))
    assert (result.p_value, result.warnings[0]) == (P, "Not read: 'problem'.")


@pytest.mark.parametrize("step", ["clicks", "add_to_cart"])
def test_a_funnel_has_no_plain_denominator(step):
    text = f"variant,impressions,{step},conversions\nA,50000,5000,500\nB,90000,5000,600\n".encode()
    result = answered(text, {"trials": step}, score="conversions")
    assert result.difference.estimate == approx(0.02)
    assert "Not read: 'impressions'." in result.warnings


def test_revenue_is_no_step_of_a_funnel():
    text = b"variant,visitors,revenue,conversions\nA,5000,4000,500\nB,5000,4500,600\n"
    assert compare(text, score="conversions").difference.estimate == approx(0.02)


@pytest.mark.parametrize("name", ["All", "Zusammen"])
def test_the_margin_of_a_cross_table_is_no_variant(name):
    text = f"group,False,True\nA,4500,500\nB,4400,600\n{name},8900,1100\n".encode()
    options = {"score": "True", "failures": "False", "direction": "increase"}
    assert answered(text, {"entry": ["A", "B"]}, **options).p_value == approx(0.00139, rel=0.01)
    margined = STARS.assign(**{name: STARS.old + STARS.new})
    assert answered(margined, BOTH, **TALLY).difference.estimate == approx(-0.3)


def test_a_control_with_half_of_the_traffic_is_no_margin():
    text = b"variant,visitors,conversions\nA,2000,200\nB,1000,110\nC,1000,120\n"
    assert len(compare(text, score="conversions").entries) == 3


@pytest.mark.parametrize("word", ["error", "residual"])
@pytest.mark.parametrize("options", [{}, {"direction": "decrease"}], ids=str)
def test_errors_of_both_signs_are_scored_by_their_size(word, options):
    old, new = np.tile([-9.0, 3], 20), np.tile([-1.0, 2, 1, -2], 10)
    frame = pd.DataFrame({"id": range(40), f"old_{word}": old, f"new_{word}": new})
    for table in (frame, frame.melt("id", var_name="model", value_name=word)):
        result = answered(table, {"loss": "absolute"}, **options)
        assert (result.verdict, result.difference.estimate) == ("better", approx(-4.5))
        assert answered(table, {"loss": "squared"}, **options).difference.estimate == approx(-42.5)
    signed = answered(frame, {"loss": "signed"}, direction="decrease")
    assert signed.difference.estimate == approx(3)
    assert compare(frame.abs(), direction="decrease").verdict == "better"


def test_predictions_without_labels_are_not_taken_for_errors():
    with pytest.raises(InvalidInputError, match="needs a `label`"):
        compare(wide(error=""), loss="absolute")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_pivot_with_a_stacked_header(suffix, tmp_path):
    path = tmp_path / f"pivot.{suffix}"

    def saved(**values):
        pivot = long().rename(columns={"score": "x"}).assign(**values).drop(columns="x")
        pivot = pivot.pivot_table(index="id", columns="model")
        (pivot.to_csv if suffix == "csv" else pivot.to_excel)(path)
        return path

    result = compare(saved(score=long().score), control="old")
    assert (result.verdict, result.p_value, "by 'id'" in result.read) == ("better", P, True)
    assert "direction" in question(saved(mae=long().score)).detail
    both = saved(acc=long().score, cost=2.5)
    assert answered(both, {"entry": ["new_acc", "old_acc"]}).p_value == P


def test_yes_and_no_may_head_a_cross_table():
    text = b",yes,no\nA,500,4500\nB,600,4400\n"
    answer = {"model": "Unnamed: 0", "score": "yes", "failures": "no"}
    assert answered(text, answer, direction="increase").difference.estimate == approx(0.02)


def test_a_models_scores_may_happen_to_count_the_rows():
    assert len(compare(b"old,new,v2\n1,2,3\n2,2,4\n3,5,3\n4,7,9\n").entries) == 3


def test_a_percentage_beside_a_share_is_named():
    assert "scales" in question(wide(old=np.linspace(50, 70, 60), new=0.65)).detail


def test_a_rare_negative_mark_may_be_a_run_that_broke():
    frame = pd.concat([wide(), pd.DataFrame({"id": [60, 61], "old": -1, "new": 1})])
    assert answered(frame, {"where": ["old!=-1"]}).p_value == P
    assert answered(frame, {"loss": "signed"}).difference.estimate == approx(16 / 62)
    assert compare(wide(old=np.arange(60) % 3 - 1)).verdict == "better"


def test_the_probabilities_of_the_classes_are_one_models():
    p = np.linspace(0.1, 0.9, 60)
    frame = pd.DataFrame({"label": wide().old, "prob_0": 1 - p, "prob_1": p})
    assert "one model's" in question(frame, loss="squared").detail


def test_rows_of_different_metrics_are_named_as_such():
    text = b",old,new\naccuracy,.81,.84\nprecision,.7,.75\nrecall,.66,.7\n"
    with pytest.raises(InvalidInputError, match="different metrics"):
        compare(text, rows="datasets")
