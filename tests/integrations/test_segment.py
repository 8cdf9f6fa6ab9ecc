import json
from datetime import UTC, datetime, timedelta
from itertools import count, permutations

import pytest
from segment.analytics import Client

from peekproof.audit.verify import verify
from tests.integrations import new_key, register, settle, status

START = datetime.now(UTC) - timedelta(days=2)
HOUR = timedelta(hours=1)

_ids = count()


def revenue(event, **fields):
    track = {"event": event, "property": "total"}
    return {"key": "revenue", "type": "mean", "window": "P1D", "track": track} | fields


def call(event, user="u", at=START + HOUR, properties=None, **fields):
    return {
        "type": "track",
        "event": event,
        "userId": user,
        "messageId": f"m{next(_ids)}",
        "timestamp": at.isoformat(),
        "properties": properties,
    } | fields


def viewed(key, user="u", at=START, extra=None, **fields):
    properties = {"experiment_id": key, "variation_name": "control"} | (extra or {})
    return call("Experiment Viewed", user, at, properties, **fields)


def order(event, total, user="u", at=START + HOUR, **fields):
    return call(event, user, at, {"total": total}, **fields)


def send(api, *messages, **envelope):
    response = api.post("/v1/batch", content=json.dumps({"batch": messages} | envelope))
    assert response.status_code == 200, response.text
    return response.json()


def control(api, path):
    """Each metric's count and mean, once the windows have closed."""
    settle(api, path)
    return [(r["control"]["n"], r["control"]["mean"]) for r in status(api, path)["results"]]


@pytest.mark.parametrize("gzip", [False, True])
def test_the_library_takes_an_experiment_from_exposure_to_verdict(server, key, gzip):
    bought = {"key": "bought", "type": "binary", "window": "P1D", "track": {"event": key}}
    path, errors = register(server.client, key, bought, revenue(key)), []
    analytics = Client(
        new_key(server.client, "ingest"),
        host=server.url,
        gzip=gzip,
        on_error=lambda error, _: errors.append(error),
        upload_interval=0.1,
    )
    for unit in range(1000):
        variant = ("control", "green")[unit % 2]
        analytics.identify(unit + 1, {"plan": "free"})
        exposure = {"experiment_id": key, "variation_name": variant}
        analytics.track(unit + 1, "Experiment Viewed", exposure, timestamp=START)
        if unit // 2 % 10 < {"control": 1, "green": 3}[variant]:
            for _ in "first", "retry":
                when = START + HOUR
                analytics.track(unit + 1, key, {"total": 20}, timestamp=when, message_id=unit)
    analytics.track(1, key, {"total": float("nan")})
    analytics.shutdown()

    assert not errors
    assert control(server.client, path) == [(500, pytest.approx(0.1)), (500, pytest.approx(2))]
    server.client.post(f"{path}/stop")
    found = verify(server.client.get(f"{path}/log").content.splitlines())
    assert (found.verdict, found.winner, found.pipeline.rejected_events) == ("better", "green", 1)


def test_a_value_reaches_every_experiment_that_reads_it_and_no_other(api, key):
    paths = {name: register(api, f"{key}-{name}", revenue(key)) for name in ("on", "stopped")}
    deaf = register(api, f"{key}-deaf", revenue("Other"))
    send(api, *(viewed(f"{key}-{name}") for name in paths), viewed("another-tools"))
    api.post(f"{paths['stopped']}/stop", json={})
    send(api, order(key, "12.50"), order(key, 99, type="page"), order("Unread", 99))
    assert [control(api, path) for path in paths.values()] == [[(1, 12.5)]] * 2
    assert status(api, deaf)["last_event_at"] is None


def test_each_experiment_reads_its_own_property_of_an_order_that_came_first(api, key):
    tracks = {
        "total": {"event": key, "property": "total", "refund_event": f"{key} refund"},
        "count": {"event": key},
        "tax": {"event": key, "property": "tax"},
    }
    paths = [register(api, f"{key}-{name}", revenue(key, track=t)) for name, t in tracks.items()]
    taxed = call(key, properties={"total": 30, "tax": 3})
    messages = taxed, order(key, 10), order(f"{key} refund", 4)
    assert send(api, *messages)["rejected"] == 1
    assert send(api, *messages)["duplicates"] == 2
    send(api, *(viewed(f"{key}-{name}") for name in tracks))
    assert [control(api, path) for path in paths] == [[(1, 36)], [(1, 2)], [(1, 3)]]


@pytest.mark.parametrize("linking", ["identify", "alias", "page", "order"])
def test_an_exposure_a_link_and_an_order_count_in_any_order(api, key, linking):
    path = register(api, key, revenue(key))
    for number, turns in enumerate([*permutations(range(3)), None]):
        user, visitor = f"{key}-user-{number}", f"{key}-visitor-{number}"
        both = {"previousId" if linking == "alias" else "anonymousId": visitor}
        messages = [
            viewed(key, None, anonymousId=visitor),
            {"type": linking, "userId": user} | both,
            order(key, 8, user),
        ]
        if linking == "order":
            messages[1] = messages[2] = messages[2] | both
        for batch in [[messages[at]] for at in turns] if turns else [messages[::-1]]:
            assert not send(api, *batch)["rejected"]
    assert control(api, path) == [(7, 8)]


def test_a_user_who_is_exposed_on_another_device_is_still_one_unit(api, key):
    path, user = register(api, key, revenue(key)), f"{key}-user"
    bought = order(key, 8, user, anonymousId=f"{key}-tablet")
    later = {"variation_name": "green"}
    send(api, viewed(key, user, START + 2 * HOUR, later, anonymousId=f"{key}-phone"))
    send(api, viewed(key, None, anonymousId=f"{key}-tablet"), bought)
    assert send(api, bought)["duplicates"] == 1
    assert control(api, path) == [(1, 8)]
    assert status(api, path)["units"] == {"control": 1, "green": 0}


def test_a_second_user_of_a_device_is_not_linked_but_keeps_their_events(api, key):
    path, device = register(api, key, revenue(key)), {"anonymousId": f"{key}-tablet"}
    ann, bob = ({"type": "identify", "userId": f"{key}-{name}"} | device for name in "ab")
    unlinked = [{"type": "identify", "userId": key}, {"type": "alias", "userId": key}]
    reply = send(api, viewed(key, None, **device), ann, ann, bob, *unlinked)
    assert [reply[n] for n in ("accepted", "duplicates", "rejected", "ignored")] == [2, 1, 2, 1]
    assert [fault["index"] for fault in reply["errors"]] == [3, 5]
    reply = send(api, viewed(key, bob["userId"], **device), order(key, 8, bob["userId"], **device))
    assert (reply["accepted"], "shared device" in reply["warnings"][0]) == (2, True)
    assert control(api, path) == [(2, 4)]


def test_bad_messages_cost_no_good_one_and_show_in_health(api, key):
    path = register(api, key, revenue(key))
    bad = [
        order(key, "lots"),
        order(key, None),
        order(key, 10**400),
        order(key, float("inf")),
        order(key, 1, user=None),
        order(key, 1, user="\ud83d"),
        order(key, 1, user={}),
        order(key, 1, messageId=None),
        order(key, 1, timestamp="yesterday"),
        order(key, 1, timestamp="0001-01-01T00:00:00Z", sentAt="9999-01-01T00:00:00Z"),
        viewed(key, extra={"variation_name": "pink"}),
        viewed(key, extra={"variation_name": None}),
    ]
    good = call(key, properties={"total": 5, "title": "cut short \ud83d"})
    reply = send(api, *bad, viewed(key), good, 7, None, {"event": []}, sentAt="soon")
    assert [fault["index"] for fault in reply["errors"]] == [
        *range(len(bad)),
        *range(len(bad) + 2, len(bad) + 5),
    ]
    assert control(api, path) == [(1, 5)]
    (check,) = (c for c in status(api, path)["health"] if c["check"] == "rejected_events")
    assert check["state"] == "warn"
    assert f"rejected: {len(bad)}." in check["detail"]
    assert "variation_name" in check["detail"]


@pytest.mark.parametrize("batched", [True, False])
def test_a_visitor_stays_one_unit_after_signing_in(api, key, batched):
    path = register(api, key, revenue(key))
    messages = [
        viewed(key, None, anonymousId=f"{key}-cookie"),
        order(key, "invalid", f"{key}-ann", anonymousId=f"{key}-unrelated"),
        viewed(key, f"{key}-ann", anonymousId=f"{key}-cookie"),
        order(key, 30, f"{key}-ann", anonymousId=f"{key}-cookie"),
        viewed(key, f"{key}-bob", anonymousId=f"{key}-laptop"),
        order(key, 10, f"{key}-bob", anonymousId=f"{key}-phone"),
    ]
    for batch in [messages] if batched else zip(messages):
        send(api, *batch)
    assert control(api, path) == [(2, 20)]


@pytest.mark.parametrize("slow", [timedelta(days=400), -2 * HOUR])
def test_a_wrong_clock_is_corrected_once(api, key, slow):
    path = register(api, key, revenue(key))
    sent_at = (datetime.now(UTC) - slow).isoformat()
    send(api, viewed(key))
    send(api, order(key, 1, at=START + HOUR - slow), sentAt=sent_at)
    send(api, order(key, 2, at=START + 23 * HOUR - slow, sentAt=sent_at))
    send(api, order(key, 4, sentAt=sent_at, receivedAt=START.isoformat()))
    assert control(api, path) == [(1, 7)]


@pytest.mark.parametrize("late", [5, 62, 7200])
def test_a_slow_request_or_a_retry_does_not_put_an_exposure_after_its_outcome(api, key, late):
    path = register(api, key, revenue(key))
    send(api, viewed(key), sentAt=(datetime.now(UTC) - timedelta(seconds=late)).isoformat())
    send(api, order(key, 3, at=START), sentAt=datetime.now(UTC).isoformat())
    assert control(api, path) == [(1, 3)]


def test_a_refund_event_is_taken_off_a_sum_and_converts_nobody(api, key):
    net = revenue(key, track={"event": key, "property": "total", "refund_event": f"{key} back"})
    bought = {"key": "bought", "type": "binary", "window": "P1D", "field": "revenue"}
    path = register(api, key, net, bought)
    send(api, viewed(key), order(key, 100), order(f"{key} back", 30))
    send(api, viewed(key, "v"), order(f"{key} back", -40, "v"))
    assert control(api, path) == [(2, 15), (2, 0.5)]


def test_a_ratio_and_a_rate_share_their_values_with_a_sum(api, key):
    rate = revenue(key, key="bought", type="binary", field="revenue", track={"event": key})
    basket = revenue(key, key="basket", type="ratio", numerator="revenue", denominator="orders")
    path = register(api, key, rate, revenue(key), basket)
    send(api, viewed(key), order(key, 10), order(key, 40))
    assert control(api, path) == [(1, 1), (1, 50), (1, 25)]


def test_without_a_window_a_property_is_the_final_value(api, key):
    metric = revenue(key, window="none", covariate="before")
    path = register(api, key, metric, segments={"platform": ["ios"]})
    exposure = viewed(key, extra={"platform": "ios", "before": 3})
    assert api.post("/v1/track", json=exposure).json()["success"]
    assert send(api, order(key, 0), order(key, 5))["conflicts"] == 1
    assert status(api, path)["segments"][0]["control"]["mean"] == 0
    assert '"before":3' in api.get(f"{path}/log").text


def test_the_write_key_is_checked(api):
    for secret, code in [
        ("wrong", 401),
        (new_key(api, "read"), 403),
        (new_key(api, "ingest"), 200),
    ]:
        assert api.post("/v1/batch", json={"batch": []}, auth=(secret, "")).status_code == code
    assert api.post("/v1/batch", headers={"Authorization": "Basic a"}).status_code == 401


@pytest.mark.parametrize(
    ("body", "code"),
    [(b"", 422), (b'{"batch": 1}', 422), (b"[" * 9999, 422), (b"[%b{}]" % (b"{}," * 100_000), 413)],
    ids=range(4),
)
def test_a_body_that_holds_no_batch_is_refused(api, body, code):
    assert api.post("/v1/batch", content=body).status_code == code


def post_keyless(api, path, body):
    request = api.build_request("POST", path, content=json.dumps(body))
    del request.headers["Authorization"]
    return api.send(request)


@pytest.mark.parametrize("path", ["/v1/batch", "/v1/import", "/v1/import/", "/v1/b", "/b"])
def test_the_write_key_may_be_in_the_body_on_any_librarys_path(api, key, path):
    experiment = register(api, key, revenue(key))
    batch = [viewed(key), order(key, 5), order(key, float("nan"))]
    reply = post_keyless(api, path, {"batch": batch, "writeKey": new_key(api, "ingest")})
    assert (reply.json()["accepted"], reply.json()["rejected"]) == (2, 1)
    assert control(api, experiment) == [(1, 5)]


def test_a_wrong_key_in_the_body_stores_nothing_and_is_not_worth_a_retry(api, key):
    path, good = register(api, key, revenue(key)), new_key(api, "ingest")
    for given, code, word in [
        ({}, 401, "unauthorized"),
        ({"writeKey": [good]}, 401, "unauthorized"),
        ({"writeKey": "wrong"}, 401, "unauthorized"),
        ({"writeKey": new_key(api, "read")}, 403, "forbidden"),
    ]:
        body = {"batch": [viewed(key, extra={"writeKey": good})]} | given
        reply = post_keyless(api, "/v1/batch", body)
        assert (reply.status_code, reply.json()["code"]) == (code, word)
        assert "key" in reply.json()["message"]
    assert status(api, path)["last_event_at"] is None


@pytest.mark.parametrize(
    ("variants", "given", "wanted"),
    [
        (["A", "B"], {"variationId": "B"}, "B"),
        (["A", "B"], {"variationId": "1"}, "B"),
        (["A", "B"], {"variation_id": 0}, "A"),
        (["A", "B"], {"variation_id": 0, "variationName": "B"}, "B"),
        (["A", "B"], {"variation_id": 0, "variation_name": "pink"}, None),
        (["A", "B"], {"variationId": 2}, None),
        (["1", "2"], {"variationId": 1}, "1"),
        (["1", "2"], {"variationId": 0}, None),
    ],
)
def test_an_exposure_may_name_its_variant_as_growthbook_does(api, key, variants, given, wanted):
    path = register(api, key, revenue(key), variants=variants)
    reply = send(api, call("Experiment Viewed", properties={"experimentId": key} | given))
    assert (reply["accepted"], reply["rejected"]) == ((1, 0) if wanted else (0, 1))
    assert status(api, path)["units"] == {name: int(name == wanted) for name in variants}


@pytest.mark.parametrize("path", ["/v1/batch", "/v1/track"])
def test_a_bare_list_is_read_and_nothing_dropped_is_called_accepted(api, key, path):
    register(api, key, revenue(key))
    register(api, f"{key}-totals", source="totals")
    messages = [
        viewed(key),
        viewed(f"{key}-typo"),
        viewed(f"{key}-totals"),
        call("Experiment Viewed"),
        {"unit": "u", "variant": "control"},
        order("Order completed", 5),
        {"type": "identify", "userId": "u"},
    ]
    reply = api.post(path, json=messages).json()
    assert (reply["accepted"], reply["rejected"], reply["ignored"]) == (1, 4, 2)
    assert [fault["index"] for fault in reply["errors"]] == [1, 2, 3, 4]
    assert f"{key}-typo" in reply["errors"][0]["detail"]
    assert "'Order completed'" in reply["warnings"][0]


def test_a_value_that_nothing_reads_is_not_called_accepted(api):
    reply = api.post("/v1/events", json={"unit": "u", "values": {"unheard of": 1}}).json()
    assert (reply["accepted"], reply["ignored"]) == (0, 1)


def test_a_timestamp_may_have_no_seconds(api, key):
    path = register(api, key, revenue(key))
    send(api, viewed(key), order(key, 3, timestamp=(START + HOUR).isoformat(timespec="minutes")))
    assert control(api, path) == [(1, 3)]
