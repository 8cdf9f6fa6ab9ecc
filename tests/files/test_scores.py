from unittest.mock import patch

import pytest
from pytest import approx  # noqa: PT013

from peekproof.errors import InvalidInputError
from peekproof.files import compare as comparing
from peekproof.files.compare import compare

PAIRED = {"old": [0.5, 0.6, 0.7], "new": [0.55, 0.7, 0.65]}


def read(text, design=None, **columns):
    with patch.object(comparing, "run", wraps=comparing.run) as run:
        result = compare(text.replace(" / ", "\n").encode(), design=design, **columns)
    return result.design, {name: scores.tolist() for name, scores in run.call_args.args[1].items()}


@pytest.mark.parametrize(
    "text",
    [
        "old,new / .5,.55 / .6,.7 / .7,.65",
        ",old,new / 0,.5,.55 / 1,.6,.7 / 2,.7,.65",
        "nr,old,new / 1,.5,.55 / 2,.6,.7 / 3,.7,.65",
        "Seed,old,new / 42,.5,.55 / 7,.6,.7 / 99,.7,.65",
        "corpus,old,new / iris,.5,.55 / 1984,.6,.7 / wine,.7,.65",
        "\ufeffResults /  / Item ID;old;new\r / 17;0,5;0,55\r /  / 4;0,6;0,7\r / 9;0,7;0,65\r",
        "old,new / 50%,55% / 60%,70% / 70%,65%",
        "id,Model,Score / x,old,.5 / y,old,.6 / z,old,.7 / z,new,.65 / x,NEW,.55 / y,new,.7",
        "dataset,model,auc / x,old,.5 / x,new,.55 / y,old,.6 / y,new,.7 / z,old,.7 / z,new,.65",
    ],
)
def test_every_layout_gives_the_same_pairs(text):
    assert read(text) == ("paired", PAIRED)


def test_unshared_items_are_independent():
    expected = ("independent", {"old": [1, 2], "new": [3]})
    assert read("model,score / old,1 / new,3 / old,2") == expected
    assert read("user,variant,revenue / 1,old,1 / 2,new,3 / 3,old,2") == expected
    assert read("old,new / 1,3 / 2,", "independent") == expected


def test_options_name_unusual_columns():
    text = "img,net,f1,ms / a,old,1,5 / b,old,2,5 / b,new,4,5 / a,new,3,5 / a,other,0,5"
    assert read(text, item="img", model="net", score="f1", entry=["old", "new"]) == (
        "paired",
        {"old": [1, 2], "new": [3, 4]},
    )
    assert read("group,size,x,y / a,9,1,2", entry=["x", "y"])[1] == {"x": [1], "y": [2]}


def test_predictions_are_marked_against_labels():
    expected = {"old": [1, 0, 1], "new": [1, 1, 0]}
    assert (
        read("text,label,old,new / hi,cat,Cat,cat / yo,dog,cat,dog / x,none,none,cat")[1]
        == expected
    )
    spellings = "y_true,old,new / 1,1.0,TRUE / 0,1.0,FALSE / 0,0.0,TRUE"
    assert read(spellings, label="y_true")[1] == expected
    assert read("label,old,new / a,a,a / A,a,A / a,a,A")[1] == expected
    long = "id,model,label,prediction / 1,old,x,x / 1,new,x,y / 2,old,y,y / 2,new,y,y"
    assert read(long)[1] == {"old": [1, 1], "new": [0, 1]}


def test_a_prediction_that_is_no_label_is_pointed_out():
    result = compare(b"label,old,new\ncat,cat.,cat\ndog,dog,dog")
    assert "'cat.'" in result.warnings[0]


def test_repeated_folds_get_the_corrected_test_with_their_own_ratio():
    rows = [f"{i % 5},0.8,{0.8 + 0.01 * (i % 3)}" for i in range(10)]
    body = "\n".join(["fold,old,new", *rows]).encode()
    result = compare(body)
    plain = compare(body, design="paired", test="paired_t")
    assert result.test == "corrected_resampled_t"
    assert result.statistic == approx(plain.statistic * (0.1 / (0.1 + 1 / 4)) ** 0.5)


def test_repeats_of_one_item_or_data_set_count_once():
    expected = ("paired", {"old": [0.5, 1], "new": [0, 0.5]})
    assert read("id,old,new / a,0,0 / a,1,0 / b,1,1 / b,1,0") == expected
    text = "dataset,fold,old,new / a,1,.25,0 / a,2,.75,0 / b,1,1,1 / b,2,1,0"
    assert read(text) == expected


def test_rows_named_as_folds_are_folds():
    assert read(",old,new / Fold 1,.2,.3 / Fold 2,.4,.3")[0] == "cross_validation"


def test_items_that_carry_their_fold_stay_paired():
    assert read("id,fold,old,new / a,1,.2,.3 / b,1,.4,.3 / c,2,.1,.3")[0] == "paired"


def test_a_loss_needs_its_direction():
    body = b"fold,model,log_loss\n1,a,.5\n2,a,.6\n1,b,.3\n2,b,.2"
    with pytest.raises(InvalidInputError, match="direction"):
        compare(body)
    assert compare(body, direction="decrease").direction == "decrease"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("old,new", "no rows"),
        ("0.5,0.6 / 0.7,0.8", "add a header"),
        ("id,old / 1,0.5", "2 to 50 models"),
        ("old,old / 1,2", "Two columns"),
        ("old,new / 1,2 / 3, / 4,5", "line 3"),
        ("old,new / 1,2 / 3,oops", "'oops' is not a finite number"),
        ("id,model,score / 1,a,1 / 1,b,1 / 2,b,0", "no pair: line 4 (item '2')"),
        ("model,score / a,1 / ,2", "is empty"),
        ("model,iris,wine / a,.9,.8 / b,.7,.6", "rows='models'"),
        ("model,metric,value / a,f1,.9 / a,auc,.8 / b,f1,.7 / b,auc,.6", "several metrics"),
        ("label,old,new / 1,0.93,0.8 / 0,0.1,0.3", "Brier"),
        ("label,old,new / cat,1,0 / dog,1,1", "scores, or predictions"),
        ("label,old,new / cat,cat, / dog,cat,dog", "missing scores"),
    ],
)
def test_refusals_name_the_cause(text, cause):
    with pytest.raises(InvalidInputError) as caught:
        read(text)
    assert cause in f"{caught.value.detail} {[list(f.values()) for f in caught.value.faults]}"


def test_an_experiments_metrics_are_not_taken_for_models():
    text = "userid,version,rounds,kept / 1,old,3,0 / 2,new,9,1 / 3,old,4,1"
    with pytest.raises(InvalidInputError, match="Which column holds their scores"):
        read(text)
    assert read(text, score="kept") == ("independent", {"old": [0, 1], "new": [1]})
    assert read("control,treatment / 1,2 / 3,5")[1] == {"control": [1, 3], "treatment": [2, 5]}
    predicted = read("label,control,treatment / cat,cat,cat / dog,cat,dog")
    assert predicted[1] == {"control": [1, 0], "treatment": [1, 1]}
