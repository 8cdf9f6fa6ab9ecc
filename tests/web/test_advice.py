"""Alarms, open windows and stops, as the pages and the terminal put them."""

import csv
import re
import time
from datetime import timedelta

import pytest

from peekproof.design.registration import Registration
from peekproof.library.results import StatusResult
from peekproof.verdicts.status import Status
from peekproof.web.advice import next_step
from tests.live import PURCHASE, Live, rate, units
from tests.shop import Shop
from tests.web.test_pages import line_of, page_of

DEAD = {"control": 0.2, "green": 0}
on_sqlite = pytest.mark.parametrize("api", ["sqlite"], indirect=True)


def printed(live):
    registration = Registration.model_validate(live.registered["registration"])
    return " ".join(repr(StatusResult.of(Status.model_validate(live.status), registration)).split())


def listed(api, expected, **query):
    """The order follows the snapshots, which are written in the background."""
    deadline = time.monotonic() + 20
    while True:
        keys = re.findall(r'href="/experiments/(.*?)"', api.get("/", params=query).text)
        if keys == expected or time.monotonic() > deadline:
            return keys
        time.sleep(0.05)


@on_sqlite
@pytest.mark.parametrize("method", ["anytime", "fixed"])
def test_an_alarm_is_shown_once_and_never_under_advice_to_run_on(api, method):
    shop = Shop(api, DEAD, method={"type": method}).run_to(1)
    for text in (page_of(shop), printed(shop)):
        assert text.count("green is worse than control on purchase") == 1
        assert "Check green now" in text
        assert "Keep it running" not in text
    assert "The alarm for green on purchase sounded" in page_of(shop)
    assert "green is worse so far" in line_of(shop)
    for text in (page_of(shop), printed(shop), line_of(shop)):
        assert ("19.00%" in text) == (method != "fixed")
        assert method != "fixed" or "19 of 100" not in text


@on_sqlite
def test_a_proven_harm_replaces_its_alarm(api):
    live = Live(api, variants=["control", "blue", "green"], sample_size=9000)
    live.send(units(control=rate(0.3, 500), blue=rate(0.3, 500), green=rate(0.05, 500)))
    assert (live.status["verdict"], len(live.status["alarms"])) == ("continue", 1)
    assert "Withdraw green" in page_of(live)
    assert 'id="alarm"' not in page_of(live)
    assert "green on purchase" in line_of(live)
    assert "green is worse<" in line_of(live)


def test_what_needs_attention_comes_first(api, key):
    alarmed = Shop(api, DEAD, key=f"{key}_alarm").run_to(1)
    broken, won, quiet = (Live(api, key=f"{key}_{name}") for name in ("broken", "won", "quiet"))
    broken.send(units(control=rate(0.2, 100), green=rate(0.2, 400)))
    won.send(units(control=rate(0.2, 300), green=rate(0.5, 300)))

    def check(*lives, **query):
        keys = [live.key for live in lives]
        assert listed(api, keys, **{"search": f"{key}_"} | query) == keys

    check(alarmed, broken, won, quiet)
    check(alarmed, limit=1)
    check(alarmed, broken, won, show="attention")
    check(won, show="decided")
    check(quiet, search=f"QUIET {key}_")
    for order, first in (("newest", quiet), ("attention", alarmed)):
        reply = api.get("/v1/experiments", params={"search": f"{key}_", "order": order})
        assert reply.json()["items"][0]["key"] == first.key
    alarmed.post("/stop")
    check(broken, won, quiet, alarmed)
    check(broken, won, quiet, show="running")


@on_sqlite
def test_the_first_days_show_plain_figures_and_a_best_case(api):
    shop = Shop(api, {"control": 0.2, "green": 0.21}, delays={"control": 1.5, "green": 1.5})
    shop.run_to(4)
    assert "so far 12.50% 13.00%" in printed(shop)
    assert "So far 13.00%, against 12.50%" in line_of(shop)
    shop.run_to(8)
    assert "observed 20.00% 21.00%" in printed(shop)
    assert "Time analysed: 4.9 days; 7 days required" in printed(shop)
    for text in (page_of(shop), printed(shop)):
        assert re.search(r"\+\d+\.\d% at best", text)
        assert "It is no sign of a gain" in text
    shop.run_to(11)
    assert "at best" not in page_of(shop)


@on_sqlite
def test_the_page_says_when_only_ended_windows_are_compared(api):
    shop = Shop(api, {"control": 0.2, "green": 0.2}, delays={"control": 6.5}).run_to(12)
    assert shop.result["closed_windows_only"]
    assert "only units whose window has ended are compared" in page_of(shop)


@on_sqlite
@pytest.mark.parametrize(("direction", "sign"), [("increase", "-"), ("decrease", r"\+")])
def test_a_one_sided_loss_reads_as_the_worst_case(api, direction, sign):
    live = Live(api, PURCHASE | {"direction": direction}, sides=1)
    live.send(units(control=rate(0.3, 200), green=rate(0.3, 200)))
    assert re.search(sign + r"[\d.]+% at worst", line_of(live))


@on_sqlite
def test_silence_changes_the_advice(api):
    live = Live(api)
    live.send(units(control=rate(0.2, 50), green=rate(0.2, 50)))
    status = Status.model_validate(live.status)
    assert "Keep it running" in next_step(status, status.last_event_at + timedelta(days=1))
    assert "Data have stopped" in next_step(status, status.last_event_at + timedelta(days=3))


@on_sqlite
def test_a_download_withholds_what_the_page_does(api):
    def row(live):
        return next(csv.DictReader(page_of(live, "/results.csv").lstrip("\ufeff").splitlines()))

    invalid, early = Live(api), Live(api, method={"type": "group_sequential"})
    invalid.send(units(control=rate(0.1, 200), green=rate(0.5, 200)))
    invalid.send(units(control=rate(0.5, 300), green=rate(0.1, 300)))
    assert (invalid.status["verdict"], invalid.result["verdict"]) == ("invalid", "better")
    assert (row(invalid)["verdict"], row(invalid)["p_value"]) == ("invalid", "")
    early.send(units(control=rate(0.1, 50), green=rate(0.5, 50)))
    assert (row(early)["treatment_mean"], row(early)["difference"]) == ("0.5", "")
