import json

import pytest
from typer.testing import CliRunner

from peekproof.cli.main import cli
from tests.live import PURCHASE, REVENUE, Live, around, rate, units, with_values


@pytest.fixture
def run(server):
    runner = CliRunner(env=server.env | {"COLUMNS": "200"})
    return lambda *arguments: runner.invoke(cli, list(map(str, arguments)))


def test_serving_adds_to_what_is_there_and_takes_it_away(server, run):
    live = Live(server.client, variants=["control", "green", "red"])
    run("serving", live.key, "--withdraw", "red", "--override", "a=b=red", "--override", "c=red")
    shown = run("serving", live.key, "--withdraw", "green", "--override", "c=").output
    assert shown == "Serving: the split, without green, red\nOverride: 'a=b' gets red\n"
    assert run("serving", live.key, "--split").output.startswith("Serving: the split\n")


def test_withdrawing_ends_a_rollout_only_of_the_variant_named(server, run):
    live = Live(server.client, variants=["control", "green", "red"])
    run("serving", live.key, "--withdraw", "green")
    run("stop", live.key, "--ship", "green")
    assert run("serving", live.key, "--withdraw", "red").output == "Serving: green to everyone\n"
    shown = run("serving", live.key, "--withdraw", "green").output
    assert shown == "Serving: control to everyone\n"


def test_a_wrong_command_names_its_cause_and_changes_nothing(server, run):
    live = Live(server.client)
    assert run("serving", live.key, "--split", "--variant", "green").exit_code == 2
    assert run("serving", live.key, "--override", "qa").exit_code == 2
    assert "Unknown variant 'blue'" in run("stop", live.key, "--ship", "blue").exception.detail
    assert "'editor'" in run("key", "ci", "--role", "root").exception.detail
    assert len(live.get("/history")["ledger"]) == 1


def test_the_list_names_a_harm_beside_a_win(server, run):
    live = Live(server.client, PURCHASE, REVENUE)
    events = units(control=rate(0.1, 300), green=rate(0.4, 300))
    live.send(with_values(events, "revenue", control=around(17, 300), green=around(10, 300)))
    assert "better, harm to revenue" in run("list").output


def test_register_replaces_only_when_told_to(server, run, tmp_path):
    live, file = Live(server.client), tmp_path / "plan.json"
    file.write_text(json.dumps(live.plan | {"alpha": 0.1, "owner": "[growth]"}))
    assert "another plan" in run("register", file).exception.detail
    assert "Owner: [growth]" in run("register", file, "--replace").output
    assert live.get()["registration"]["alpha"] == 0.1
    assert "[growth]" in run("list", "--state", "running").output
