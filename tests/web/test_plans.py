"""What the planner's and the catalogue's forms send, and what they are answered."""

import html
import re
from urllib.parse import parse_qs

import pytest

from peekproof.design.metric_types import TYPES, Mean
from peekproof.web.forms import FormFields, typed_number
from tests.live import PURCHASE, Live, rate, units
from tests.web.test_pages import FORM

pytestmark = pytest.mark.parametrize("api", ["sqlite"], indirect=True)

AMOUNT = {"type": "mean", "window": "P7D"}


def words(reply):
    return " ".join(html.unescape(re.sub("<.*?>", "", reply.text)).split())


def blamed(reply):
    return re.findall(r'data-field="(.*?)" data-position="(\d+)"', reply.text)


def registered(api, key, fields):
    reply = api.post("/plan", data=FORM | {"key": key} | fields)
    assert reply.status_code == 201, words(reply)
    return api.get(f"/v1/experiments/{key}").json()["registration"]


def guarded(margin, scale="relative"):
    guardrail = {"key": "stay", "type": "binary", "role": "guardrail", "window": "none"}
    guardrail |= {"baseline": "2", "effect": margin}
    pairs = {f"metric.{name}": [FORM[f"metric.{name}"], v] for name, v in guardrail.items()}
    return FORM | pairs | {"metric.scale": ["relative", scale], "key": "guarded"}


def test_a_new_type_needs_nothing_of_the_pages(api, request):
    request.addfinalizer(lambda: TYPES.pop("peak"))

    class Peak(Mean):
        name, fields = "peak", ("field", "sd", "covariate")

    assert '<option value="peak" data-takes="field sd covariate amount">' in api.get("/plan").text
    fields = {"key": "peaked", "metric.type": "peak", "metric.sd": "3", "metric.window": "P1D"}
    assert "The mean peak of purchase" in words(api.post("/plan/review", data=FORM | fields))
    assert registered(api, "peaked", fields)["metrics"][0]["type"] == "peak"


def test_it_says_what_sets_the_size(api):
    alone, tight = (words(api.post("/plan/preview", data=form)) for form in (FORM, guarded("3")))
    assert "purchase sets the size: a gain of 10% must be found" in alone
    sizes = [int(re.search(r"sample([\d,]+)", t)[1].replace(",", "")) for t in (alone, tight)]
    times = f"{sizes[1] / sizes[0]:.0f} times"
    assert f"stay sets the size: it must rule out harm of 3%. That takes {times}" in tight
    assert "purchase sets" in words(api.post("/plan/review", data=guarded("60")))


@pytest.mark.parametrize(("points", "warned"), [("1", False), ("2", True), ("5", True)])
def test_a_guardrail_that_cannot_be_crossed_is_questioned(api, points, warned):
    review = words(api.post("/plan/review", data=guarded(points, "absolute")))
    assert ("guards nothing" in review) == warned


@pytest.mark.parametrize(
    ("typed", "doubt"), [("95", "choose “Lower is better”"), ("0,95", "If you meant 95%, type 95.")]
)
def test_a_likely_slip_in_a_quantile_is_questioned(api, typed, doubt):
    fields = {"metric.type": "quantile", "metric.quantile": typed, "metric.sd": "3"}
    assert doubt in words(api.post("/plan/preview", data=FORM | fields))


@pytest.mark.parametrize("field", ["share", "first_day_share"])
def test_a_share_typed_as_a_fraction_is_questioned(api, field):
    assert "If you meant 50%" in words(api.post("/plan/preview", data=FORM | {field: "0.5"}))


def test_an_audience_and_a_layer_are_shown_and_registered(api, key):
    fields = {"audience": "country: DE, AT\r\nplan: pro", "share": "12,5", "on_alarm": "withdraw"}
    fields |= {"layer": key, "layer_from": "0", "layer_to": "40"}
    review = words(api.post("/plan/review", data=FORM | {"key": key} | fields))
    for fact in ("country: DE, AT", f"0% to 40% of {key}", "12.5% of the traffic", "is withdrawn"):
        assert fact in review
    registration = registered(api, key, fields)
    assert registration["audience"] == {"country": ["DE", "AT"], "plan": ["pro"]}
    assert (registration["layer"]["range"], registration["share"]) == ([0, 0.4], 0.125)
    assert f"In use: 0% to 40% of {key} by {key}" in words(api.get("/plan"))
    fields |= {"key": f"{key}-next", "layer_from": "30", "layer_to": "100"}
    for path in ("/plan/review", "/plan"):
        reply = api.post(path, data=FORM | fields)
        assert (reply.status_code, blamed(reply)) == (409, [("layer", "0")])
        assert f"{key} is running on 0% to 40%" in words(reply)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"audience": "DE, AT"}, "audience"),
        ({"audience": "key.1: 2"}, "audience"),
        ({"layer": "two words"}, "layer"),
        ({"layer": "a", "layer_from": "50", "layer_to": "50"}, "layer_to"),
        ({"share": "101"}, "share"),
        ({"metric.use": "gone"}, "metric.use"),
        ({"metric.window": "other", "metric.window_length": ""}, "metric.window_length"),
        ({"metric.window": "other", "metric.window_length": "1 m"}, "metric.window_length"),
        ({"metric.window": "other", "metric.window_length": "2 months"}, "metric.window_length"),
        ({"metric.window": "P1D", "metric.delay": "9999"}, "metric.delay"),
        ({"metric.type": "funnel", "metric.steps": "cart"}, "metric.steps"),
        ({"metric.type": "funnel", "metric.steps": "", "metric.window": "P1D"}, "metric.steps"),
        ({"metric.type": "funnel", "metric.steps": "a, a", "metric.window": "P1D"}, "metric.steps"),
        ({"metric.type": "funnel", "metric.steps": "a, b"}, "metric.window"),
        ({"metric.type": "quantile", "metric.quantile": ""}, "metric.quantile"),
        ({"metric.type": "quantile", "metric.quantile": "100"}, "metric.quantile"),
        ({"metric.type": "mean", "metric.cap_quantile": "0.99"}, "metric.cap_quantile"),
        ({"metric.type": "mean", "metric.cap_low": "5", "metric.cap_high": "1"}, "metric.cap_high"),
    ],
)
def test_a_fault_finds_its_field(api, key, fields, field):
    reply = api.post("/plan/review", data=FORM | {"key": key} | fields)
    assert (reply.status_code, blamed(reply)) == (422, [(field, "0")])
    assert not re.search(r"[`{]|P7D|/v1/", words(reply))


@pytest.mark.parametrize(
    ("typed", "iso"), [("7", "P7D"), ("1,5 Days", "P1.5D"), ("36h", "PT36H"), ("5 min", "PT5M")]
)
def test_times_are_typed_in_words(api, key, typed, iso):
    fields = {"metric.window": "other", "metric.window_length": typed, "metric.delay": typed}
    (metric,) = registered(api, key, fields)["metrics"]
    assert (metric["window"], metric["delay"]) == (iso, iso)


def test_a_picked_metric_takes_its_learnt_baseline_unless_one_is_typed(api, key):
    api.put(f"/v1/metrics/{key}", json={"type": "binary", "window": "none"})
    past = Live(api, PURCHASE | {"key": key})
    past.send(units(key, control=rate(0.25, 200), green=rate(0.25, 200)))
    past.post("/stop", {})
    assert f"25.00% From {past.key}" in words(api.get("/catalogue"))
    picked = {"metric.use": key, "metric.key": "", "metric.type": "", "metric.window": ""}
    for typed, baseline in (("", 0.25), ("4", 0.04)):
        (metric,) = registered(api, key + typed, picked | {"metric.baseline": typed})["metrics"]
        assert (metric["key"], metric["baseline"]) == (key, baseline)


def test_only_what_was_reviewed_is_frozen(api, key):
    api.put(f"/v1/metrics/{key}", json=AMOUNT | {"sd": 5})
    form = FORM | {"key": key, "metric.use": key}
    form["reviewed"] = re.search(r'value="(\w{64})"', api.post("/plan/review", data=form).text)[1]
    api.put(f"/v1/metrics/{key}", json=AMOUNT | {"sd": 5, "window": "P1D"})
    assert "Review it again" in api.post("/plan", data=form).text
    api.put(f"/v1/metrics/{key}", json=AMOUNT | {"sd": 5})
    assert api.post("/plan", data=form).status_code == 201


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "binary", "window": "PT36H", "baseline": 0.01234, "mde": {"relative": 0.1}},
        {"type": "funnel", "window": "P7D", "steps": ["a", "b"], "step_events": ["A", "B"]},
        {"type": "quantile", "window": "P1D", "quantile": 0.999, "quantile_sd": 900.0},
        {"type": "mean", "window": "P7D", "cap": {"quantile": 0.99}},
        {"type": "funnel", "window": "P7D", "steps": ["a, first", 'the "b"']},
        {"type": "ratio", "window": "none", "numerator": "a", "denominator": "b", "sd": 1.234},
        AMOUNT | {"delay": "P7D", "cap": [0, None], "direction": "decrease", "covariate": "x"},
        AMOUNT | {"covariate": "none", "cap": {"quantile": 0.999}},
        {"type": "quantile", "window": "P1D", "quantile": 0.95, "quantile_sd": 12.5},
        AMOUNT | {"covariate": ["history", "age"], "correlation": 0.5},
        AMOUNT | {"field": "x", "track": {"event": "Paid", "property": "p", "refund_event": "R"}},
    ],
)
def test_an_edit_changes_nothing_that_was_not_touched(api, key, definition):
    api.put(f"/v1/metrics/{key}", json=definition | {"description": "Old"}).raise_for_status()
    path = f"/catalogue/metric?key={key}"
    draft = parse_qs(html.unescape(re.search('data-draft="(.*?)"', api.get(path).text)[1]))
    assert api.post(path, data=draft | {"metric.description": "New"}).status_code == 201
    entry = api.get(f"/v1/metrics/{key}").json()
    assert (entry["definition"], entry["description"]) == (definition, "New")


def test_a_new_metric_overwrites_none_and_can_be_deleted(api, key):
    form = {"metric.key": key, "metric.type": "mean"}
    assert api.post("/catalogue/metric", data=form).status_code == 201
    for name, status in ((key, 409), ("two words", 422), ("", 422)):
        reply = api.post("/catalogue/metric", data=form | {"metric.key": name})
        assert (reply.status_code, blamed(reply)) == (status, [("metric.key", "0")])
    api.post(f"/catalogue/{key}/delete")
    assert api.get(f"/v1/metrics/{key}").status_code == 404


def test_a_figure_is_read_back_as_it_is_written(api):
    for value in (0, 1.234, -999.999, 1234, 0.07, 1e-9, 1e20, 1 / 3):
        assert FormFields({"x": typed_number(value)}).number("x") == value
        assert FormFields({"x": typed_number(value, percent=True)}).percent("x") == value
