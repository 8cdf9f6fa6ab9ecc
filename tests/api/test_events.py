import gzip
import json
import time

import numpy as np
import pytest

from tests.live import BASKET, PURCHASE, REVENUE, Live, around, at, counts, health, rate, units

DAILY = {"window": "P1D"}
EXPOSURE = {"unit": "u", "variant": "green"}


def as_ndjson(events):
    return "\n".join(map(json.dumps, events))


def as_csv(events):
    rows = (f"{e['unit']},{e['variant']},{e['values']['purchase']}" for e in events)
    return "\n".join(["unit,variant,purchase", *rows])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("write", [json.dumps, as_ndjson, as_csv])
def test_every_format_gives_the_same_counts_and_is_safe_to_retry(api, write, pack):
    live = Live(api)
    body = pack(write(units(control=rate(0.25, 200), green=rate(0.5, 200))).encode())
    assert counts(live.send(body)) == {"accepted": 400}
    status = live.status
    assert [status["results"][0][arm]["mean"] for arm in ("control", "treatment")] == [0.25, 0.5]
    assert counts(live.send(body)) == {"duplicates": 400}
    assert live.status == status


def test_the_five_counts_add_up_and_the_first_variant_and_value_stand(api):
    live = Live(api)
    live.send([EXPOSURE | {"values": {"purchase": True}}, EXPOSURE | {"unit": "v"}])
    live.post("/stop")
    receipt = live.send(
        [
            {"unit": "u", "values": {"purchase": 1}},
            {"unit": "u", "values": {"purchase": 0}},
            {"unit": "u", "variant": "control"},
            {"unit": "u", "variant": "blue"},
            {"unit": "v", "values": {"purchase": False}},
            {"unit": "w", "variant": "green"},
        ],
        422,
    )
    expected = {"accepted": 1, "duplicates": 1, "conflicts": 2, "after_stop": 1, "rejected": 1}
    assert counts(receipt) == expected
    assert "window" in receipt["warnings"][0]
    assert live.status["units"] == {"control": 0, "green": 2}
    assert live.result["treatment"]["mean"] == 0.5


@pytest.mark.parametrize(
    ("metric", "event", "cause"),
    [
        (PURCHASE, EXPOSURE | {"variant": "Green"}, "Unknown variant"),
        (PURCHASE, EXPOSURE | {"values": {"purchase": 7}}, "0 or 1"),
        (PURCHASE, EXPOSURE | {"values": {"purchase": "1"}}, "got `str`"),
        (PURCHASE, EXPOSURE | {"unit": True}, "$.unit"),
        (PURCHASE, EXPOSURE | {"unit": ""}, "$.unit"),
        (PURCHASE, EXPOSURE | {"purchase": 1}, "unknown field `purchase`"),
        (PURCHASE, EXPOSURE | {"time": "0001-01-01T00:00:00+10:00"}, "year 1"),
        (PURCHASE, EXPOSURE | {"time": "9999-12-31T23:59:59-10:00"}, "year 9999"),
        (PURCHASE, {"unit": "u"}, "needs a `variant`"),
        (PURCHASE | DAILY, EXPOSURE, "needs a `time`"),
        (PURCHASE | DAILY, {"unit": "u", "values": {"purchase": 1}}, "needs a `time`"),
        (PURCHASE | DAILY, EXPOSURE | {"time": "3000-01-01T00:00:00Z"}, "future"),
        (REVENUE | DAILY, {"unit": "u", "values": {"revenue": 1}, "time": at()}, "needs an `id`"),
    ],
)
def test_an_invalid_event_is_rejected_by_index_and_the_rest_are_kept(api, metric, event, cause):
    live = Live(api, metric)
    receipt = live.send([{"unit": "good", "variant": "control", "time": at()}, event], 422)
    (error,) = receipt["errors"]
    assert error["index"] == 1
    assert cause in error["detail"]
    assert live.status["units"] == {"control": 1, "green": 0}


def test_a_value_that_no_metric_reads_is_named_and_the_rest_counts(api):
    live = Live(api)
    receipt = live.send(EXPOSURE | {"values": {"purchase": 1, "clicks": 3}})
    assert receipt["warnings"] == ["No metric reads the value 'clicks'."]
    assert live.result["treatment"]["n"] == 1


def test_a_csv_file_is_taken_whole_or_not_at_all(api):
    live = Live(api)
    problem = live.post("/events?unit=id&variant=arm", "id,arm,purchase\n1,green,1\n2,blue,0", 422)
    assert "line 3" in problem["errors"][0]["location"]
    assert live.status["units"]["green"] == 0


def test_a_value_waits_for_its_exposure(api):
    live = Live(api)
    live.send({"unit": "u", "values": {"purchase": 1}})
    assert (live.status["pipeline"]["waiting_units"], live.result["treatment"]["n"]) == (1, 0)
    live.send(EXPOSURE)
    assert (live.status["pipeline"]["waiting_units"], live.result["treatment"]["mean"]) == (0, 1)


def test_a_ratio_waits_for_both_of_its_values(api):
    live = Live(api, BASKET)
    live.send(EXPOSURE | {"values": {"paid": 30}})
    assert live.result["treatment"]["n"] == 0
    live.send({"unit": "u", "values": {"orders": 2}})
    assert live.result["treatment"]["mean"] == 15


def test_windowed_values_add_up_by_id_within_the_unit(api):
    live = Live(api, REVENUE | DAILY, PURCHASE | DAILY | {"field": "revenue"})
    live.send([EXPOSURE | {"unit": unit, "time": at()} for unit in "uv"])
    orders = [("u", 1, 30), ("u", "1", 30), ("u", 1, 99), ("u", "refund", -10), ("v", 1, 4)]
    receipt = live.send(
        [
            {"unit": u, "id": id, "values": {"revenue": x}, "time": at(hours=1)}
            for u, id, x in orders
        ]
    )
    assert counts(receipt) == {"accepted": 3, "duplicates": 1, "conflicts": 1}
    live.settle(days=1)
    assert [result["treatment"]["mean"] for result in live.status["results"]] == [12, 1]


def test_a_window_holds_its_start_but_not_its_end_in_any_zone(api):
    live = Live(api, REVENUE | DAILY)
    live.send(EXPOSURE | {"time": "2020-01-01T12:00:00"})
    times = {1: "01T13:00:00+01:00", 2: "02T11:59:59.999999Z", 4: "02T07:00:00-05:00"}
    for amount, moment in times.items():
        event = {"id": amount, "values": {"revenue": amount}, "time": f"2020-01-{moment}"}
        live.send({"unit": "u"} | event)
    assert (live.settle(hours=35), live.settle(hours=36), live.settle(hours=37)) == (0, 1, 0)
    assert live.result["treatment"]["mean"] == 3


def test_the_service_closes_windows_by_itself(api):
    live = Live(api, PURCHASE | DAILY, grace="PT0S")
    live.send(EXPOSURE | {"time": at()})
    deadline = time.monotonic() + 30
    while live.status["pipeline"]["open_units"] and time.monotonic() < deadline:
        time.sleep(0.05)
    assert live.result["treatment"]["n"] == 1


def test_a_covariate_sent_only_with_purchases_is_not_used(api):
    live = Live(api, REVENUE | DAILY | {"covariate": "before"})
    live.send(EXPOSURE | {"time": at()})
    receipt = live.send({"unit": "u", "id": 1, "values": {"revenue": 5, "before": 9}, "time": at()})
    assert "with or before the exposure" in receipt["warnings"][0]
    assert '"before":9' not in api.get(f"{live.path}/log").text


def test_segments_are_reported_and_never_decide(api):
    live = Live(api, segments={"platform": ["ios", "android"]})
    ios = units(control=rate(0.1, 200), green=rate(0.7, 200))
    android = units(control=rate(0.7, 200), green=rate(0.1, 200))
    live.send(
        [
            event | {"segments": {"platform": level}}
            for pair in zip(ios, android, strict=True)
            for event, level in zip(pair, ("ios", "android"), strict=True)
        ]
    )
    verdicts = {r["segment"]["level"]: r["verdict"] for r in live.status["segments"]}
    assert (verdicts, live.status["verdict"]) == ({"ios": "better", "android": "worse"}, "continue")
    receipt = live.send(EXPOSURE | {"segments": {"platform": "web", "country": "fr"}})
    assert (counts(receipt), len(receipt["warnings"])) == ({"accepted": 1}, 2)


def test_a_pair_is_analysed_when_every_variant_has_scored_it(api):
    live = Live(api, REVENUE, design="paired", sample_size=100)

    def scores(variant, values):
        return [
            {"unit": unit, "variant": variant, "values": {"revenue": 100 * (unit % 7) + value}}
            for unit, value in enumerate(values)
        ]

    live.send(scores("control", [0] * 60))
    assert (live.result["control"]["n"], live.status["verdict"]) == (0, "invalid")
    live.send(scores("green", around(80, 60))[::-1])
    status, result = live.status, live.result
    assert (status["verdict"], status["progress"], health(status)) == ("better", 0.6, {})
    assert result["difference"]["estimate"] == pytest.approx(80)
    assert counts(live.send(scores("control", [0, 1]))) == {"duplicates": 1, "conflicts": 1}
    assert counts(live.send({"unit": 0, "values": {"revenue": 1}}, 422)) == {"rejected": 1}


def test_values_go_to_every_experiment_that_reads_them(api):
    sale, view = {"field": "sale"}, {"field": "view"}
    summed, final = Live(api, REVENUE | DAILY | sale), Live(api, REVENUE | view)
    both = Live(api, PURCHASE | DAILY | sale, REVENUE | view)
    warehouse = Live(api, REVENUE | view, source="totals")
    for live in (summed, final, both):
        live.send(EXPOSURE | {"time": at()})

    event = {"unit": "u", "values": {"sale": 12.5, "view": 3, "nobody": 1}, "id": 9, "time": at()}
    receipt = api.post("/v1/events", json=event).json()
    assert counts(receipt) == {"accepted": 1}
    assert "'nobody'" in receipt["warnings"][0]
    assert counts(api.post("/v1/events", json=event).json()) == {"duplicates": 1}
    summed.settle(days=1)
    both.settle(days=1)
    means = [
        [result["treatment"]["mean"] for result in live.status["results"]]
        for live in (summed, final, both, warehouse)
    ]
    assert means == [[12.5], [3], [1, 3], [None]]


def test_a_value_that_one_experiment_rejects_still_reaches_the_others(api):
    binary, mean = Live(api, PURCHASE | {"field": "score"}), Live(api, REVENUE | {"field": "score"})
    mean.send(EXPOSURE)
    response = api.post("/v1/events", json=[EXPOSURE, {"unit": "u", "values": {"score": 7}}])
    assert (response.status_code, counts(response.json())) == (422, {"rejected": 2})
    exposure, value = response.json()["errors"]
    assert (exposure["index"], value["index"]) == (0, 1)
    assert value["detail"].startswith(f"{binary.key}: ")
    assert mean.result["treatment"]["mean"] == 7


def test_a_request_sorted_by_variant_decides_at_the_same_unit_as_its_slices(api):
    random = np.random.default_rng(0)
    events = [
        {"unit": f"{variant}-{n}", "variant": variant, "values": {"purchase": bool(bought)}}
        for variant, chance in (("control", 0.1), ("green", 0.2))
        for n, bought in enumerate(random.random(1000) < chance)
    ]
    whole, sliced = Live(api, sample_size=4000), Live(api, sample_size=4000)
    whole.send(events)
    for start in range(0, 2000, 250):
        sliced.send(events[start : start + 250])
    assert whole.result["decision"]["units"] == sliced.result["decision"]["units"]


@pytest.mark.parametrize(
    "order",
    [
        lambda event: (event["variant"], event["values"]["purchase"]),
        lambda event: (-event["values"]["purchase"], event["variant"]),
    ],
    ids=["by variant, then outcome", "buyers first, then by variant"],
)
def test_a_sorted_request_is_shuffled_and_gives_no_false_verdict(api, order):
    live, values = Live(api, sample_size=2000), rate(0.1, 1000)
    events = [
        {"unit": f"{variant}-{n}", "variant": variant, "values": {"purchase": value}}
        for variant in ("control", "green")
        for n, value in enumerate(values)
    ]
    events.sort(key=order)
    events.insert(700, {"unit": "x", "variant": "blue"})
    receipt = live.send(events, 422)
    assert (receipt["accepted"], receipt["errors"][0]["index"]) == (2000, 700)
    assert "sorted by" in receipt["warnings"][0]
    assert live.status["verdict"] == "inconclusive"
