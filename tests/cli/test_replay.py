import json

import pytest
from typer.testing import CliRunner

from peekproof.cli.main import cli


@pytest.fixture
def run(tmp_path):
    metrics = [{"key": "paid", "type": "binary", "window": "none"}]
    plan = {"sample_size": 600, "variants": ["old", "[/new]"], "metrics": metrics}
    (tmp_path / "plan.json").write_text(json.dumps(plan), encoding="utf-8-sig")
    rows = [
        f"{1_772_323_200 + 3600 * n},{plan['variants'][n % 2]},{n % (4 if n % 2 else 10) < 2}"
        for n in range(600)
    ]
    (tmp_path / "events.csv").write_text("\n".join(["ts,arm,paid", *rows]))

    def run(*options):
        files = [str(tmp_path / "plan.json"), str(tmp_path / "events.csv")]
        columns = ["--unit", "@row", "--variant", "arm", "--time", "ts"]
        arguments = ["replay", *files, *columns, *options]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False).output

    return run


def test_the_report_says_what_was_decided_and_when(run):
    reply = json.loads(run("--json"))
    assert (reply["verdict"], reply["counts"]["accepted"]) == ("better", 600)
    units = reply["decisions"][0]["units"]
    day = (units - 1) // 24 + 1
    report = run()
    assert f"Decided after {units} units, on day {day}, by 2026-03-{day:02}" in report
    assert "[/new] is better on paid" in report


def test_the_report_gives_the_files_own_means_beside_the_estimates(run, tmp_path):
    rows = [f"{1_772_323_200 + 3000 * n},{['old', '[/new]'][n % 2]},{n < 50}" for n in range(400)]
    (tmp_path / "events.csv").write_text("\n".join(["ts,arm,paid", *rows]))
    assert "as SQL would give: old 0.125 (n 200), [/new] 0.125 (n 200)" in run()
