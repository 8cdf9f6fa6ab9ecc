import pytest
from openfeature import api as openfeature
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

from tests.integrations import new_key, register, status

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture(scope="module")
def flags(server):
    headers = {"Authorization": f"Bearer {new_key(server.client, 'ingest')}"}
    openfeature.set_provider(OFREPProvider(server.url, headers_factory=lambda: headers))
    yield openfeature.get_client()
    openfeature.clear_providers()


def test_the_provider_takes_an_experiment_from_exposure_to_verdict(server, flags, key):
    path = register(server.client, key, sample_size=200, segments={"member": ["true", "false"]})
    for unit in range(200):
        context = EvaluationContext(f"üser-{unit}", {"member": unit < 50, "email": "unread"})
        details = flags.get_string_details(key, "unassigned", context)
        assert (details.reason, details.variant) == ("SPLIT", details.value)
        bought = unit % 10 < {"control": 2, "green": 8}[details.value]
        outcome = {"unit": f"üser-{unit}", "values": {"purchase": bought}}
        server.client.post(f"{path}/events", json=outcome)
    assert "minimum duration, 7 days" in status(server.client, path)["summary"]
    server.client.post(f"{path}/stop")
    found = status(server.client, path)
    assert (found["verdict"], found["winner"]) == ("better", "green")
    assert [s["control"]["n"] + s["treatment"]["n"] for s in found["segments"]] == [50, 150]


def test_a_unit_that_is_not_enrolled_gets_the_default_and_no_error(server, flags, key):
    path = register(server.client, key)
    server.client.put(f"{path}/traffic", json={"share": 0})
    details = flags.get_string_details(key, "mine", EvaluationContext("u"))
    assert (details.value, details.reason, details.error_code) == ("mine", "STATIC", None)
    server.client.post(f"{path}/stop", json={})
    details = flags.get_string_details(key, "mine", EvaluationContext("u"))
    assert (details.value, details.reason, details.error_code) == ("mine", "DISABLED", None)


def test_the_javascript_provider_gets_the_control_as_it_needs_a_value(api, key):
    path = register(api, key)
    api.put(f"{path}/traffic", json={"share": 0})
    asked = {"context": {"targetingKey": "u"}}
    flag = api.post(f"{FLAGS}/{key}", json=asked, headers={"User-Agent": "node"}).json()
    assert (flag["value"], flag["reason"], flag["variant"]) == ("control", "STATIC", "")
    assert status(api, path)["units"] == {"control": 0, "green": 0}


def test_the_provider_understands_refusals(server, flags, key):
    register(server.client, key)
    register(server.client, f"{key}-paired", design="paired")
    for flag, context, code in [
        ("nowhere", EvaluationContext("u"), ErrorCode.FLAG_NOT_FOUND),
        (key, None, ErrorCode.TARGETING_KEY_MISSING),
        (key, EvaluationContext("u" * 300), ErrorCode.INVALID_CONTEXT),
        (f"{key}-paired", EvaluationContext("u"), ErrorCode.GENERAL),
    ]:
        details = flags.get_string_details(flag, "mine", context)
        assert (details.value, details.error_code) == ("mine", code)
        assert details.error_message.endswith(".")


def test_refusals_have_the_protocols_shape(api, key):
    register(api, key)
    broken = api.post(f"{FLAGS}/{key}", content=b"{")
    assert broken.status_code == 400
    assert broken.json().items() >= {"key": key, "errorCode": "PARSE_ERROR"}.items()
    for secret, code in [
        ("wrong", 401),
        (new_key(api, "read"), 403),
        (new_key(api, "ingest"), 400),
    ]:
        refusal = api.post(FLAGS, json={}, headers={"X-API-Key": secret, "Authorization": ""})
        assert (refusal.status_code, set(refusal.json())) == (code, {"errorCode", "errorDetails"})


def test_bulk_evaluation_agrees_but_exposes_nobody(api, key):
    path = register(api, key)
    register(api, f"{key}-paired", design="paired")
    api.post(f"{path}/events", json=[{"unit": unit, "variant": "green"} for unit in range(5)])

    def bulk(unit, **headers):
        return api.post(FLAGS, json={"context": {"targetingKey": unit}}, headers=headers)

    def ours(unit):
        (flag,) = (flag for flag in bulk(unit).json()["flags"] if flag["key"].startswith(key))
        return flag

    assert {ours(unit)["value"] for unit in range(5)} == {"green"}
    foretold = ours("new")
    assert status(api, path)["units"] == {"control": 0, "green": 5}
    assert api.post(f"{FLAGS}/{key}", json={"context": {"targetingKey": "new"}}).json() == foretold

    unchanged = {"If-None-Match": bulk("other").headers["etag"]}
    assert bulk("other", **unchanged).status_code == 304
    api.post(f"{path}/stop", json={})
    assert bulk("other", **unchanged).status_code == 200


def test_a_whole_number_sent_as_a_float_finds_its_segment(api, key):
    path = register(api, key, segments={"tier": ["1", "2.0"]})
    for unit in range(20):
        context = {"targetingKey": unit, "tier": 1.0 if unit < 15 else 2.0}
        api.post(f"/ofrep/v1/evaluate/flags/{key}", json={"context": context})
        api.post(f"{path}/events", json={"unit": unit, "values": {"purchase": unit % 2}})
    found = status(api, path)["segments"]
    assert [s["control"]["n"] + s["treatment"]["n"] for s in found] == [15, 5]
