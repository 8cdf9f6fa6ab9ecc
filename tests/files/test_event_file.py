import gzip
import json
import random

import pytest

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.files.columns import Columns
from peekproof.files.event_file import checked_file
from peekproof.timing import DAY, from_micros, to_micros

NOW = 20_000 * DAY
PLAN = Registration(
    key="file",
    variants=["control", "green"],
    metrics=[{"key": "purchase", "type": "binary", "window": "none"}],
)


@pytest.fixture
def read(tmp_path):
    def read(content, **columns):
        path = tmp_path / "events"
        path.write_bytes(content)
        with checked_file(path, PLAN, Columns(**columns), NOW) as file:
            batches = list(file.spool.ordered(700))
            return [pair for batch in batches for pair in zip(*batch, strict=True)], file.warnings

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("kind", ["csv", "ndjson"])
def test_events_are_in_time_order_over_the_whole_file(read, kind, pack):
    times = random.Random(1).sample(range(NOW // 2, NOW), 3000)
    rows = [
        {"unit": f"0{n}", "variant": PLAN.variants[n % 2], "time": from_micros(time).isoformat()}
        for n, time in enumerate(times)
    ]
    lines = ["// exported today", *map(json.dumps, rows)]
    if kind == "csv":
        lines = ["unit,variant,time", *(",".join(row.values()) for row in rows)]
    events, warnings = read(pack("\r\n".join(lines).encode("utf-8-sig")))
    assert [to_micros(event.time) for _, event in events] == sorted(times)
    assert all(event.unit == f"0{line - 2}" for line, event in events)
    assert warnings == []


def test_units_can_come_whole_in_the_order_of_their_first_exposure(tmp_path):
    rows = ["b,,1,1", "a,,1,9", "b,green,,3", "a,green,,2", "c,,1,4", "a,control,,5"]
    path = tmp_path / "events.csv"
    dated = (f"{row[:-1]}2024-01-0{row[-1]}" for row in rows)
    path.write_text("\n".join(["unit,variant,purchase,time", *dated]))
    with checked_file(path, PLAN, Columns(), NOW) as file:
        batches = file.spool.ordered(1, by_unit=True)
        assert [batch.lines for batch in batches] == [(5, 7, 3), (2, 4), (6,)]


def test_a_value_that_no_metric_reads_is_warned_of(read):
    _, warnings = read(b'{"unit": 1, "variant": "green", "values": {"purchse": 1}}')
    assert "'purchse'" in warnings[0]


def test_each_cause_is_reported_once_with_its_lines(read):
    rows = "u,green,1\n" * 600 + "u,blue,1\n" * 5 + "u,green,7\n"
    with pytest.raises(InvalidInputError) as caught:
        read(f"unit,variant,purchase\n{rows}".encode())
    variant, value = caught.value.faults
    assert variant["location"] == "line 602, line 603, line 604 and more"
    assert "'blue'" in variant["detail"]
    assert value["location"] == "line 607"


@pytest.mark.parametrize(
    ("content", "columns", "words"),
    [
        (b"", {}, "no header"),
        (gzip.compress(b"unit,variant\n" + b"u,green\n" * 9999)[:-9], {}, "cut short"),
        (b"PK\x03\x04rest", {}, "workbook"),
        (b'{"unit": 1, "variant": "green"}\n\n{"unit": 2, "var', {}, "line 3"),
        (b'{"unit": 1, "values": {"purchase": NaN}}', {}, "finite"),
    ],
)
def test_refusals_name_their_cause(read, content, columns, words):
    with pytest.raises(InvalidInputError) as caught:
        read(content, **columns)
    assert words in f"{caught.value.detail} {caught.value.faults}"
