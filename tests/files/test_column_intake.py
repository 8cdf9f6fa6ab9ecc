"""Intake by columns must say and give just what intake does, event by event."""

import json
import random
from math import inf, nan

import msgspec
import pytest

from peekproof.design.registration import Registration
from peekproof.files.column_intake import check
from peekproof.files.columns import Columns
from peekproof.files.event_columns import EventColumns
from peekproof.files.event_file import checked_file
from peekproof.timing import DAY, from_micros
from peekproof.units.event import Event
from peekproof.units.intake import Intake

NOW = 20_000 * DAY
PLAN = Registration(
    key="file",
    variants=["control", "green"],
    segments={"region": ["NA", "EU"], "plan": ["free", "paid"]},
    metrics=[
        {"key": "revenue", "type": "mean", "window": "P7D", "covariate": "before"},
        {"key": "visit", "type": "binary", "window": "P7D"},
        {"key": "opened", "type": "binary", "window": "none"},
    ],
)
INTAKE = Intake(PLAN)
AMOUNTS = {
    "revenue": [0.0, -0.0, 1.0, 2.5, -7.0, None],
    "before": [0.0, 3.0],
    "visit": [0.0, 1.0, 2.0],
    "opened": [0.0, 1.0, True, None],
    "revenu": [5.0, None],
}


def valid_events(rng, count):
    def event(number):
        names = rng.sample(sorted(AMOUNTS), rng.choice([0, 1, 1, 2]))
        levels = {"region": rng.choice(["NA", "EU", "Mars", None]), "plan": "paid"}
        return Event(
            rng.choice([str, int])(rng.randrange(count // 2)),
            rng.choice([*PLAN.variants, None, None] if names else PLAN.variants),
            {name: rng.choice(AMOUNTS[name]) for name in names} or None,
            from_micros(NOW - rng.randrange(50) * DAY - 1),
            number,
            rng.choice([None, None, levels]),
        )

    return list(map(event, range(count)))


@pytest.mark.parametrize(
    ("field", "wrong"),
    [
        ("variant", "blue"),
        ("id", None),
        ("time", None),
        ("time", from_micros(NOW + 2 * DAY)),
        ("time", from_micros(-40_000 * DAY)),
        *(("values", {"revenue": x, "opened": 1.0}) for x in (nan, inf, -1e300)),
        *(("values", {"revenue": 2.5, "opened": x}) for x in (0.5, -1.0, 2.0)),
    ],
)
def test_one_invalid_event_is_found_among_many_of_its_form(field, wrong):
    usual = [
        Event(n, "green", {"revenue": n - 50.0, "opened": n % 2}, from_micros(NOW - n), n)
        for n in range(100)
    ]
    assert check(EventColumns.of(range(100), usual), INTAKE, NOW)[1] == {}
    setattr(usual[37], field, wrong)
    (fault,) = INTAKE.read(usual, NOW).faults
    assert check(EventColumns.of(range(100), usual), INTAKE, NOW)[1] == {37: fault["detail"]}


def as_csv(events):
    names = ["unit", "variant", "time", "id", *AMOUNTS, *PLAN.segments]
    flat = (e | e.get("values", {}) | e.get("segments", {}) for e in msgspec.to_builtins(events))
    rows = [names, *([row.get(name) for name in names] for row in flat)]
    return "\n".join(",".join("" if cell is None else str(cell) for cell in row) for row in rows)


@pytest.mark.parametrize("kind", ["csv", "ndjson"])
def test_a_file_gives_the_entries_of_its_events_in_time_order(kind):
    events = valid_events(random.Random(1), 3000)
    body = msgspec.json.Encoder().encode_lines(events)
    if kind == "csv":
        events = [
            event
            for event in events
            if event.variant or INTAKE.read([event], NOW).entries[0].values
        ]
        body = as_csv(events).encode()
    expected = INTAKE.read(sorted(events, key=lambda event: event.time), NOW)
    with checked_file(body, PLAN, Columns(), NOW) as file:
        batches = list(file.spool.batches(INTAKE, NOW))
        (offline,) = file.spool.batches(INTAKE, NOW, stored=False)
        sent = INTAKE.read(next(file.spool.ordered(len(events))).events, NOW)
    assert [key for batch in batches for key in batch.keys] == sent.keys == expected.keys
    entries = [entry for batch in batches for entry in batch.entries]
    assert entries == sent.entries == expected.entries
    pairs = set(zip(offline.keys, expected.keys, strict=True))
    assert len(pairs) == len(set(offline.keys)) == len(set(expected.keys))
    assert [(e.values, e.id is None) for e in offline.entries] == [
        (e.values, e.id is None) for e in entries
    ]
    assert "-0.0" not in repr(entries)
    assert batches[0].near_misses == {"revenue": "revenu"}
    assert {warning for warning in expected.warnings if "revenu" not in warning} < {*file.warnings}


def test_a_registered_value_is_read_after_any_number_of_others():
    values = dict.fromkeys(map(str, range(1000)), 2.0) | {"opened": 1.0}
    with checked_file(
        json.dumps({"unit": 1, "values": values}).encode(), PLAN, Columns(), NOW
    ) as file:
        (batch,) = file.spool.batches(INTAKE, NOW)
    assert batch.entries == INTAKE.read([Event(1, None, values)], NOW).entries
