"""A table that can be read in several ways gets a question, and each answer the right result."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from peekproof import analyze
from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare
from peekproof.files.question import AmbiguousFileError

INPUTS = Path(__file__).with_name("inputs")


def question(scores, **options):
    with pytest.raises(AmbiguousFileError) as caught:
        compare(scores, **options)
    return caught.value


def answered(scores, *answers, **options):
    """Each answer must be among the readings of the question that comes before it."""
    for answer in answers:
        (reading,) = [r for r in question(scores, **options).readings if r.options == answer]
        options = reading.added_to(options)
    return compare(scores, **options)


def wide(**more):
    """New is right on 12 of 60 items where old is wrong, and never the other way round."""
    ids = np.arange(60)
    scores = {"id": ids, "old": (ids % 5 < 2) * 1, "new": (ids % 5 < 3) * 1}
    return pd.DataFrame(scores | more)


def long(**more):
    return wide(**more).melt(["id", *more], var_name="model", value_name="score")


BOTH = {"entry": ["old", "new"]}
P = approx(2 / 2**12)


@pytest.mark.parametrize(
    ("name", "answers", "options", "difference", "p_value"),
    [
        ("extra-column.csv", [BOTH], {}, 0.03, 0.00206),
        ("numbered-rows.csv", [], {}, 0.0281, 0.000488),
        ("label-and-correct.csv", [{"ignore": ["label"]}], {}, 0.03, 0.00206),
        ("split-column.csv", [{"cluster": "@row"}], {}, 0.00743, 0.000781),
        ("rank-row.csv", [], {"where": "dataset!=Avg. rank"}, None, 0.00781),
        ("totals-by-day.csv", [{"score": "conversions"}], {}, 0.0483, 2.36e-6),
        ("two-filters.csv", [{"where": ["filter=strict"]}], {}, 0.4, 0.000488),
        ("two-filters.csv", [{"where": ["filter=flexible"]}], {}, -0.2, None),
        ("clustered.csv", [{"cluster": "passage"}], {}, 0.25, 0.339),
        ("tied-averages.csv", [], {"post_hoc": "nemenyi"}, 0, 1),
        ("grades-c-i.csv", [], {}, 0.4, 0.00754),
        ("empty-column.csv", [], {}, 0.15, None),
        ("buyers-in-both.csv", [{"design": "independent"}], {"item": "buyer"}, -11.22, 0.147),
    ],
)
def test_files(name, answers, options, difference, p_value):
    result = answered(INPUTS / name, *answers, **options)
    assert difference is None or result.difference.estimate == approx(difference, rel=0.005)
    assert p_value is None or result.p_value == approx(p_value, rel=0.005)


def test_a_result_says_what_was_read():
    result = compare(INPUTS / "clustered.csv", cluster="passage", direction="decrease")
    assert result.read == (
        "Read 120 rows as 120 paired items in 12 clusters, by 'id'. Models: 'old', 'new'. "
        "Score: each model's own column; lower is better."
    )
    assert "Lower scores are better." in result.summary


@pytest.mark.parametrize(
    "more",
    [
        {"tokens": range(100, 160)},
        {"difficulty": np.linspace(0, 1, 60)},
        {"x": np.linspace(0, 1, 60)},
        {"answerable": [0, 1] * 30},
        {"is_hard": [0, 1] * 30},
        {"reviewed": ["yes", "no"] * 30},
        {"Average": [0, 1] * 30},
    ],
    ids=str,
)
def test_a_column_that_is_unlike_the_models_is_asked_about(more):
    assert answered(wide(**more), BOTH).p_value == P


@pytest.mark.parametrize(
    "title", ["{}RMSE", "{}LatencyMs", "{} ↓", "{} (lower is better)", "{} (s)", "{} [µs]"]
)
def test_an_error_is_known_however_it_is_spelt(title):
    frame = wide().rename(columns={model: title.format(model) for model in ("old", "new")})
    assert answered(frame, {"direction": "decrease"}).verdict == "worse"


def test_data_sets_that_are_scored_by_an_error_are_asked_about():
    frame = pd.DataFrame({"dataset": ["a (ppl)", "b (ppl)"], "old": [9.5, 7], "new": [9, 6.1]})
    assert answered(frame, {"direction": "decrease"}).direction == "decrease"


def test_predictions_with_no_labels_are_not_scores():
    frame = wide().rename(columns={"old": "pred_a", "new": "pred_b"})
    assert answered(frame, {"direction": "increase"}).p_value == P
    frame = long(spam=0).rename(columns={"score": "prediction"})
    frame["spam"] = (frame.id % 5 == 0) * 1
    assert answered(frame, {"label": "spam"}, score="prediction").verdict == "worse"


@pytest.mark.parametrize("choices", [np.arange(4), np.array(list("ABCD"))])
def test_a_column_of_answers_is_no_model(choices):
    marks, right = wide(), np.arange(60) % 4
    chosen = {"gpt": right + marks.old - 1, "llama": right + marks.new - 1}
    frame = pd.DataFrame({k: choices[v] for k, v in ({"answer": right} | chosen).items()})
    assert answered(frame, {"label": "answer"}).p_value == P


@pytest.mark.parametrize(
    "row",
    [("", 3, 9), ("合計", 24, 36), ("Trefferquote", 0.4, 0.6), ("x", 40, 60), ("# best", 1, 7)],
)
def test_a_last_row_that_sums_up_is_refused_under_any_name(row):
    text = wide().to_csv(index=False) + ",".join(map(str, row))
    with pytest.raises(InvalidInputError) as caught:
        compare(text.encode())
    assert "delete" in caught.value.in_full().lower()


def test_a_tally_is_read_as_its_counts():
    text = b"variant,converted,count\nA,0,900\nA,1,100\nB,1,90\nB,0,410"
    result = answered(text, {"score": "converted"}, {"trials": "count", "totals": "tally"})
    assert [(entry.n, entry.mean) for entry in result.entries] == [(1000, 0.1), (500, 0.18)]


@pytest.mark.parametrize("others", ["not_converted", "failures"])
def test_failures_are_offered_as_such_and_not_as_trials(others):
    asked = question(f"variant,converted,{others}\nA,100,900\nB,90,410".encode(), score="converted")
    assert [reading.options for reading in asked.readings] == [
        {"failures": others},
        {"ignore": [others]},
    ]


def test_totals_side_by_side_are_not_compared_as_scores():
    rows = "".join(f"\n{day},900,{90 + day % 3},100,{18 + day % 4}" for day in range(10))
    text = f"day,a_visitors,a_orders,b_visitors,b_orders{rows}".encode()
    assert "may be totals" in question(text, item="day", entry=["a_orders", "b_orders"]).detail


def test_no_reading_names_two_columns_alike():
    with pytest.raises(InvalidInputError, match="Rename one"):
        compare(b"id,Status,Score,Status,Score\na,PASS,0.9,FAIL,0.2\nb,FAIL,0.1,PASS,0.8")


@pytest.mark.parametrize(
    "models",
    [
        "gpt-4o llama_70b phi",
        "A B C",
        "prompt_c prompt_a prompt_b",
        "net1 net2 net10",
        "old new newer",
        "baseline v1 v2",
        "svm_acc rf_acc ours_acc",
        "model_red model_blue model_grey",
        "random_forest decision_tree k-NN",
        "gpt-4o-mini claude-3-5-sonnet meta-llama/Llama-3.1-70B-Instruct",
    ],
)
def test_three_models_need_no_option(models):
    frame = wide(third=(np.arange(60) % 5 < 4) * 1).set_axis(["id", *models.split()], axis=1)
    assert len(compare(frame).entries) == 3


@pytest.mark.parametrize("rows", [5, 12, 60])
@pytest.mark.parametrize("key", ["id", "dataset", "fold"])
@pytest.mark.parametrize("header", ["old new extra", "alpha beta x", "A B W", "gpt ours new_topic"])
def test_a_bland_column_on_the_models_scale_is_asked_about(header, key, rows):
    ease, noise, other = np.random.default_rng(rows).uniform(0.2, 0.7, (3, rows))
    columns = [[f"n{at}" for at in range(rows)], ease, ease + noise / 20, other]
    frame = pd.DataFrame(dict(zip([key, *header.split()], columns, strict=True)))
    assert {"entry": header.split()[:2]} in [r.options for r in question(frame).readings]


@pytest.mark.parametrize("key", ["id", "dataset"])
@pytest.mark.parametrize(
    "header",
    [
        "old new majority_share",
        "old new SOTA",
        "svm rf Coverage",
        "rocket hive purity",
        "old new tree_question",
        "old new large",
        "llama qwen in_llama_train",
        "model_a model_b model_agree",
        "model_old model_new model_truncated",
    ],
)
def test_a_fact_that_follows_the_scores_or_names_a_model_is_asked_about(header, key):
    rng, titles = np.random.default_rng(1), header.split()
    scores = rng.uniform(0.5, 0.8, (25, 1)) + rng.normal([0, 0, 0.07], 0.01, (25, 3))
    frame = pd.DataFrame(scores, [f"n{at}" for at in range(25)], titles).rename_axis(key)
    assert {"entry": titles[:2]} in [r.options for r in question(frame).readings]


@pytest.mark.parametrize("header", ["seed1 seed2 seed3", "rater_a rater_b rater_c"])
def test_a_series_of_samples_is_asked_about(header):
    frame = pd.DataFrame(np.random.default_rng(1).uniform(size=(40, 3)), columns=header.split())
    assert len(answered(frame.rename_axis("id"), {"entry": header.split()}).entries) == 3


def test_models_of_coined_names_show_themselves_over_data_sets_but_not_over_items():
    rng, models = np.random.default_rng(1), ["TimesNet", "MiniMax", "iTransformer"]
    scores = rng.uniform(0.5, 0.9, (12, 1)) + rng.normal(0, 0.02, (12, 3))
    frame = pd.DataFrame(scores, [f"n{at}" for at in range(12)], models)
    assert compare(frame.rename_axis("dataset")).test == "friedman"
    # An item's ease would rise and fall with the scores too.
    assert len(answered(frame.rename_axis("id"), {"entry": models}).entries) == 3


def test_beside_labels_a_bland_column_of_zeros_and_ones_is_asked_about():
    frame = wide(label=1 * (np.arange(60) % 5 < 3), urban=np.arange(60) % 2)[:15]
    frame = frame.rename(columns={"old": "red", "new": "blue"})
    assert answered(frame, {"entry": ["red", "blue"]}).entries[1].mean == 1
    assert len(compare(frame.drop(columns="id").map(["cat", "dog"].__getitem__)).entries) == 3


def test_a_bland_column_is_no_score_just_because_the_other_is_text():
    frame = long(urban=np.arange(60) % 2)
    frame["outcome"] = frame.pop("score").map(["bad", "good"].__getitem__)
    assert [r.options["score"] for r in question(frame).readings] == ["urban", "outcome"]


def test_models_and_samples_under_unusual_names():
    frame = pd.concat([long(sample=n) for n in range(3)]).rename(columns={"model": "net"})
    assert answered(frame, {"model": "net"}, {"repeat": ["sample"]}).p_value == P


def test_several_metrics_are_not_several_models():
    frame = wide(a=0, b=1).set_axis(["id", "old_em", "new_em", "old_acc", "new_acc"], axis=1)
    assert answered(frame, {"entry": ["old_em", "new_em"]}).p_value == P
    assert compare(frame[["id", "old_em", "new_em"]]).p_value == P
    assert question(frame.set_axis(["id", "precision", "recall", "a", "b"], axis=1).iloc[:, :3])


def test_epochs_are_neither_models_nor_items():
    frame = pd.concat([wide(epoch=epoch) for epoch in (1, 2, 3)])
    assert answered(frame, BOTH, {"repeat": ["epoch"]}).p_value == P
    assert answered(frame, BOTH, {"where": ["epoch=2"]}).p_value == P


@pytest.mark.parametrize("grades", [("C", "I"), ("PASS", "FAIL"), ("✓", "✗"), ("True", "False")])
def test_grades_are_scores_even_beside_numbers(grades):
    frame = long(tokens=range(100, 160))
    frame["score"] = np.where(frame.score, *grades)
    assert compare(frame).p_value == P
    assert answered(frame.rename(columns={"score": "mark"}), {"score": "mark"}).p_value == P


def test_unknown_grades_are_named_and_no_other_column_stands_in():
    frame = long(tokens=range(100, 160))
    frame["score"] = np.where(frame.score, "good", "poor")
    with pytest.raises(InvalidInputError) as caught:
        compare(frame)
    assert "row 1, column 'score': 'good'" in caught.value.in_full()
    assert "Which column" in question(frame.rename(columns={"score": "mark"})).detail


def test_a_spread_beside_a_score_is_set_aside():
    result = compare("dataset,old,new\na,0.81 ± 0.1,0.85±0.2\nb,0.5 +/- .1,0.6 ± 0\n".encode())
    assert result.difference.estimate == approx(0.07)
    assert "only the first number" in result.warnings[0]


@pytest.mark.parametrize("name", ["mape", "sMAPE", "Brier score", "time_s", "val_loss", "zork"])
@pytest.mark.parametrize("as_rows", [False, True])
def test_a_score_that_may_be_an_error_needs_its_direction(name, as_rows):
    frame = long().assign(score=lambda f: f.score + f.id / 7)
    frame = frame.assign(metric=name) if as_rows else frame.rename(columns={"score": name})
    assert answered(frame, {"direction": "decrease"}).verdict == "worse"


def test_a_file_name_or_a_title_can_raise_the_direction(tmp_path):
    text = wide().to_csv(index=False)
    (tmp_path / "rmse.csv").write_text(text)
    assert "'rmse.csv'" in question(tmp_path / "rmse.csv").detail
    assert "Word error" in question(f"Word error rate\n\n{text}".encode()).detail


@pytest.mark.parametrize("title", ["dataset", "id", "Task", ""])
@pytest.mark.parametrize("name", ["Avg. rank", "Avg.", "Wins", "Mean rank", "Average (all)"])
def test_a_row_that_sums_up_is_refused_by_name(title, name):
    text = f"{title},old,new\na,.1,.2\nb,.3,.5\nc,.2,.4\n{name},.2,.4\nStd. dev.,.1,.1\n"
    with pytest.raises(InvalidInputError, match="sum up") as caught:
        compare(text.encode(), rows="datasets")
    assert name in caught.value.detail


def test_a_grid_search_has_models_as_rows_and_splits_as_folds():
    result = compare(INPUTS / "grid-search.csv")
    assert (result.design, len(result.entries)) == ("cross_validation", 16)
    assert result.read.startswith("Read 48 scores as 3 paired folds")
    first = result.entries[0]
    assert (first.name, first.n, first.mean) == ("trees=10", 3, approx(0.8036))


def test_a_search_is_asked_for_its_metric_and_its_folds():
    scores = np.random.default_rng(0).random((2, 20, 2))
    frame = pd.DataFrame(
        {"params": ["{'C': 1}", "{'C': 2}"]}
        | {
            f"split{k}_test_{m}": scores[i, k]
            for i, m in enumerate(["f1", "auc"])
            for k in range(20)
        }
    )
    result = answered(frame, {"score": "auc"}, {"folds": "5"})
    alone = compare(pd.DataFrame(scores[1], columns=["a", "b"]), folds=5)
    assert result.p_value == approx(alone.p_value)


@pytest.mark.parametrize("title", ["", "Name", "model"])
def test_models_as_rows(title):
    text = f"{title},iris,wine,car,Average\nsvm,.9,.8,.7,.8\nknn,.8,.6,.4,.6\n".encode()
    result = answered(text, {"rows": "models"}, {"ignore": ["Average"]})
    assert (result.treatment, result.difference.estimate) == ("knn", approx(-0.2))


def test_a_task_column_does_not_shrink_the_items():
    frame = wide(task=["x", "y", "z"] * 20).drop(columns="id")
    frame["old"] *= 2
    assert answered(frame, {"rows": "items"}).entries[0].n == 60


def test_items_that_carry_a_fold_are_no_folds():
    frame = wide(fold=[1, 2, 3] * 20).drop(columns="id")
    frame["old"] *= 2
    assert answered(frame, {"rows": "items"}).design == "paired"


@pytest.mark.parametrize("name", ["passage", "passage_id", "article"])
@pytest.mark.parametrize("shape", [wide, long])
def test_numbered_clusters_are_asked_about(shape, name):
    result = answered(shape(**{name: np.arange(60) % 10 + 100}), {"cluster": name}, **BOTH)
    assert (result.test, result.degrees_of_freedom, result.verdict) == (
        "clustered_t",
        9,
        "inconclusive",
    )


def test_stores_that_each_have_one_variant_are_clusters_and_countries_are_not():
    users = np.arange(200)
    frame = pd.DataFrame({"user": users, "variant": ["A", "B"] * 100, "revenue": users % 20})
    assert compare(frame.assign(country=["DE", "DE", "FR", "FR"] * 50)).test == "welch_t"
    stores = frame.assign(store=[f"s{n % 20}" for n in users])
    assert answered(stores, {"cluster": "store"}).degrees_of_freedom == 9


def test_items_under_an_unusual_name_are_not_taken_for_independent():
    frame = long().assign(text=lambda f: "Q" + f.id.astype(str)).drop(columns="id")
    assert answered(frame, {"item": "text"}).p_value == P
    assert answered(frame.assign(row_id=range(120)), {"item": "text"}).p_value == P


def test_a_run_for_each_model_does_not_break_the_pairs():
    assert compare(long().assign(run_id=lambda f: f.model + "-1")).p_value == P


def test_three_buyers_in_both_groups():
    asked = question(INPUTS / "buyers-in-both.csv", item="buyer")
    assert asked.detail.startswith("3 of 40 values of 'buyer' are in both groups")


@pytest.mark.parametrize("shape", [wide, long])
def test_a_missing_score_is_named_and_then_dropped_or_zero(shape):
    frame = shape().astype({"old" if shape is wide else "score": float})
    frame.loc[5, "old" if shape is wide else "score"] = np.nan
    assert "row 6 (item '5')" in question(frame).detail
    dropped, zero = (answered(frame, {"missing": way}) for way in ("drop", "zero"))
    assert (dropped.entries[1].n, dropped.difference.estimate) == (59, approx(12 / 59))
    assert (zero.entries[1].n, zero.difference.estimate) == (60, approx(13 / 60))
    assert "left out" in dropped.warnings[0]


def test_totals_under_other_names_running_totals_and_totals_of_money():
    days = pd.read_csv(INPUTS / "totals-by-day.csv")
    expected = compare(days, score="conversions").p_value
    renamed = days.rename(columns={"visitors": "reach"})
    assert answered(renamed, {"trials": "reach"}, score="conversions").p_value == expected
    running = days.assign(**days.groupby("variant")[["visitors", "conversions"]].cumsum())
    assert answered(running, {"totals": "running"}, score="conversions").p_value == expected
    money = days.assign(revenue=days.conversions * 19.99).drop(columns="conversions")
    assert "may be a total" in question(money, score="revenue").detail


@pytest.mark.parametrize("models", [["A", "B"], ["tiny", "huge"]])
@pytest.mark.parametrize("checked", [np.arange(60) // 5 % 4 > 0, np.ones(60)])
def test_a_column_that_is_unrelated_to_the_models_is_asked_about(models, checked):
    frame = wide(checked=checked.astype(int)).set_axis(["id", *models, "checked"], axis=1)
    assert answered(frame, {"entry": models}).p_value == P


@pytest.mark.parametrize(("old", "new"), [("{}", "{}.0"), ("q{}", "Q{}"), ("{}", "{:03}")])
def test_ids_that_differ_only_in_form_do_not_pass_for_separate_items(old, new):
    frame = long()
    frame["id"] = [*map(old.format, range(60)), *map(new.format, range(60))]
    assert "differ only in form" in question(frame).detail
    assert answered(frame, {"design": "independent"}).design == "independent"


def test_the_control_may_be_named_in_any_letter_case():
    assert compare(wide().rename(columns=str.title), control="new").control == "New"


@pytest.mark.parametrize("means", ["0.443,0.557", "0.442857,0.557143"])
def test_a_last_row_of_rounded_means_is_refused(means):
    text = "old,new\n.1,.2\n.3,.5\n.2,.4\n.9,.8\n.5,.6\n.4,.6\n.7,.8\n"
    assert compare(f"{text}.44,.57".encode()).entries[0].n == 8
    with pytest.raises(InvalidInputError) as caught:
        compare(f"{text}{means}".encode())
    assert "the means of the others" in caught.value.in_full()


def test_a_file_with_an_unknown_separator_shows_its_header():
    with pytest.raises(InvalidInputError, match="The header has 'id old new'"):
        compare(b"id old new\na .1 .2\nb .3 .5")


@pytest.mark.parametrize("name", ["$feature_flag", "test"])
def test_a_column_of_feature_flags_may_name_several_experiments(name):
    events = pd.DataFrame({"unit": [1, 2], "variant": "A", "x": 1, name: ["a", "b"]})
    metric = {"key": "x", "type": "binary", "window": "none"}
    with pytest.raises(InvalidInputError, match="several experiments"):
        analyze({"variants": ["A", "B"], "metrics": [metric], "sample_size": 100}, events)


def pair(header, scale=1):
    """The second column is higher by 0.05 of the scale."""
    first, noise = np.random.default_rng(1).uniform(0.3, 0.7, (2, 40))
    scores = np.array([first, first + 0.05 + (noise - noise.mean()) / 10]).T * scale
    return pd.DataFrame(scores, columns=header.split()).rename_axis("id")


@pytest.mark.parametrize(
    ("header", "scale"),
    [
        ("train test", 1),
        ("accuracy val_accuracy", 1),
        ("human judge", 1),
        ("seed1 seed2", 1),
        ("pass@1 pass@10", 1),
        ("top1 top5", 100),
        ("fluency coherence", 5),
        ("grammar style", 1),
        ("CIDEr SPICE", 1),
        ("gpt4_fluency gpt4_coherence", 1),
        ("clarity_score depth_score", 1),
        ("acc acc_norm", 1),
        ("macro_f1 micro_f1", 1),
    ],
)
def test_two_columns_are_not_always_two_models(header, scale):
    result = answered(pair(header, scale), {"entry": header.split()})
    assert result.difference.estimate == approx(0.05 * scale)


@pytest.mark.parametrize(
    ("header", "scale", "options"),
    [
        ("alice bob", 1, {}),
        ("legacy shadow", 1, {}),
        ("unity infinity", 1, {"control": "Unity"}),
        ("alice_f1 bob_f1", 100, {}),
        ("postgres mysql", 100, {"direction": "decrease"}),
        ("baseline rag", 100, {}),
        ("TabNet zephyr", 100, {}),
        ("vicuna-13b zephyr-7b", 100, {}),
        ("with_rag no_rag", 100, {}),
        ("val_acc_a val_acc_b", 100, {}),
    ],
)
def test_two_models_may_have_any_names(header, scale, options):
    assert compare(pair(header, scale), **options).difference.estimate == approx(0.05 * scale)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_learning_curve_is_no_sample(is_long):
    frame = pair("old new").rename_axis("epoch").reset_index()
    frame = frame.melt("epoch", var_name="model", value_name="score") if is_long else frame
    assert "points on one curve" in question(frame).detail
    assert answered(frame, {"item": "epoch"}).entries[0].n == 40


def test_a_melted_frame_needs_no_option_if_its_variables_are_models():
    assert compare(wide().melt("id")).p_value == P
    assert question(pair("height width").reset_index().melt("id"))


def test_labels_under_any_name_are_offered():
    frame = wide(survived=1 * (np.arange(60) % 5 < 3))
    assert answered(frame, {"label": "survived"}).entries[1].mean == 1


def test_folds_as_scikit_learn_mlflow_and_tidymodels_save_them(tmp_path):
    scores = pair("lr rf")[:10].reset_index(drop=True)
    expected = approx(compare(scores, folds=10).p_value)
    for model in scores:
        own = {"fit_time": scores.lr * 9, "score_time": scores.lr / 9, "test_score": scores[model]}
        pd.DataFrame(own).to_csv(tmp_path / f"{model}.csv")
    files = sorted(tmp_path.iterdir())
    assert answered(files, {"score": "test_score"}, {"folds": "10"}).p_value == expected
    runs = scores.reset_index().melt("index").set_axis(["fold", "model", "auc"], axis=1)
    logged = runs.set_axis(["params.fold", "params.model", "metrics.auc"], axis=1)
    assert compare(logged.assign(run_id=range(20), experiment_id=1)).p_value == expected
    tidy = runs.rename(columns={"model": "wflow_id"}).assign(estimator="binary")
    assert answered(tidy, {"model": "wflow_id"}, score="auc").p_value == expected


def test_sums_above_or_spreads_below_are_no_items():
    scores = pair("old new").round(3).reset_index(drop=True)
    above, below = [scores.agg(["sum"]), scores], [scores, scores.agg(["mean", "std"])]
    for parts, row in [(above, "row 1:"), (below, "row 41:")]:
        with pytest.raises(InvalidInputError) as caught:
            compare(pd.concat(parts, ignore_index=True))
        assert f"{row} The row holds the sums or the means" in caught.value.in_full()
    with pytest.raises(InvalidInputError, match="'mean', 'std'"):
        compare(scores.describe())


def test_a_first_row_of_scores_names_no_models():
    with pytest.raises(InvalidInputError, match="add a header"):
        compare(pair("old new").rename("q{}".format).to_csv(header=False).encode())
    assert compare(pair("0.5 0.6")).control == "0.5"
    assert (
        compare(pair("2023 2024").rename_axis("text").rename("q{}".format), rows="items").control
        == "2023"
    )


def test_a_sheets_name_can_raise_the_direction(tmp_path):
    wide().to_excel(tmp_path / "results.xlsx", sheet_name="RMSE")
    assert answered(tmp_path / "results.xlsx", {"direction": "decrease"}).verdict == "worse"


@pytest.mark.parametrize(
    ("title", "cells", "rate"),
    [
        ("accuracy", (70, 80), "percent"),
        ("score", (70, 80), "percent"),
        ("Correct (%)", (70, 80), "percent"),
        ("conversion_rate", ("70%", "80%"), "share"),
        ("mean_accuracy", (0.7, 0.8), "share"),
    ],
)
def test_a_rate_is_no_count_of_successes(title, cells, rate):
    text = "model,n,{}\nold,1000,{}\nnew,500,{}".format(title, *cells).encode()
    result = answered(text, {"trials": "n", "rate": rate}, score=title)
    assert [(entry.n, entry.mean) for entry in result.entries] == [(1000, 0.7), (500, 0.8)]


@pytest.mark.parametrize("title", ["conversions", "n_correct", "Sign-ups", "total_orders"])
def test_a_count_is_known_by_its_name(title):
    text = f"model,n,{title}\nold,1000,70\nnew,500,80".encode()
    assert [entry.mean for entry in compare(text, score=title).entries] == [0.07, 0.16]


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize("header", ["n,mean,std", "users,avg_order_value,sd", "users,arpu,se"])
def test_one_average_for_each_model_is_refused(header, is_named):
    text = f"variant,{header}\nA,500,10,3\nB,500,12,3".encode()
    with pytest.raises(InvalidInputError, match="the scores behind it"):
        compare(text, score=header.split(",")[1] if is_named else None)


def test_beside_an_average_only_what_can_be_tested_is_offered():
    asked = question(b"variant,users,orders,avg_order_value\nA,500,10,30\nB,500,12,31")
    assert [reading.options for reading in asked.readings] == [{"score": "orders"}]


@pytest.mark.parametrize("control", [None, "A"])
@pytest.mark.parametrize(
    "rows", [("converted", "not converted"), ("yes", "no"), (1, 0), ("conversions", "visitors")]
)
def test_a_table_of_outcomes_is_told_how_to_be_written(rows, control):
    with pytest.raises(InvalidInputError, match=r"table of counts.*variant,visitors,conversions"):
        compare("outcome,A,B\n{},100,150\n{},900,850".format(*rows).encode(), control=control)


@pytest.mark.parametrize("header", ["converted,not_converted", "1,0", "True,False", "won,lost"])
def test_a_cross_table_with_a_row_for_each_variant(header):
    text, (score, rest) = f"variant,{header}\nA,100,900\nB,300,200".encode(), header.split(",")
    result = answered(text, {"score": score}, {"failures": rest}, direction="increase")
    assert [(entry.n, entry.mean) for entry in result.entries] == [(1000, 0.1), (500, 0.6)]


def test_a_tally_of_pairs_is_not_four_items():
    text = b"old,new,count\n1,1,800\n1,0,20\n0,1,50\n0,0,130"
    assert "a row for each item" in question(text, **BOTH).detail


@pytest.mark.parametrize("unset", ["(not set)", "NULL"])
def test_rows_with_no_variant_are_no_third_one(unset):
    text = f"variant,users,conversions\n{unset},90,0\nA,1000,100\nB,500,90".encode()
    result = answered(text, {"where": [f"variant!={unset}"]}, score="conversions")
    assert [(entry.name, entry.mean) for entry in result.entries] == [("A", 0.1), ("B", 0.18)]
