import random
from types import SimpleNamespace

import pytest

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError, TooLargeError
from peekproof.files.columns import Columns
from peekproof.files.event_file import checked_file
from peekproof.timing import wall_clock
from peekproof.units.event import Event

FINAL = Registration(
    key="final",
    variants=["control", "green"],
    metrics=[{"key": "purchase", "type": "binary", "window": "none"}],
    segments={"region": ["NA", "EU"]},
)
SUMMED = Registration(
    key="summed",
    variants=["control", "green"],
    metrics=[{"key": "revenue", "type": "mean", "window": "P7D"}],
)


def read(text, registration=FINAL, max_rows=10_000, **columns):
    body, options = text.encode(), Columns(**columns)
    with checked_file(body, registration, options, wall_clock(), max_rows=max_rows) as file:
        lines, events = next(file.spool.ordered(max_rows))
    return SimpleNamespace(lines=list(lines), events=events, warnings=file.warnings)


def refusal(text, **columns):
    with pytest.raises(InvalidInputError) as caught:
        read(text, **columns)
    return f"{caught.value.detail} {caught.value.faults}"


def test_columns_match_fields_values_and_segments():
    result = read("Unit,Variant,PURCHASE,region\n042, CONTROL ,TRUE,NA\n42,green,0,\n")
    assert result.events == [
        Event("042", "control", {"purchase": 1}, segments={"region": "NA"}),
        Event("42", "green", {"purchase": 0}),
    ]
    assert (result.lines, result.warnings) == ([2, 3], [])


def test_options_name_the_columns_and_the_rest_are_warned_of():
    text = "id,arm,bought,created_at\nu1,green,1,2024-01-01\n"
    result = read(text, unit="id", variant="arm", values="purchase=bought")
    assert result.events == [Event("u1", "green", {"purchase": 1})]
    assert "If 'created_at' is the event's time" in result.warnings[0]


def test_events_come_in_time_order_and_ties_in_the_files():
    times = ["2024-01-02 10:00", "2024-01-02T10:30:00+01:00", "2024-01-02 10:00", "2024-01-01"]
    result = read("unit,variant,time\n" + "".join(f"u,green,{time}\n" for time in times))
    assert result.lines == [5, 3, 2, 4]


def test_an_empty_final_value_is_left_out_and_warned_of():
    result = read("unit,variant,purchase\nu1,green,\nu2,green,1\n")
    assert result.events[0].values is None
    assert "'purchase' is empty in 1 of 2 rows" in result.warnings[0]


def test_rows_are_the_same_units_in_a_resaved_file_and_new_ones_in_another():
    def units(text):
        return {event.unit for event in read(text, unit="@row").events}

    monday = units("variant,purchase\ngreen,1\ngreen,1\n")
    assert len(monday) == 2
    assert units("Variant;Purchase\r\n\r\ngreen;TRUE\r\ngreen;1,0\r\n") == monday
    assert units("variant,purchase\ngreen,1\ngreen,0\n").isdisjoint(monday)


def test_purchases_with_no_id_all_count_once_in_any_file_that_holds_them():
    def keys(rows):
        result = read("unit,time,revenue\n" + "\n".join(rows), SUMMED)
        return {(event.unit, event.id) for event in result.events}, result.warnings

    rows = ["u1,2024-01-01,30", "u1,2024-01-02,30", "u1,2024-01-01,5", "u1,2024-01-01,30"]
    first, warnings = keys(rows)
    assert len(first) == 4
    assert "No row has a variant" in warnings[0]
    assert "the first on line 5" in warnings[1]
    assert keys(["u1,2024-01-03,30", *reversed(rows)])[0] > first
    assert keys(["u1,2024-01-02T01:00:00+01:00,30.0"])[0] < first


@pytest.mark.parametrize(("column", "name"), [(1, "variant"), (2, "purchase")])
def test_a_sorted_file_is_shuffled_the_same_way_each_time(column, name):
    rng = random.Random(1)
    rows = [(str(n), rng.choice(FINAL.variants), rng.choice("01")) for n in range(2000)]

    def result(rows):
        return read("unit,variant,purchase\n" + "\n".join(map(",".join, rows)))

    assert result(rows).lines == list(range(2, 2002))
    rows.sort(key=lambda row: row[column])
    shuffled = result(rows)
    assert f"neighbouring rows are alike in '{name}'" in shuffled.warnings[0]
    assert sorted(shuffled.lines) == list(range(2, 2002))
    assert 200 < sum(line < 1002 for line in shuffled.lines[:500]) < 300
    assert result(rows[::-1]).events == shuffled.events


def test_shuffling_keeps_days_in_order_and_each_units_first_variant_first():
    rows = [
        f"{day}-{n},{variant},2024-01-0{day}"
        for day in (1, 2)
        for variant in FINAL.variants
        for n in range(50)
    ]
    events = read("unit,variant,time\n" + "\n".join(rows)).events
    assert [event.time.day for event in events] == [1] * 100 + [2] * 100
    assert [event.variant for event in events] == FINAL.variants * 100


@pytest.mark.parametrize(
    ("text", "columns", "words"),
    [
        ("userid,variant\nu1,green\n", {}, "option `unit`"),
        ("userid,variant\nu1,green\n", {"unit": "user_id"}, "Did you mean 'userid'"),
        ("unit,arm,purchase\nu1,green,1\n", {}, "'arm' holds the variants' names"),
        ("unit,note\nu1,hello\n", {}, "option `variant` or `values`"),
        ("unit,variant\nu1,green\n", {"values": "sale=x"}, "registered values are 'purchase'"),
        ("unit,variant\nu1,green\n", {"unit": "unit", "variant": "unit"}, "cannot hold both"),
        ("unit,variant\n", {}, "no rows"),
        ("unit,variant\nu1,green\nNULL,green\n", {}, "line 3"),
        ("unit,variant\n9.0072E+15,green\n", {}, "spreadsheet has rounded"),
        (f"unit,variant\n{'u' * 257},green\n", {}, "longer than 256"),
    ],
)
def test_refusals_name_their_cause(text, columns, words):
    assert words in refusal(text, **columns)


def test_the_row_limit():
    text = "unit,variant\n" + "u,green\n" * 3
    assert len(read(text, max_rows=3).events) == 3
    with pytest.raises(TooLargeError):
        read(text, max_rows=2)
