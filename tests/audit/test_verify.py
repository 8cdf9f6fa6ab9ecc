import json
import re
from random import Random

import msgspec
import pytest

from peekproof.audit.verify import MismatchError, verify
from peekproof.errors import InvalidInputError, PeekproofError
from peekproof.units.commands import Settle, Totals, Traffic, Upgrade
from peekproof.units.intake import unit_key
from peekproof.units.outcomes import ArmTotals
from tests.live import CRASH, PURCHASE, Live, Rig, at, rate, units
from tests.scratch import scratch_database
from tests.service.test_properties import DESIGNS, WINDOWED, deliver, final_values, windowed_stream


def verified(lines):
    return json.loads(verify(lines).model_dump_json())


@pytest.mark.parametrize("design", DESIGNS)
def test_a_two_replica_run_verifies(register, design):
    (metrics, fields), random = DESIGNS[design], Random(1)
    rig = register(*metrics, sample_size=200, **fields)
    deliver(rig, final_values(random, design == "paired")[:900], random)
    assert verified(rig.export()) == rig.status


@pytest.mark.parametrize("version", [2, 3])
def test_a_run_with_every_command_verifies_and_names_nobody(register, version):
    random = Random(2)
    events, _ = windowed_stream(random, 100)
    events = [event | {"unit": f"person-{event['unit']}"} for event in events]
    rig = register(*WINDOWED, sample_size=60, min_duration="P4D", version=version)
    rig.clock.set(days=3)
    deliver(rig, events[:200], random)
    assert rig.recorder.erase(rig.experiment, unit_key(events[0]["unit"]))
    rig.apply(Traffic(0.5))
    rig.send([{"unit": "x", "variant": "blue"}, events[0]])
    rig.apply(Settle(rig.clock(), 9))
    rig.advance(days=32)
    rig.apply(Upgrade())
    deliver(rig, events[200:], random)
    rig.stop()
    rig.advance(days=41)
    lines = rig.export()
    commands = {json.loads(line).get("command") for line in lines}
    assert commands >= {"events", "erase", "traffic", "settle", "tick", "stop", "upgrade"}
    assert ("advance" in commands) == (version == 3)
    assert b"person" not in b"".join(lines)
    assert verified(lines) == rig.status


def test_totals_and_an_empty_log_verify(register):
    rig = register(source="totals", method={"type": "bayesian", "prior_sd": 0.1})
    assert verified(rig.export()) == rig.status
    for n in (100, 400):
        arms = {"control": ArmTotals(n=n, mean=0.1), "green": ArmTotals(n=n, mean=0.25)}
        rig.apply(Totals({"purchase": arms}))
    assert verified(rig.export()) == rig.status


@pytest.fixture(scope="module")
def export():
    with scratch_database() as database:
        rig = Rig.register(database, PURCHASE, CRASH)
        for _ in range(3):
            events = units(control=rate(0.1, 30), green=rate(0.5, 30))
            rig.send([event | {"time": at()} for event in events])
        rig.stop()
        return rig.export()


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("0.experiment.registration.alpha", 0.2, "in fingerprint"),
        ("0.experiment.registration.alpha", "x", "invalid fields"),
        ("0.experiment.key", "other", "in key"),
        ("0.experiment.plan.power", 0.99, "digest"),
        ("0.rule.primary.final", 1.0, "in rule.primary.final"),
        ("0.rule.version", 0, "in rule.version"),
        ("0.rule.version", 99, "newer release"),
        ("0.format", 99, "newer release"),
        ("1.events.0.values.purchase", 1, "in status"),
        ("1.events.0.values.purchase", 7, "Line 2: Event 0 is invalid"),
        ("2.events.0.variant", "green", "first difference"),
        ("2.events.0.unit", 0, "Line 3: The first difference is in the command.units"),
        ("2.events.0.unit", -1, "Line 3 is not part"),
        ("2.events.0.time", at(seconds=1), "digest"),
        ("2.at", "0001-01-01T00:00:00+10:00", "year 1"),
        ("2.rejected", "x", "Line 3 is not part"),
        ("4.command", "pause", "Unknown command"),
        ("4.command", "totals", "Line 5"),
        ("4.reason", "It won.", "digest"),
        ("5.status.verdict", "better", "in status.verdict"),
        ("5.status.results.0.difference.lower", 0.3, r"status.results\[0\].difference.lower"),
        ("5.status.summary", "Ship it.", "digest"),
        ("5.digest", "", "digest"),
        ("0.experiment.registration.metrics", 1, "Line 1 is not part"),
        ("0.rule.health.few", 99, "in rule.health.few"),
        ("0.rule.sample_size", 99, "in rule.sample_size"),
    ],
)
def test_an_edited_export_fails_and_names_the_difference(export, place, value, message):
    lines = target = [json.loads(line) for line in export]
    *path, last = (int(part) if part.isdigit() else part for part in place.split("."))
    for part in path:
        target = target[part]
    target[last] = value
    with pytest.raises(PeekproofError, match=message):
        verify(map(msgspec.json.encode, lines))


@pytest.mark.parametrize("order", ["01345", "021345", "0112345", "01234", "0123455", "0012345"])
def test_lines_cannot_be_dropped_moved_or_repeated(export, order):
    with pytest.raises(MismatchError):
        verify(export[int(position)] for position in order)


def test_events_cannot_stand_in_a_log_of_totals(register, export):
    opening, closing = register(source="totals").export()
    with pytest.raises(MismatchError, match=r"Line 2: .*totals"):
        verify([opening, export[1], closing])


def test_other_line_ends_are_no_edit(export):
    assert verify(line + b"\r\n" for line in [*export, b""])


def test_every_figure_of_the_result_is_recomputed(export):
    """So a fresh digest cannot hide an edit."""
    figures = list(re.finditer(rb'(?<=":)-?[0-9][0-9.e-]*', export[-1]))
    assert len(figures) > 20
    for figure in figures:
        other = str(json.loads(figure[0]) + 1).encode()
        edited = export[-1][: figure.start()] + other + export[-1][figure.end() :]
        with pytest.raises(MismatchError, match="first difference"):
            verify([*export[:-1], edited])


@pytest.mark.parametrize("lines", [[], [b"unit,variant"], [b'{"type": "result"}'], [b"\xff"]])
def test_another_file_is_not_taken_for_an_export(lines):
    with pytest.raises(InvalidInputError, match="log export"):
        verify(lines)


def test_the_command_verifies_what_the_server_exports(server):
    live = Live(server.client)
    live.send(units(control=rate(0.1, 100), green=rate(0.6, 100)))
    log = server.client.get(f"{live.path}/log").text
    done = server.run("verify", "-", input=log)
    assert done.returncode == 0
    assert live.registered["fingerprint"] in done.stdout
    assert "Verdict: better" in done.stdout
