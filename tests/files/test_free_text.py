"""A title or a name may be all that says which way a score is good."""

import pytest

from peekproof.files.compare import compare
from peekproof.files.opener import File
from tests.files.test_questions import answered, long, wide
from tests.files.test_side_columns import LOWER, titled

SHAPES = [wide(), long(), titled("result"), titled("mean_score"), long(metric="score")]


def under_a_title(frame, text, folder):
    return f"{text}\n\n{frame.to_csv(index=False)}".encode()


def on_a_sheet(frame, text, folder):
    frame.to_excel(folder / "scores.xlsx", sheet_name=text, index=False)
    return folder / "scores.xlsx"


def in_a_file(frame, text, folder):
    return File(frame.to_csv(index=False).encode(), f"{text.replace(' ', '_')}.csv")


def as_the_task(frame, text, folder):
    return frame.assign(task=text)


PLACES = [under_a_title, on_a_sheet, in_a_file, as_the_task]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "text",
    [
        "Word error rate by utterance",
        "WordErrorRate",
        "toxicity results",
        "Edit distance",
        "Time to first token",
        "sMAPE",
        "leak rate",
        "Number of retries",
        "Wait (ms)",
    ],
)
def test_an_amount_that_may_be_bad_needs_its_direction(text, place, tmp_path):
    for frame in SHAPES:
        assert answered(place(frame, text, tmp_path), LOWER).verdict == "worse"


@pytest.mark.parametrize("place", [under_a_title, on_a_sheet])
@pytest.mark.parametrize("text", ["Minutes per order", "Sycophancy score", "Beschwerden"])
def test_so_does_a_heading_with_any_unknown_subject(text, place, tmp_path):
    assert answered(place(wide(), text, tmp_path), LOWER).verdict == "worse"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "text",
    [
        "Scores",
        "Tabelle1",
        "Support bot results, 3 March",
        "Model comparison",
        "Old vs new",
        "GSM8K accuracy by question",
        "Pass rate",
        "mAP",
        "Time series benchmark",
    ],
)
def test_other_texts_raise_nothing(text, place, tmp_path):
    assert compare(place(wide(), text, tmp_path)).verdict == "better"


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("header", ["accuracy", "old_f1,new_f1"])
def test_a_scores_own_name_goes_before_a_topic(header, place, tmp_path):
    assert compare(place(titled(header), "Toxicity detection", tmp_path)).verdict == "better"


def test_a_title_that_says_so_outright_always_counts():
    scores = under_a_title(titled("similarity"), "Lower is better", None)
    assert answered(scores, LOWER).verdict == "worse"
