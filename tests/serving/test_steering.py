import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from peekproof.audit.verify import verify
from peekproof.serving import steering
from peekproof.store.tables import metadata
from tests.integrations import wait_for
from tests.live import PURCHASE, Live, health, serving
from tests.serving.test_assignments import assign

THREE = ["control", "green", "red"]


@pytest.fixture(autouse=True)
def _no_wait_for_other_replicas(monkeypatch):
    monkeypatch.setattr(steering, "SPREAD_SECONDS", 0)


def serve(live, expect=200, **change):
    response = live.api.put(f"{live.path}/serving", json=change)
    assert response.status_code == expect, response.text
    return response.json()


def variants(live, units=range(12), **fields):
    return [assign(live.api, live.path, unit, **fields)["variant"] for unit in units]


def ledger(live):
    return live.get("/history")["ledger"]


def test_the_kill_switch_serves_everyone_records_nobody_and_can_be_undone(api):
    live = Live(api)
    split = variants(live)
    assert serve(live, variant="control") == {
        "variant": "control",
        "withdrawn": [],
        "overrides": {},
    }
    assert variants(live, range(20)) == ["control"] * 20
    assert assign(api, live.path, 0)["reason"] == "served"
    assert sum(live.status["units"].values()) == 12
    assert "Everyone is served control" in live.status["summary"]
    page = api.get(f"/experiments/{live.key}").text
    assert "Not serving the split" in page
    assert "so the test is paused" in page
    serve(live, variant=None)
    assert variants(live) == split
    verify(api.get(f"{live.path}/log").content.splitlines())


def test_a_withdrawn_variants_units_get_the_control_and_the_split_stays_even(api):
    live = Live(api, variants=THREE)
    serve(live, withdrawn=["red"])
    replies = [assign(api, live.path, unit) for unit in range(45)]
    own = [reply.get("withdrawn", reply["variant"]) for reply in replies]
    assert {r["variant"] for r in replies if "withdrawn" in r} == {"control"}
    assert live.status["units"] == {name: own.count(name) for name in THREE}
    assert serve(live, overrides={"qa": "red"})["withdrawn"] == ["red"]


@pytest.mark.parametrize("earlier", [[], ["green"]])
def test_withdrawing_a_shipped_variant_takes_it_from_everyone(api, earlier):
    live = Live(api, variants=THREE)
    variants(live)
    serve(live, withdrawn=earlier)
    live.post("/stop", {"ship": "green"})
    assert serve(live, overrides={"qa": "red"})["variant"] == "green"
    assert serve(live, withdrawn=["green"])["variant"] == "control"
    assert set(variants(live, range(20))) == {"control"}
    assert serve(live, variant="green")["variant"] == "green"
    assert serve(live, withdrawn=["red"])["variant"] == "green"
    verify(api.get(f"{live.path}/log").content.splitlines())


def test_an_override_is_never_analysed_or_logged_and_erasure_removes_it(api):
    live = Live(api)
    serve(live, overrides={"tester@example.com": "green", "7": "green"}, variant="control")
    assert assign(api, live.path, 7) == {"variant": "green", "reason": "override"}
    serve(live, variant=None)
    assert live.send({"unit": 7, "variant": "green", "values": {"purchase": 1}})["after_stop"] == 1
    assert (live.status["units"]["green"], live.status["serving"]["overrides"]) == (0, 2)
    log = api.get(f"{live.path}/log")
    assert "tester" not in log.text + str(ledger(live)) + str(live.status)
    verify(log.content.splitlines())

    assert api.delete("/v1/units/tester@example.com").json() == {"experiments": [live.key]}
    assert live.get("/serving")["overrides"] == {"7": "green"}
    with api.app.state.service.database.read() as connection:
        assert "tester" not in str(
            [connection.execute(select(t)).all() for t in metadata.sorted_tables]
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"variant": "blue"}, "Unknown variant 'blue'"),
        ({"variant": "green", "withdrawn": ["control"]}, "control cannot be withdrawn"),
        ({"variant": "green", "overrides": {"qa": "blue"}}, "Unknown variant 'blue'"),
        ({"variant": "blue", "overrides": {"qa": "green"}}, "Unknown variant 'blue'"),
        ({"overrides": dict.fromkeys(map(str, range(101)), "green")}, "at most 100"),
        ({"variant": "green", "withdrawn": ["green"]}, "both served to everyone and withdrawn"),
        ({"varient": "green"}, "Unknown field"),
    ],
)
def test_a_wrong_change_names_its_cause_and_changes_nothing(api, change, cause):
    live = Live(api)
    assert cause in serve(live, 422, **change)["detail"]
    assert live.get("/serving") == {"variant": None, "withdrawn": [], "overrides": {}}
    assert len(ledger(live)) == 1


def test_shipping_serves_everyone_even_once_archived_and_the_history_names_the_key(api):
    live = Live(api)
    key = api.post("/v1/keys", json={"name": "growth", "role": "editor"}).json()
    editor = {"Authorization": f"Bearer {key['secret']}"}
    assert "Unknown variant" in live.post("/stop", {"ship": "blue"}, 422)["detail"]
    assert live.status["state"] == "running"
    api.post(f"{live.path}/stop", json={"ship": "green"}, headers=editor).raise_for_status()
    live.post("/archive")
    assert (set(variants(live)), live.status["serving"]["shipped"]) == ({"green"}, "green")
    serve(live, variant="control")
    assert set(variants(live)) == {"control"}
    admin = "PEEKPROOF_ADMIN_KEY"
    assert [entry["by"] for entry in ledger(live)] == [admin, f"growth ({key['id']})", admin, admin]


def test_an_audience_leaves_units_out_and_counts_missing_attributes(api):
    live = Live(api, audience={"country": ["DE", "AT"], "tier": [2, True]})

    def reason(unit, **attributes):
        return assign(api, live.path, unit, attributes=attributes)["reason"]

    assert reason("a", country="DE", tier=2.0) == reason("b", country=["AT"], tier=True)
    assert reason("a") == "enrolled"
    assert reason("c", country="FR", tier=2) == reason("d", country="DE") == "outside_audience"
    wait_for(lambda: health(live.status) == {"missing_attributes": "warn"})
    assert "audience: 1." in live.status["health"][-1]["detail"]
    verify(api.get(f"{live.path}/log").content.splitlines())


def test_a_layer_keeps_running_experiments_apart(api, key):
    low, high = (Live(api, layer={"key": key, "range": r}) for r in ([0, 0.5], [0.5, 1]))
    assert all(
        (a is None) != (b is None) for a, b in zip(variants(low), variants(high), strict=True)
    )
    overlap = low.plan | {"key": key, "layer": {"key": key, "range": [0.2, 0.3]}}
    refusal = api.post("/v1/experiments", json=overlap)
    assert (refusal.status_code, low.key in refusal.json()["detail"]) == (409, True)
    low.post("/stop")
    assert api.post("/v1/experiments", json=overlap).status_code == 201


def test_a_replacement_keeps_what_is_served_and_the_labels_and_is_noted(api):
    live = Live(api, share=0.5, owner="growth")
    api.put(f"{live.path}/traffic", json={"share": 0.1})
    serve(live, variant="control", overrides={"qa": "green"})
    assert api.put(live.path, json=live.plan | {"variants": ["control", "b"]}).status_code == 409
    assert api.put(live.path, json=live.plan | {"key": "other"}).status_code == 422
    assert live.get() == live.registered

    replaced = api.put(live.path, json=live.plan | {"variants": THREE}).json()
    assert replaced["fingerprint"] != live.registered["fingerprint"]
    assert (replaced["owner"], live.status["traffic_share"]) == ("growth", 0.1)
    assert (list(live.status["units"]), variants(live, ["qa", 1])) == (THREE, ["green", "control"])
    assert [entry["kind"] for entry in ledger(live)][:4] == [
        "register",
        "traffic",
        "serve",
        "replace",
    ]
    verify(api.get(f"{live.path}/log").content.splitlines())


def test_labels_are_no_part_of_the_plan(api):
    live = Live(api, owner="growth", tags=["q1"])
    live.send({"unit": 1, "variant": "green"})
    edited = api.patch(live.path, json={"owner": None, "notes": "Ask first."}).json()
    assert edited == live.registered | {"owner": None, "notes": "Ask first."}
    (listed,) = [i for i in api.get("/v1/experiments").json()["items"] if i["key"] == live.key]
    assert listed["tags"] == ["q1"]
    plan = {name: field for name, field in live.plan.items() if name != "owner"}
    for tags in (["q2"], []):
        again = api.post("/v1/experiments", json=plan | {"tags": tags})
        assert (again.status_code, again.json()) == (200, edited | {"tags": tags})
    assert api.post("/v1/experiments", json=plan | {"alpha": 0.1, "owner": "x"}).status_code == 409
    assert live.get() == edited | {"tags": []}


def test_another_replica_follows_a_change_a_replacement_and_a_deletion(database, database_url):
    with serving(database_url) as one, serving(database_url) as other:
        live = Live(one)
        serve(live, variant="control")
        assert assign(other, live.path, 1)["variant"] == "control"
        serve(live, variant="green")
        time.sleep(1)
        assert assign(other, live.path, 1)["variant"] == "green"
        assert one.delete(live.path).status_code == 204
        wait_for(lambda: other.get(live.path).status_code == 404)
        one.post("/v1/experiments", json=live.plan | {"variants": ["a", "b"]}).raise_for_status()
        assert assign(other, live.path, 1)["variant"] in ("a", "b")


def test_a_first_event_that_races_a_replacement_is_neither_lost_nor_misread(database, database_url):
    with serving(database_url) as one, serving(database_url) as other, ThreadPoolExecutor() as pool:
        for delay in (0, 0.03, 0.1, 0.2):
            live = Live(one)
            other.get(live.path).raise_for_status()
            swapped = live.plan | {"variants": ["green", "control"]}
            replacing = pool.submit(one.put, live.path, json=swapped)
            time.sleep(delay)
            event, path = {"unit": 1, "variant": "green"}, f"{live.path}/events"
            wait_for(lambda path=path, event=event: other.post(path, json=event).is_success)
            assert replacing.result().status_code in (200, 409)
            assert live.status["units"] == {"control": 0, "green": 1}


def test_a_shared_outcome_neither_blocks_a_replacement_nor_counts_in_a_pause(api, key):
    live = Live(api, PURCHASE | {"field": key})
    api.post("/v1/events", json={"unit": "stranger", "values": {key: 1}}).raise_for_status()
    assert api.put(live.path, json=live.plan | {"alpha": 0.1}).status_code == 200
    variants(live)
    api.post("/v1/events", json={"unit": 0, "values": {key: 1}}).raise_for_status()
    serve(live, variant="green")
    api.post("/v1/events", json=[{"unit": n, "values": {key: 1}} for n in range(1, 12)])
    assert sum(live.result[arm]["observed"]["n"] for arm in ("control", "treatment")) == 1


def test_totals_fix_the_plan_even_once_they_are_taken_back(api):
    live, arm = Live(api, source="totals"), {"n": 100, "mean": 0.2}
    live.post("/totals", {"totals": {"purchase": {"control": arm, "green": arm}}})
    live.post("/totals/retract", {"reason": "The query was wrong."})
    assert api.delete(live.path).status_code == 409
