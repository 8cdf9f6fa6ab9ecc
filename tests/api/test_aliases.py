"""One person with two ids, through the routes."""

import json

import pytest
from prometheus_client import REGISTRY
from sqlalchemy import select

import peekproof
from peekproof.audit.verify import verify
from peekproof.store import tables
from peekproof.units.intake import event_id, unit_key
from peekproof.units.records import EVENT_IDS
from tests.live import Live, at, counts, on_sqlite, plan, serving
from tests.service.test_aliases import exposure
from tests.service.test_sharing import DAILY, order, rows


def alias(api, unit, was):
    return api.post("/v1/aliases", json={"unit": unit, "was": was})


def variant(live, unit):
    return live.post("/assignments", {"unit": unit})["variant"]


def test_visitors_keep_their_variants_on_any_replica_after_signing_in(database, database_url):
    with serving(database_url) as api, serving(database_url) as other:
        live = Live(api, DAILY)
        first = [variant(live, f"visitor-{n}") for n in range(20)]
        lines = (json.dumps({"unit": n, "was": f"visitor-{n}"}) for n in range(20))
        assert other.post("/v1/aliases", content="\n".join(lines)).json()["accepted"] == 20
        assert [variant(live, n) for n in range(20)] == first
        for n, own in enumerate(first):
            asked = {"context": {"targetingKey": str(n)}}
            one = other.post(f"/ofrep/v1/evaluate/flags/{live.key}", json=asked).json()
            (listed,) = other.post("/ofrep/v1/evaluate/flags", json=asked).json()["flags"]
            assert one["value"] == listed["value"] == own
        assert live.status["units"] == {name: first.count(name) for name in ("control", "green")}
        alias(api, 3, "phone").raise_for_status()
        assert (variant(live, "phone"), sum(live.status["units"].values())) == (first[3], 20)


def test_what_is_refused_is_said_and_counted(api, key):
    def taken():
        return REGISTRY.get_sample_value("peekproof_aliases_total", {"fate": "taken"})

    before, sent = taken(), [{"unit": f"{key}-{user}", "was": key} for user in "aab"]
    response = api.post("/v1/aliases", json=sent)
    reply = response.json()
    assert response.status_code == 422
    assert [reply[count] for count in ("accepted", "duplicates", "rejected")] == [1, 1, 1]
    assert [(fault["index"], "shared device" in fault["detail"]) for fault in reply["errors"]] == [
        (2, True)
    ]
    assert taken() == before + 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"unit": "a"}', "`was`"),
        ('[{"unit": "a", "was": "b"}, {"unit": "", "was": "c"}]', "[1].unit"),
        ('{"unit": "a", "was": "b", "time": 1}', "`time`"),
        ('{"unit": "\\ud83d", "was": "b"}', "No alias was taken"),
        ("unit,was", "No alias was taken"),
    ],
)
def test_a_bad_body_names_its_fault(api, body, cause):
    response = api.post("/v1/aliases", content=body)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True)


@pytest.mark.parametrize("erased", ["ann", "tablet"])
def test_erasing_either_id_erases_both_and_the_link(database, database_url, erased):
    with serving(database_url) as api:
        live, ids = Live(api, DAILY), ["ann", "tablet", "phone"]
        live.send([exposure(id, hours=n) for n, id in enumerate(reversed(ids))])
        live.send([order(id, 1, hours=5) for id in ids])
        api.post("/v1/events", json=[order(id, 2, hours=5) for id in ids]).raise_for_status()
        for was in ids[1:]:
            alias(api, "ann", was).raise_for_status()
        assert counts(live.send(order("ann", 1, 7, hours=5))) == {"conflicts": 1}
        api.put(f"{live.path}/serving", json={"overrides": {"phone": "green"}}).raise_for_status()
        hashes = [f"{event_id(unit_key(id), n) % EVENT_IDS:x}" for id in ids for n in (1, 2)]

        def log():
            return api.get(f"{live.path}/log").text

        assert all(each in log() for each in hashes)
        assert not any(id in log() or unit_key(id).hex() in log() for id in ids)
        assert api.delete(f"/v1/units/{erased}").json() == {"experiments": [live.key]}
        for table in (tables.aliases, tables.outcomes, tables.memberships):
            assert rows(database, table) == 0
        with database.read() as connection:
            assert not set(connection.scalars(select(tables.units.c.key))) & {*map(unit_key, ids)}
        assert not any(each in log() for each in hashes)
        assert live.get("/serving")["overrides"] == {}
        live.settle(days=2)
        assert verify(log().encode().splitlines()).results[0].treatment.observed.mean == 30


def test_python_takes_aliases_too():
    test = peekproof.Experiment(plan(DAILY))
    test.send([exposure("tablet"), exposure("ann", "control", hours=1), order("ann", hours=2)])
    assert test.link({"unit": "ann", "was": "tablet"}).accepted == 1
    with pytest.warns(UserWarning, match="shared device"):
        assert test.link([{"unit": "bob", "was": "tablet"}]).rejected == 1
    test.settle()
    assert test.status.units == {"control": 0, "green": 1}
    assert test.status.results[0].treatment.observed.mean == 5


@on_sqlite
@pytest.mark.parametrize(("device", "verdict"), [("site", "better"), ("app", "inconclusive")])
def test_a_call_that_names_the_exposed_visitor_owes_nothing_to_a_sign_in(api, key, device, verdict):
    """Half of the users order, and green signs in ten visitors to the control's four."""
    metric = {"key": "bought", "type": "binary", "window": "P1D", "track": {"event": key}}
    live, batch = Live(api, metric, min_duration="none", sample_size=240), []
    for n in range(240):
        ids = {"userId": f"{key}-{n}", "anonymousId": f"{key}-site-{n}"}
        viewed = {"experiment_id": live.key, "variation_id": n % 2}
        seen = {"event": "Experiment Viewed", "properties": viewed, "timestamp": at(days=1)}
        batch.append(seen | {"anonymousId": ids["anonymousId"]})
        if n % 2 or n // 2 % 10 < 4:
            batch.append(ids | {"type": "identify"})
            bought = {"event": key, "anonymousId": f"{key}-{device}-{n}", "timestamp": at(hours=25)}
            batch += [ids | bought] * (n // 20 % 2)
    assert api.post("/v1/batch", json={"batch": batch}).json()["rejected"] == 0
    live.post("/settle", {"through": at(days=3)})
    assert live.status["verdict"] == verdict
    assert live.status["results"][0]["widened_by_aliases"] == (device == "app")
