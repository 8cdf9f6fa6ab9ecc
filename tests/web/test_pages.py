import csv
import html
import json
import re
import shlex
from urllib.parse import urlencode

import numpy as np
import pytest

from peekproof.design.metric import Metric
from peekproof.looks.results import Result
from peekproof.web import wording
from peekproof.web.intervals import rows_of
from tests.cli.test_compare import ANSWERED
from tests.integrations import wait_for
from tests.live import BASKET, CRASH, PURCHASE, REVENUE, Live, around, at, rate, units, with_values

SIZED = PURCHASE | {"baseline": 0.2, "mde": {"relative": 0.5}}
FORM = {
    "variant.name": ["old", "new"],
    "variant.weight": ["50", "50"],
    "metric.key": "purchase",
    "metric.type": "binary",
    "metric.role": "primary",
    "metric.window": "none",
    "metric.baseline": "10",
    "metric.effect": "10",
    "prior_sd": "",
    "min_days": "",
}

pytestmark = pytest.mark.parametrize("api", ["sqlite"], indirect=True)


def page_of(live, query=""):
    reply = live.api.get(f"/experiments/{live.key}{query}")
    assert reply.status_code == 200
    return html.unescape(reply.text)


def line_of(live):
    return live.api.get("/", params={"search": live.key}).text


def charts_of(live, query=""):
    found = re.findall(r"data-chart='(.*?)'>", page_of(live, query))
    return [{s["label"]: s["data"] for s in json.loads(c)["series"][::-1]} for c in found]


@pytest.mark.parametrize(
    ("metric", "control", "green", "verdict", "advice"),
    [
        (PURCHASE, rate(0.2, 300), rate(0.5, 300), "better", "Ship green"),
        (PURCHASE, rate(0.5, 300), rate(0.2, 300), "worse", "Send all traffic to control"),
        (SIZED, rate(0.2, 400), rate(0.2, 400), "futile", "next idea"),
        (PURCHASE, rate(0.2, 500), rate(0.2, 500), "inconclusive", "on other grounds"),
        (PURCHASE, rate(0.2, 100), rate(0.2, 100), "continue", "Keep it running"),
        (PURCHASE, rate(0.2, 100), rate(0.2, 400), "invalid", "Ship nothing"),
    ],
)
def test_each_verdict_is_given_in_words(api, metric, control, green, verdict, advice):
    live = Live(api, metric)
    live.send(units(control=control, green=green))
    status, page = live.status, page_of(live)
    assert status["verdict"] == verdict
    summary = status["summary"].removeprefix("No decision yet: ")
    assert page.index(summary) < page.index(advice) < page.index("<table")
    assert status["fingerprint"] in page
    assert f"{wording.LABELS[verdict]}</span>" in line_of(live)
    assert ('class="bar' in line_of(live)) == (verdict != "invalid")


def test_a_fixed_experiment_stays_blind(api):
    live = Live(api, method={"type": "fixed"})
    live.send(units(control=rate(0.23, 400), green=rate(0.47, 400)))
    for text in (page_of(live), line_of(live), page_of(live, "/results.csv")):
        assert not re.search(r'23\.00%|47\.00%|0\.23\b|0\.47\b|data-chart|class="bar', text)
    live.send(units(control=rate(0.23, 100), green=rate(0.47, 100)))
    assert "47.00%" in page_of(live)


def test_the_charts_agree_with_the_status(api):
    live = Live(api, PURCHASE, CRASH, sample_size=4000)
    events = units(control=rate(0.2, 900), green=rate(0.3, 900))
    live.send(with_values(events, "crash", control=rate(0.05, 900), green=rate(0.05, 900)))
    result = live.result
    interval, statistic = charts_of(live)
    assert interval["Lower bound"][-1] == {"x": 1800, "y": 100 * result["difference"]["lower"]}
    (decision,) = statistic["Decision"]
    assert decision["x"] == result["decision"]["units"]
    boundary = {point["x"]: point["y"] for point in statistic["Better"]}
    assert all(p["y"] < boundary[p["x"]] for p in statistic["Statistic"] if p["x"] < decision["x"])
    assert statistic["Worse"][-1]["y"] == -statistic["Better"][-1]["y"]

    interval, statistic = charts_of(live, "?chart=1")
    assert interval["Margin"][0]["y"] == pytest.approx(10)
    assert statistic["Safe"][-1]["y"] < 0
    assert statistic["Decision"][0]["y"] < 0


def test_a_broken_guardrail_crosses_its_boundary(api):
    live = Live(api, PURCHASE, CRASH, sample_size=4000)
    events = units(control=rate(0.2, 900), green=rate(0.2, 900))
    live.send(with_values(events, "crash", control=rate(0.05, 900), green=rate(0.25, 900)))
    statistic = charts_of(live, "?chart=1")[1]
    (decision,) = statistic["Decision"]
    xs, ys = ([point[axis] for point in statistic["Worse"]] for axis in "xy")
    assert decision["y"] == pytest.approx(np.interp(decision["x"], xs, ys), abs=0.2)


@pytest.mark.parametrize("windows", [("P7D", "P1D"), ("P1D", "P7D")])
def test_a_guardrail_with_another_window_is_charted_by_its_own_units(api, windows):
    metrics = (m | {"window": w} for m, w in zip((PURCHASE, CRASH), windows, strict=True))
    live, events = Live(api, *metrics, sample_size=8000), []
    for n, crashes in enumerate(zip(rate(0.05, 1800), rate(0.22, 1800), strict=True)):
        for variant, crash in zip(("control", "green"), crashes, strict=True):
            unit, day = f"{variant}-{n}", n / 150
            late = day + n % 7 * (0.9 if windows[1] == "P7D" else 0.1)
            events += [
                {"unit": unit, "variant": variant, "time": at(days=day)},
                {"unit": unit, "values": {"purchase": n % 5 == 0}, "time": at(days=day + 0.9)},
                {"unit": unit, "values": {"crash": crash}, "time": at(days=late)},
            ]
    live.send(sorted(events, key=lambda event: event["time"]))
    live.settle(days=12)
    statistic = charts_of(live, "?chart=1")[1]
    (decision,) = statistic["Decision"]
    (entry,) = (e for e in live.get("/history")["ledger"] if e["verdict"] == "worse")
    xs, ys = ([point[axis] for point in statistic["Worse"]] for axis in "xy")
    assert np.interp(decision["x"], xs, ys) == pytest.approx(entry["boundary"], abs=0.1)
    before = [p for p in statistic["Statistic"] if p["x"] < decision["x"]]
    assert all(p["y"] < np.interp(p["x"], xs, ys) for p in before)


def test_a_bar_stands_on_the_scale_that_is_tested(api):
    def row(control, green, **fields):
        live = Live(api, REVENUE | fields)
        live.send(units("revenue", control=around(control, 100), green=around(green, 100)))
        metric = Metric.model_validate(live.registered["registration"]["metrics"][0])
        return rows_of(metric, [Result.model_validate(live.result)])[0]

    gain = row(-8, -6, mde={"relative": 0.1})
    assert (gain.estimate, gain.mark) == ("+25.0%", "MDE +10.0%")
    assert 50 < gain.bar.mark < gain.bar.low < gain.bar.estimate < gain.bar.high < 100
    faster = row(200, 180, mde={"absolute": 5}, direction="decrease")
    assert (float(faster.estimate), float(faster.mark.removeprefix("MDE"))) == (-20, -5)
    assert faster.bar.high < faster.bar.mark < 50
    no_lift = row(0, 2, mde={"relative": 0.1})
    assert (float(no_lift.estimate), no_lift.bar.mark) == (2, None)


@pytest.mark.parametrize("method", ["anytime", "group_sequential", "mixture", "bayesian", "fixed"])
@pytest.mark.parametrize("sides", [1, 2])
def test_every_method_renders_at_every_stage(api, method, sides):
    prior = {"prior_sd": 1} if method == "bayesian" else {}
    live = Live(api, REVENUE, method={"type": method, **prior}, sides=sides, sample_size=100)
    for values in ([], [0], [0] * 20, around(1e40, 10), around(-1e-40, 100)):
        if values:
            live.send(units("revenue", control=values, green=values))
        assert not re.search(r"\b(nan|NaN|inf|Infinity|None%)\b", page_of(live) + line_of(live))
    live.post("/stop")
    live.post("/archive")
    assert live.status["summary"] in page_of(live)


@pytest.mark.parametrize(
    ("metric", "fields"),
    [
        (PURCHASE, {"variants": ["a", "it's $HOME"], "segments": {"platform": ["ios"]}}),
        (BASKET | {"window": "P1D", "covariate": "before"}, {}),
        (PURCHASE, {"design": "paired"}),
        (REVENUE, {"source": "totals"}),
    ],
)
def test_the_snippet_is_accepted_as_it_stands(api, metric, fields):
    live = Live(api, metric, **fields)
    words = shlex.split(re.search(r"<code>(curl .*?)</code>", page_of(live), re.S)[1])
    reply = api.post(words[1], content=words[-1], headers={"Content-Type": "application/json"})
    assert not reply.raise_for_status().json().get("warnings")
    assert any(live.status["units"].values())


def test_formulas_stay_text_in_a_download(api):
    live = Live(api, PURCHASE | {"key": "=1+1"}, variants=["control", "@é"])
    live.send(units("=1+1", **{"control": rate(0.5, 100), "@é": rate(0.4, 100)}))
    content = api.get(f"/experiments/{live.key}/results.csv").content
    (row,) = csv.DictReader(content.decode("utf-8-sig").splitlines())
    assert (row["metric"], row["variant"]) == ("'=1+1", "'@é")
    assert float(row["difference"]) == pytest.approx(-0.1)


def test_search_and_paging(api):
    for number in range(3):
        Live(api, key=f"Paged-{number}")

    def keys(text):
        return re.findall(r'href="/experiments/(.*?)"', text)

    first = api.get("/?search=paged&limit=2").text
    assert keys(first) == ["Paged-2", "Paged-1"]
    older = html.unescape(re.search(r'href="([^"]*)" rel="next"', first)[1])
    assert keys(api.get(older).text) == ["Paged-0"]
    assert "No experiment matches" in api.get("/?search=paged&verdict=better").text


@pytest.mark.parametrize("path", ["/?search={}", "/experiments/{}"])
def test_a_poll_gets_a_page_only_after_a_change(api, path):
    live = Live(api)
    path = path.format(live.key)
    tag = {"If-None-Match": html.unescape(re.search('data-tag="(.*?)"', api.get(path).text)[1])}
    assert api.get(path, headers=tag).status_code == 304
    live.send(units(control=[1]))
    assert api.get(path, headers=tag).status_code == 200


def test_the_form_registers_what_it_says(api, key):
    fields = {"key": key, "alpha": "7", "method": "group_sequential", "looks": "3", "sides": "1"}
    fields |= {"min_duration": "days", "min_days": "1.5"}
    fields |= {"segments": "os: ios, android\r\n", "metric.sd": "stale"}
    assert api.post("/plan", data=FORM | fields).headers["location"] == f"/experiments/{key}"
    registration = api.get(f"/v1/experiments/{key}").json()["registration"]
    assert (registration["alpha"], registration["sides"]) == (0.07, 1)
    assert registration["method"]["looks"] == 3
    assert registration["segments"] == {"os": ["ios", "android"]}
    assert "36 hours" in api.get(f"/experiments/{key}").text
    assert api.post("/plan", data=FORM | {"key": key}).status_code == 409


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"alpha": "lots"}, "must be a number"),
        ({"alpha": "NaN"}, "Alpha"),
        ({"sample_size": "1e999"}, "Sample size"),
        ({"power": "1e9999999"}, "must be a number"),
        ({"variant.name": ["a", ""]}, "Variant 2"),
        ({"metric.effect": ""}, "needs “Least gain that matters”"),
        ({"method": "bayesian"}, "Prior sd"),
        ({"segments": "os"}, "Segments"),
        ({"metric.type": "mean", "metric.baseline": "1.250"}, "type 1250 or 1.2500"),
        ({"alpha": "45"}, "at most 30%"),
        ({"power": "0.8"}, "at least 50%"),
        ({"metric.baseline": "100"}, "is a rate between 0% and 100%<"),
        ({"metric.effect": "2000"}, "“Baseline” outside 0% to 100%. Check"),
        ({"method": "group_sequential", "looks": "2.5"}, "It must be a whole number"),
        ({"min_duration": "days"}, "“Minimum days” must be above 0"),
    ],
)
def test_a_bad_field_is_named(api, key, fields, cause):
    for path, status in (("/plan/preview", 200), ("/plan", 422)):
        reply = api.post(path, data=FORM | {"key": key} | fields)
        assert reply.status_code == status
        assert cause in reply.text
        assert re.search(r'data-field="\w', reply.text)


@pytest.mark.parametrize(
    ("query", "body"),
    [("", b""), ("", b"\xff\x00"), ("control=gone", None), ("test=x", None), ("design=x", None)],
)
def test_a_bad_comparison_is_refused(api, query, body):
    body = b"a,b\n1,2\n3,5\n2,6\n" if body is None else body
    reply = api.post(f"/compare?{query}", content=body)
    assert reply.status_code == 422
    assert "data-refusal" in reply.text


@pytest.mark.parametrize(("text", "answer", "said"), ANSWERED)
def test_a_comparisons_question_offers_the_answer_that_gives_the_result(api, text, answer, said):
    query = urlencode(answer)
    asked = api.post("/compare", params={"score": answer.get("score", "")}, content=text).text
    assert query.split("&")[-1] in asked
    assert said in api.post(f"/compare?{query}", content=text).text


@pytest.mark.parametrize(
    ("alpha", "advice"), [("95", "It must be at most 50%"), ("0.05", "If you meant 5%, type 5.")]
)
def test_a_comparisons_alpha_is_spoken_of_as_a_percentage(api, alpha, advice):
    assert advice in api.post(f"/compare?alpha={alpha}", content=b"a,b\n1,2\n3,5\n2,6\n").text


def test_a_refusal_speaks_of_the_page_and_not_of_the_api(api):
    Live(api).send(units(control=[0]))
    for path in ("/experiments/gone", "/catalogue/metric?key=gone"):
        page = api.get(path).text
        assert "gone" in page
        assert "/v1/" not in page
    backwards = {"from": "2027-02-01", "to": "2027-01-01"}
    wait_for(lambda: "“To” must not be before “From”" in api.get("/impact", params=backwards).text)
    assert 'value="2027-02-01"' in api.get("/impact", params=backwards).text
