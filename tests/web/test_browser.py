"""The dashboard in Chromium, against a real server."""

import re

import pytest
from playwright.sync_api import expect

from tests.live import PURCHASE, Live, rate, units
from tests.server import ADMIN_KEY
from tests.shop import Shop

MARKUP = "<img src=x onerror=alert(1)>"
POINTS = "Chart.getChart(document.querySelector('canvas')).data.datasets[0].data.length"


def upload(page, text):
    file = {"name": "scores.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("Scores file").set_input_files(file)
    page.get_by_role("button", name="Compare").click()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_signing_in_and_out_by_keyboard(stranger, server):
    page, live = stranger, Live(server.client)
    page.goto(f"/experiments/{live.key}")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(live.key)
    assert page.evaluate("document.cookie") == ""
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_focused()
    page.get_by_role("button", name="Sign out").press("Enter")
    expect(page.get_by_label("API key")).to_be_visible()
    page.goto("/")
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_verdict_arrives_without_disturbing_the_page(page, server):
    live = Live(server.client, sample_size=4000)
    page.goto(f"/experiments/{live.key}")
    expect(page.locator("#verdict")).to_contain_text("Start sending data")
    live.send(units(control=rate(0.1, 200), green=rate(0.16, 200)))
    expect(page.locator("canvas")).to_have_count(2)
    points, canvas = page.evaluate(POINTS), page.query_selector("canvas")
    page.get_by_text("The registration as JSON").click()
    page.get_by_role("button", name="Stop…").click()
    page.keyboard.type("It w")

    live.send(units(control=rate(0.1, 600), green=rate(0.18, 600)))
    expect(page.locator("#verdict")).to_contain_text("Ship green")
    expect(page).to_have_title(f"{live.key}: Better · Peekproof")
    assert canvas.evaluate("canvas => canvas.isConnected")
    assert page.evaluate(POINTS) > points
    expect(page.locator("#document")).to_have_attribute("open", "")
    page.keyboard.type("on.")
    page.keyboard.press("Enter")
    expect(page.locator(".ledger")).to_contain_text("It won.")
    assert live.status["state"] == "stopped"


def test_focus_stays_on_its_row_when_another_arrives(page, server, key):
    Live(server.client, key=f"{key}-rows-first")
    page.goto(f"/?search={key}-rows")
    page.get_by_role("link", name=f"{key}-rows-first").focus()
    page.get_by_label("Search by key").evaluate("input => input.value = 'half typed'")
    Live(server.client, key=f"{key}-rows-second")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(page.get_by_label("Search by key")).to_have_value("half typed")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{key}-rows-first")


def test_a_page_that_cannot_update_says_so(page, server, troubles):
    page.goto(f"/experiments/{Live(server.client).key}")
    page.keyboard.press("End")
    expect(page.get_by_role("status")).not_to_be_in_viewport()
    page.context.set_offline(True)
    expect(page.get_by_role("status")).to_contain_text(re.compile(r"Out of date: .*\d:\d\d"))
    expect(page.get_by_role("status")).to_be_in_viewport()
    page.context.set_offline(False)
    expect(page.get_by_role("status")).to_have_text("Live")
    troubles[:] = [trouble for trouble in troubles if "ERR_INTERNET_DISCONNECTED" not in trouble]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_names_stay_text_and_fit_a_phone(page, server, scheme):
    arms = {"control": rate(0.1, 300), MARKUP: rate(0.4, 300), "'" + "W" * 99: rate(0.1, 300)}
    metric = PURCHASE | {"key": MARKUP}
    live = Live(server.client, metric, variants=list(arms), hypothesis=f"</p>{MARKUP}")
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/?search={live.key}")
    live.send(units(MARKUP, **arms))
    expect(page.locator("tbody")).to_contain_text(f"{MARKUP} on {MARKUP}")
    assert fits(page)
    assert page.locator("tbody th").first.bounding_box()["width"] > 150
    page.get_by_role("link", name=live.key, exact=True).click()
    expect(page.locator("#verdict")).to_contain_text(f"Ship {MARKUP}")
    page.locator("canvas").first.hover()
    chart = page.locator(".chart").first
    before = chart.get_attribute("data-chart")
    page.get_by_label("Comparison to chart").select_option(index=1)
    expect(chart).not_to_have_attribute("data-chart", before)
    expect(page.locator("main img")).to_have_count(0)
    assert fits(page)


def test_comparing_two_models_and_then_several(page, troubles):
    page.goto("/compare")
    upload(page, "old,new\n" + "1,0\n" * 20 + "0,1\n" * 40 + "1,1\n" * 940)
    answer = page.locator("#answer")
    expect(answer).to_contain_text("mcnemar")
    expect(answer.locator("#pairs")).to_contain_text("p = 0.0135")
    expect(page.locator("canvas")).to_have_count(0)

    rows = "".join(f"d{i},0.7{i},0.8{i}{i},0.6{i}\n" for i in range(10))
    old, small = (f"org/{'long-name-' * 5}{end}" for end in ("old", "small"))
    upload(page, f"dataset,{old},{MARKUP},{small}\n{rows}")
    page.locator("#question button", has_text=MARKUP).first.click()
    expect(page.locator("#diagram canvas")).to_be_visible()
    page.locator("#diagram canvas").hover()
    ticks = page.evaluate("Chart.getChart(document.querySelector('canvas')).scales.y.ticks")
    assert list(filter(None, ("".join(tick["label"]) for tick in ticks))) == [MARKUP, old, small]
    expect(page.locator("main img")).to_have_count(0)

    upload(page, "old,new\n0.5,0.6\n0.7,oops\n0.5,0.7\n")
    expect(page.get_by_role("alert")).to_contain_text("oops")
    expect(page.locator("#verdict")).to_have_count(0)
    assert "422" in troubles.pop()


def test_an_alarm_arrives_above_the_verdict(page, server):
    shop = Shop(server.client, {"control": 0.2, "green": 0})
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/experiments/{shop.key}")
    shop.run_to(1)
    alarm = page.get_by_role("alert")
    expect(alarm).to_contain_text("0 of 100 units, against 19 of 100 units")
    assert alarm.bounding_box()["y"] < page.locator("#verdict").bounding_box()["y"]
    expect(page).to_have_title(f"Alarm · {shop.key}: No decision yet · Peekproof")
    expect(page.locator("#results .plain")).to_contain_text("19.00%")
    assert fits(page)
    alarm.get_by_role("button", name="Withdraw green now").click()
    expect(page.locator("#title")).to_contain_text("control is served in place of green")


def test_stopping_a_blind_test_warns_first_and_then_says_why(page, server):
    live = Live(server.client, method={"type": "fixed"})
    live.send(units(control=rate(0.1, 500), green=rate(0.1, 499)))
    page.goto(f"/experiments/{live.key}")
    page.get_by_role("button", name="Stop…").click()
    expect(page.locator("#stop")).to_contain_text("hidden for good")
    page.keyboard.type("Out of budget.")
    page.get_by_role("button", name="Stop the experiment").click()
    expect(page.locator("#title")).to_contain_text("Out of budget.")
    expect(page.locator("#results")).not_to_contain_text(re.compile("Waiting|decision yet"))


def test_a_file_for_each_model_and_a_question(page):
    page.goto("/compare")
    files = [
        {
            "name": f"{model}.csv",
            "mimeType": "text/csv",
            "buffer": b"id,acc,f1\n" + b"".join(b"%d,%d,.5\n" % (n, n < right) for n in range(30)),
        }
        for model, right in (("old", 6), ("new", 18))
    ]
    page.get_by_label("Scores files").set_input_files(files)
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("button", name="'acc' holds the scores").click()
    expect(page.locator("#verdict")).to_contain_text("new is better than old: +40 points")
    expect(page.locator("#read")).to_contain_text("old.csv, new.csv: Read 60 rows")
    page.get_by_label("Scores files").set_input_files(files[:1])
    expect(page.locator("#verdict")).to_have_count(0)


def test_a_view_of_the_list_is_chosen_and_searched_by_words(page, server, key):
    alarmed = Shop(server.client, {"control": 0.2, "green": 0}, key=f"{key}_Free_Gift").run_to(1)
    Live(server.client, key=f"{key}_Free_Gift_2")
    page.goto("/")
    page.get_by_label("Search by key").fill(f"{key} free gift")
    page.keyboard.press("Enter")
    expect(page.locator("tbody a")).to_have_text([alarmed.key, f"{alarmed.key}_2"])
    page.get_by_label("Show").select_option("attention")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("tbody a")).to_have_text([alarmed.key])
    page.go_back()
    expect(page.locator("tbody a")).to_have_count(2)
    expect(page.get_by_label("Show")).to_have_value("")


def test_a_filtered_link_outlasts_signing_in(stranger, server):
    page, live = stranger, Live(server.client)
    page.goto(f"/?search={live.key}&show=running")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Search by key")).to_have_value(live.key)
    expect(page.get_by_label("Show")).to_have_value("running")
