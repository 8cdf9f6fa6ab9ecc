"""Events as analytics tools export them."""

import json
from datetime import UTC, datetime

import pytest

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError
from peekproof.files.columns import Columns
from peekproof.files.event_file import checked_file
from peekproof.files.question import AmbiguousFileError
from peekproof.timing import wall_clock
from tests.files.test_questions import INPUTS


def plan(*metrics, **more):
    return Registration(key="export", variants=["A", "B"], metrics=list(metrics), **more)


BOUGHT = {"key": "bought", "type": "binary", "window": "P2D"}
REVENUE = {"key": "revenue", "type": "mean", "window": "P2D"}
FINAL, WINDOWED = plan(BOUGHT | {"window": "none"}), plan(BOUGHT)
TRACKED = plan(
    BOUGHT | {"track": {"event": "purchase"}},
    REVENUE | {"track": {"event": "purchase", "property": "total"}},
)


def read(data, registration, **options):
    with checked_file(data, registration, Columns(**options), wall_clock()) as file:
        return next(file.spool.ordered(10_000)).events, " ".join(file.warnings)


def refusal(data, registration, **options):
    with pytest.raises(InvalidInputError) as caught:
        read(data, registration, **options)
    return caught.value.in_full()


def buyers(events):
    """How many units of each variant bought after their exposure."""
    variants, found = {}, {"A": set(), "B": set()}
    for event in events:
        if event.variant:
            variants.setdefault(event.unit, event.variant)
        if event.unit in variants and (event.values or {}).get("bought"):
            found[variants[event.unit]].add(event.unit)
    return len(found["A"]), len(found["B"])


def test_two_experiments_are_not_pooled():
    with pytest.raises(AmbiguousFileError) as caught:
        read(INPUTS / "two-experiments.csv", FINAL)
    events, warnings = read(
        INPUTS / "two-experiments.csv", FINAL, **caught.value.readings[1].options
    )
    assert (len(events), buyers(events)) == (400, (40, 120))
    assert "left out by `where`: 400" in warnings


def test_where_keeps_outcomes_that_name_no_experiment():
    rows = (
        "1,x,A,,2026-03-01 09:00\n1,y,B,,2026-03-01 09:00\n1,,,1,2026-03-01 10:00\n2,,A,,2026-03-01"
    )
    text = f"unit,Experiment Name,variant,bought,time\n{rows}".encode()
    events, _ = read(text, WINDOWED, where="experiment name=Y")
    assert (len(events), buyers(events)) == (2, (0, 1))


def test_where_on_a_column_of_orders_leaves_out_its_empty_cells():
    exposures = b"unit,variant,time\n1,A,2026-03-01\n2,B,2026-03-01"
    orders = b"unit,time,status\n1,2026-03-02,paid\n2,2026-03-02,"
    events, _ = read([exposures, orders], WINDOWED, values="bought=@row", where="status=paid")
    assert buyers(events) == (1, 0)
    both = b"unit,variant,time,bought,page\n1,A,2026-03-01,,home\n1,,2026-03-02,1,"
    assert buyers(read(both, WINDOWED, where="page!=")[0]) == (0, 0)


def test_orders_that_name_their_variant_are_not_lost():
    exposures = b"unit,variant,time\n1,A,2026-03-01\n2,B,2026-03-01"
    files = [exposures, b"unit,variant,time,amount\n2,B,2026-03-02,12.5"]
    assert "No row counts for 'bought'" in refusal(files, WINDOWED, values="bought=@row")
    assert buyers(read(files, WINDOWED, values="bought=amount")[0]) == (0, 1)


@pytest.mark.parametrize("source", ["@row", "total"])
def test_a_value_that_several_events_feed_is_named(source):
    rows = "1,A,2026-03-01,view,\n1,,2026-03-02,cart,9\n1,,2026-03-02,purchase,9"
    text, values = f"unit,variant,time,event,total\n{rows}".encode(), f"bought={source}"
    assert "several events: 'cart', 'purchase'" in read(text, WINDOWED, values=values)[1]
    assert "several" not in read(text, TRACKED)[1]


def test_a_missing_time_names_the_column_that_may_hold_it():
    line = json.dumps({"unit": 1, "variant": "A", "properties": {"time": 1772355600}})
    assert "If 'properties.time' holds times" in refusal(f"{line}\n{line}".encode(), WINDOWED)


def test_a_row_for_each_named_event():
    assert buyers(read(INPUTS / "event-names.csv", TRACKED)[0]) == (20, 80)
    assert "`track`" in read(INPUTS / "event-names.csv", WINDOWED)[1]


def test_nested_records_of_named_events():
    records = [
        ("Experiment Viewed", {"variation": "B"}),
        ("page_view", {"total": "n/a, really"}),
        ("add_to_cart", {"total": 99}),
        ("Purchase", {"total": 12.5}),
    ]
    text = "\n".join(
        json.dumps({"userId": 7, "event": name, "properties": more, "ts": 1772355600 + n})
        for n, (name, more) in enumerate(records)
    )
    events, warnings = read(text.encode(), TRACKED, unit="userId", variant="variation", time="ts")
    assert [(e.variant, e.values) for e in events] == [
        ("B", None),
        (None, {"bought": 1, "revenue": 12.5}),
    ]
    assert "2 ('page_view' 1, 'add_to_cart' 1)" in warnings


def test_the_rows_of_a_refund_event_are_taken_off():
    track = {"event": "purchase", "property": "total", "refund_event": "refund"}
    rows = ["seen,B,", "purchase,,50", "Refund,,40", "refund,,-5"]
    lines = (f"7,2026-03-01T09:0{n}:00Z,{row}" for n, row in enumerate(rows))
    text = "\n".join(["unit,time,event,variant,total", *lines])
    events, _ = read(text.encode(), plan(REVENUE | {"track": track}))
    assert [event.values["revenue"] for event in events[1:]] == [50, -40, -5]


def test_other_variants_and_the_unassigned_are_left_out_and_counted():
    assert "`skip_others`" in refusal(INPUTS / "holdout.csv", FINAL)
    events, warnings = read(INPUTS / "holdout.csv", FINAL, skip_others=True)
    assert (len(events), "2 ('holdout-7' 2)" in warnings) == (40, True)
    roster = b"unit,variant\n1,A\n2,NA\n3,B\n4,\n"
    assert "`skip_others`" in refusal(roster, FINAL)
    events, warnings = read(roster, FINAL, skip_others=True)
    assert ([event.unit for event in events], "('NA' 1, empty 1)" in warnings) == (["1", "3"], True)


def test_the_unassigned_may_have_values_and_an_outcome_may_have_no_variant():
    roster = b"unit,variant,bought\n1,A,1\n2,NA,1\n3,B,0\n"
    assert "no variant are not counted: 1, such as '2'" in read(roster, FINAL)[1]
    events, warnings = read(roster + b"4,NA,1\n4,B,NA\n5,,1\n", FINAL, skip_others=True)
    assert [event.unit for event in events] == ["1", "3", "4", "4", "5"]
    assert "1 ('NA' 1)" in warnings


def test_column_options_name_the_fields_of_records():
    events, _ = read(INPUTS / "export.ndjson", FINAL, unit="user_id", variant="group")
    assert buyers(events) == (4, 3)


@pytest.mark.parametrize(
    "cells", ["2026-03-01,9", "2026030109,", "01.03.2026,09:00", "2026-03-01T00:00:00,9:00 AM"]
)
def test_a_date_and_an_hour_make_one_time(cells):
    (event,), _ = read(f"unit,variant,date,hour\n1,A,{cells}".encode(), FINAL, time="date,hour")
    assert event.time.replace(tzinfo=UTC) == datetime(2026, 3, 1, 9, tzinfo=UTC)


def test_exposures_in_one_file_and_orders_in_another(tmp_path):
    exposures, orders = tmp_path / "exposures.csv", tmp_path / "orders.csv"
    exposures.write_text("user,variant,seen\n1,A,2026-03-01 09:00\n2,B,2026-03-01 09:30\n")
    orders.write_text("Order;User;paid;amount\n77;2;13.03.2026 10:00;12,50\n")
    both, values = plan(BOUGHT, REVENUE), "bought=@row,revenue=amount"
    options = {"unit": "user", "time": "seen,paid", "id": "order", "values": values}
    events, warnings = read([orders, exposures], both, **options)
    assert [(e.unit, e.variant, e.values, e.id) for e in events] == [
        ("1", "A", None, None),
        ("2", "B", None, None),
        ("2", None, {"bought": 1, "revenue": 12.5}, "77"),
    ]
    assert not warnings
    message = refusal([exposures, orders], WINDOWED, unit="user", time="seen,paid")
    assert "orders.csv, line 2" in message
    assert "bought=@row" in message


def test_orders_with_no_hour_are_not_lost():
    assert "a date and no hour" in refusal(INPUTS / "date-only-orders.csv", WINDOWED)
    assert buyers(read(INPUTS / "date-only-orders.csv", WINDOWED, whole_days=True)[0]) == (80, 100)
    dated = b"unit,variant,time,bought\n1,A,2026-03-01,\n1,,2026-03-01,1\n"
    assert buyers(read(dated, WINDOWED)[0]) == (1, 0)


def test_ids_that_are_written_in_two_ways():
    assert "'1000.0', and an exposure's is '1000'" in refusal(INPUTS / "float-ids.csv", WINDOWED)
    text = "unit,variant,bought\n1,A,\nAb,B,\n{},,1\n{},,1\n"
    assert "two ways" in read(text.format("1", "ab").encode(), FINAL)[1]
    assert "No outcome matched" in read(text.format("x", "y").encode(), FINAL)[1]
    assert "exposure's" not in read(text.format("1", "y").encode(), FINAL)[1]


@pytest.mark.parametrize("timed", [False, True])
def test_a_paired_file_is_always_shuffled_and_keeps_its_pairs_together(timed):
    rows = (
        f"{n},{model},{n * 7 % 3 % 2},{1772355600 + n if timed else ''}"
        for model in "AB"
        for n in range(400)
    )
    text = "unit,variant,bought,time\n" + "\n".join(
        sorted(rows, key=lambda r: int(r.split(",")[0]))
    )
    events, _ = read(text.encode(), plan(BOUGHT | {"window": "none"}, design="paired"))
    units = [int(event.unit) for event in events]
    assert units[::2] == units[1::2]
    assert 150 < sum(unit < 200 for unit in units[:400]) < 250


def brief(events):
    return [(e.unit, e.variant, e.time.day, e.values) for e in events]


JOIN = "unit,variant,seen_at,paid_at,revenue\n{}a,A,2024-01-01,,0\nb,B,2024-01-02,2024-01-09,5\n"


@pytest.mark.parametrize("before", [0, 600])
def test_a_joined_outcome_counts_at_its_own_time(before):
    body = JOIN.format("a,A,2024-01-01,NULL,NULL\n" * before).encode()
    options = {"values": "bought=@row", "time": "seen_at,paid_at"}
    assert brief(read(body, plan(BOUGHT, REVENUE), **options)[0])[before:] == [
        ("a", "A", 1, None),
        ("b", "B", 2, None),
        ("b", None, 9, {"bought": 1, "revenue": 5}),
    ]
    with pytest.raises(AmbiguousFileError) as caught:
        read(body, plan(REVENUE), time="seen_at")
    answers = [read(body, plan(REVENUE), **r.options)[0] for r in caught.value.readings]
    assert [brief(events)[-1][2:] for events in answers] == [
        (day, {"revenue": 5}) for day in (9, 2)
    ]


def test_a_joined_value_needs_its_time_and_two_alike_both_count():
    options = {"registration": plan(REVENUE), "time": "seen_at,paid_at"}
    assert "line 2: This" in refusal(JOIN.format("c,A,2024-01-01,,7\n").encode(), **options)
    events, _ = read(JOIN.format("b,B,2024-01-02,2024-01-09,5\n").encode(), **options)
    assert len({event.id for event in events if event.values}) == 2


@pytest.mark.parametrize(
    ("columns", "exposure", "order"),
    [
        ("loaded_at", "2024-02-01", "2024-02-01"),
        ("lifetime_value", "", "120.50"),
        ("event,delivery_date", "seen,", "order,2024-02-01"),
    ],
)
def test_other_columns_are_not_taken_for_an_outcomes_time(columns, exposure, order):
    body = f"unit,variant,time,bought,{columns}\na,A,2024-01-01,0,{exposure}\n"
    assert len(read(f"{body}b,B,2024-01-01,1,{order}".encode(), WINDOWED)[0]) == 2


@pytest.mark.parametrize("unset", ["1970-01-01 00:00:00", "1969-12-31 16:00", "1900-01-01"])
@pytest.mark.parametrize("row", ["b,B,{},", "a,,{},1"])
def test_a_null_time_that_was_written_as_zero_is_refused(row, unset):
    body = f"unit,variant,time,bought\na,A,2024-01-01,\n{row.format(unset)}".encode()
    assert "line 3: Its time is in 1970 or before" in refusal(body, WINDOWED)


def test_a_stray_time_of_1970_is_named_and_the_rest_is_read():
    rows = "".join(f"u{n},{'AB'[n % 2]},2024-01-01\n" for n in range(200))
    events, warnings = read(f"unit,variant,time\n{rows}x,A,1970-01-01".encode(), WINDOWED)
    assert len(events) == 201
    assert "1970 or before: 1, the first on line 202" in warnings


def test_times_in_the_wrong_unit_are_refused_but_a_simulation_may_count_from_1970():
    body = "unit,variant,time\na,A,1970-01-{}\nb,B,1970-01-21 03:00".format
    assert "too small a unit" in refusal(body("21 02:00").encode(), WINDOWED)
    assert len(read(body("01").encode(), WINDOWED)[0]) == 2


def test_google_analytics_parameters_are_columns():
    def record(name, day, key, **value):
        parameter = {"key": key, "value": {"string_value": None, "set_timestamp_micros": 1} | value}
        return {"event_name": name, "time": f"2024-01-0{day}", "unit": 1, "params": [parameter]}

    seen = record("seen", 1, "arm", string_value="B")
    body = json.dumps([seen, record("purchase", 2, "total", double_value=9.5)]).encode()
    assert brief(read(body, TRACKED, variant="arm")[0]) == [
        ("1", "B", 1, None),
        ("1", None, 2, {"bought": 1, "revenue": 9.5}),
    ]


def test_repeated_rows_raise_the_tools_own_id():
    body = b"unit,time,revenue,messageId\n" + b"a,2024-01-01,5,m1\n" * 2
    with pytest.raises(AmbiguousFileError) as caught:
        read(body, plan(REVENUE))
    events, _ = read(body, plan(REVENUE), **caught.value.readings[0].options)
    assert [event.id for event in events] == ["m1", "m1"]


def test_rows_with_no_unit_are_left_out_as_advised():
    body = b"unit,variant,bought\na,A,1\nNULL,B,0"
    assert "`where` to 'unit!=NULL'" in refusal(body, FINAL)
    assert len(read(body, FINAL, where="unit!=NULL")[0]) == 1


def test_a_time_is_suggested_before_a_date():
    body = b"unit,variant,event_date,event_timestamp\na,A,20240101,1704100000"
    assert "If 'event_timestamp' holds times" in refusal(body, WINDOWED)


@pytest.mark.parametrize("skip_others", [False, True])
def test_not_set_is_an_empty_variant(skip_others):
    text = (
        "unit,variant,event_name,time,total\n"
        "a,A,seen,2026-03-01T10:00,{0}\nb,B,seen,2026-03-01T10:00,{0}\n"
        "b,{0},page_view,2026-03-01T11:00,{0}\nb,{0},purchase,2026-03-01T12:00,5\n"
    )
    events, same = (
        read(text.format(cell).encode(), TRACKED, skip_others=skip_others)[0]
        for cell in ("(not set)", "")
    )
    assert (events, events[-1].values) == (same, {"bought": 1, "revenue": 5})


@pytest.mark.parametrize("where", [[], ["experiment=price"]])
@pytest.mark.parametrize("unset", ["(not set)", "NULL"])
def test_an_order_whose_experiment_is_unset_belongs_to_its_unit(unset, where):
    text = (
        "unit,variant,experiment,time,bought\na,A,price,2026-03-01T10:00,\n"
        f"b,B,price,2026-03-01T10:00,\nb,{unset},{unset},2026-03-01T12:00,1"
    )
    assert buyers(read(text.encode(), WINDOWED, where=where)[0]) == (0, 1)


def test_not_set_is_no_unit():
    assert "is no id" in refusal(b"unit,variant,bought\n(not set),A,1\nb,B,0", FINAL)


def test_amounts_in_several_currencies_are_not_added_up():
    rows = ["1,A,,,2026-03-01", "1,,5,USD,2026-03-01 10:00", "1,,900,JPY,2026-03-01 11:00"]
    text = "\n".join(["unit,variant,revenue,currency,time", *rows]).encode()
    with pytest.raises(AmbiguousFileError, match="several currencies") as caught:
        read(text, plan(REVENUE))
    for reading, amounts in zip(caught.value.readings, ([5, 900], [900], [5]), strict=True):
        exposure, *orders = read(text, plan(REVENUE), **reading.options)[0]
        assert (exposure.variant, [e.values["revenue"] for e in orders]) == ("A", amounts)
    converted = text.replace(b"revenue", b"total_usd")
    assert len(read(converted, plan(REVENUE), values="revenue=total_usd")[0]) == 3
    assert len(read(text.replace(b"JPY", b"usd"), plan(REVENUE))[0]) == 3
