import json
import os
import pty
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from peekproof.cli.main import cli
from peekproof.errors import InvalidInputError
from tests.files.test_questions import INPUTS

ROWS = "1,1\n" * 60 + "1,0\n" * 5 + "0,1\n" * 15 + "0,0\n" * 20
ANSWERED = [
    (
        "target,old,new\n" + "".join(f"{n}.5,{n + 3 + n % 2}.5,{n + 1}.5\n" for n in range(20)),
        {"loss": "absolute"},
        "new is better than old: -2.5",
    ),
    (
        "model,n,accuracy\nold,1000,70\nnew,500,80",
        {"score": "accuracy", "trials": "n", "rate": "percent"},
        "new is better than old: +10 points",
    ),
    (
        "model,correct,wrong\nold,700,300\nnew,400,100",
        {"score": "correct", "failures": "wrong"},
        "new is better than old: +10 points",
    ),
]


def run(text, *options):
    result = CliRunner().invoke(cli, ["compare", "-", *options], input=text, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_json_is_the_apis_reply():
    reply = json.loads(run("old,new\n" + ROWS, "--json", "--control", "new", "--mde", "0.01"))
    assert (reply["test"], reply["verdict"], reply["treatment"]) == ("mcnemar", "worse", "old")
    assert (round(reply["p_value"], 6), reply["exceeds_mde"]) == (0.041389, False)


def test_a_file_gives_a_table_in_which_names_stay_text(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text("[/red]x,:smile:,[bold]y\n" + "0.1,0.2,0.3\n" * 8)
    entries = [f"--entry={name}" for name in ("[/red]x", ":smile:", "[bold]y")]
    output = CliRunner().invoke(cli, ["compare", str(path), *entries]).output
    assert "[bold]y is better than [/red]x" in output
    assert ":smile: vs [/red]x" in output
    assert "Mean rank" in output


def test_folds_imply_the_corrected_test():
    output = run("old,new\n0.8,0.81\n0.7,0.75\n0.9,0.89\n", "--folds", "3")
    assert "corrected_resampled_t" in output


def test_a_question_lists_the_options_that_answer_it():
    with pytest.raises(InvalidInputError) as caught:
        run("id,old,new one,n tokens\n1,0,1,96\n2,1,1,120\n")
    assert caught.value.faults[0]["location"] == "--entry old --entry 'new one'"


def test_on_a_terminal_it_asks():
    ours, theirs = pty.openpty()
    os.write(ours, b"9\n2\n")
    start = "from peekproof.cli.main import main; main()"
    command = [sys.executable, "-c", start, "compare", INPUTS / "two-filters.csv"]
    done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, timeout=60)
    asked = os.read(ours, 10_000).decode()
    for end in (ours, theirs):
        os.close(end)
    assert "2. only 'strict' (--where filter=strict)" in asked
    assert done.stdout.startswith(b"Read 60 rows as 30 paired items")
    assert b"+40 points" in done.stdout


@pytest.mark.parametrize(("text", "answer", "said"), ANSWERED)
def test_options_say_what_the_scores_are(text, answer, said):
    assert said in run(text, *(f"--{name}={value}" for name, value in answer.items()))
