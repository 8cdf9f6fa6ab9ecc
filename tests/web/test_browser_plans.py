"""The planner and the catalogue in Chromium, and a newcomer's whole way."""

import re

import pytest
from playwright.sync_api import expect

from peekproof.design.metric_types import TYPES
from tests.live import rate, units
from tests.server import ADMIN_KEY, Server
from tests.web.test_browser import MARKUP, POINTS, fits


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def review(page):
    press(page, "Review the plan…")


def register(page, server, key, *shown):
    review(page)
    for text in shown:
        expect(page.get_by_role("dialog")).to_contain_text(text)
    press(page, "Register this plan")
    expect(page.get_by_role("heading", level=1)).to_have_text(key)
    return server.client.get(f"/v1/experiments/{key}").json()["registration"]


def test_planning_and_registering(page, server, key):
    page.goto("/plan")
    sample = page.locator("#sample-size")
    before = sample.inner_text()
    page.get_by_label("Least gain that matters").fill("20")
    expect(sample).not_to_have_text(before)
    page.get_by_text("What the other methods would cost").click()
    expect(page.locator("#methods")).to_contain_text("Fixed horizon")
    page.get_by_text("What the other methods would cost").click()
    assert page.evaluate(POINTS) > 10

    page.get_by_role("button", name="Add a metric").click()
    page.keyboard.type("crash")
    guardrail = page.locator(".metric").last
    guardrail.locator("[name$=role]").select_option("guardrail")
    expect(page.locator("#preview")).to_contain_text("has a “Most harm allowed”")
    guardrail.get_by_label("Good direction").select_option("decrease")
    guardrail.get_by_label("Baseline rate").fill("7")
    guardrail.get_by_label("Measured as").select_option("absolute")
    guardrail.get_by_label("Most harm allowed").fill("2")
    expect(page.locator("#preview")).to_contain_text('"absolute": 0.02')
    shown = sample.inner_text()
    page.locator("[name=key]").fill(key)
    page.keyboard.press("Enter")
    assert server.client.get(f"/v1/experiments/{key}").status_code == 404

    registration = register(page, server, key)
    assert f"{registration['sample_size']:,}" == shown
    assert registration["metrics"][0]["mde"] == {"relative": 0.2}
    assert registration["metrics"][1]["baseline"] == 0.07


@pytest.mark.parametrize("locale", ["de-DE"])
def test_the_form_reads_numbers_as_people_type_them(page, server, key):
    page.goto("/plan")
    assert page.evaluate("(1234.5).toLocaleString()") == "1.234,5"
    page.locator("[name=units_per_day]").fill("2.500")
    page.get_by_label("Alpha").fill("2,5")
    page.get_by_label("Baseline rate").fill("0,04")
    expect(page.locator("#preview")).to_contain_text("If you meant 4%, type 4.")
    page.get_by_label("Baseline rate").clear()
    page.get_by_label("Baseline rate").press_sequentially("4,5")
    page.get_by_label("When to look").select_option("group_sequential")
    page.locator("[name=looks]").fill("many")
    page.get_by_label("When to look").select_option("anytime")
    expect(page.locator("#before-alarm")).to_contain_text("before the alarm")
    days = page.locator("#mean-days").inner_text()
    page.get_by_label("Outcomes on the first day").fill("95")
    expect(page.locator("#mean-days")).not_to_have_text(days)
    page.get_by_label("Minimum duration").select_option("none")
    page.locator("[name=key]").fill(key)
    registration = register(page, server, key, "At 2,500 units a day")
    assert (registration["metrics"][0]["baseline"], registration["min_duration"]) == (0.045, "none")
    assert registration["alpha"] == 0.025
    page.get_by_label("Traffic share").press_sequentially("12,5")
    page.keyboard.press("Enter")
    expect(page.locator("#traffic")).to_contain_text("Traffic: 12.5%")


def test_a_fault_is_put_at_its_field(page, server, key, troubles):
    def refused(field, text, complaint):
        before = field.input_value()
        field.fill(text)
        review(page)
        expect(field).to_be_focused()
        expect(field.locator("+ .fault")).to_contain_text(complaint)
        expect(page.locator("[aria-invalid]")).to_have_count(1)
        field.fill(before)

    page.goto("/plan")
    name = page.locator("[name=key]")
    name.fill(key)
    refused(name, "two words", "no spaces")
    refused(page.locator("[name='metric.baseline']"), "", "needs “Baseline”")
    refused(page.locator("[name='variant.name']").last, "control", "appears twice")
    register(page, server, key)
    page.goto("/plan")
    refused(name, key, "never reused")
    assert [re.search(r"4\d\d", troubles.pop(0))[0] for _ in range(4)] == ["422"] * 3 + ["409"]


def test_a_plan_survives_going_back_and_signing_in(page, server, key, troubles):
    def is_whole():
        expect(page.locator("#sample-size")).to_have_text(sample)
        expect(page.get_by_label("Baseline rate").first).to_have_value("4,5")
        expect(page.locator("[name='variant.name']").last).to_have_value(MARKUP)
        expect(page.locator("[name='metric.steps']").last).to_have_value("cart, paid")

    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/plan")
    page.locator("[name=key]").fill(key)
    page.get_by_label("Baseline rate").fill("4,5")
    press(page, "Add a variant")
    page.keyboard.type(MARKUP)
    press(page, "Add a metric")
    page.locator("[name='metric.key']").last.fill("checkout")
    page.locator("[name='metric.type']").last.select_option("funnel")
    page.locator("[name='metric.steps']").last.fill("cart, paid")
    expect(page.locator("#document")).to_contain_text('"paid"')
    sample = page.locator("#sample-size").inner_text()
    press(page, "Experiments", "link")
    page.go_back()
    is_whole()

    page.context.clear_cookies()
    page.get_by_label("Hypothesis").fill("Für & wider #1")
    page.get_by_label("API key").fill(ADMIN_KEY)
    page.keyboard.press("Enter")
    is_whole()
    assert "401" in troubles.pop()
    assert fits(page)
    registration = register(page, server, key, f"{MARKUP} (33.3%)", "go cart → paid")
    assert registration["hypothesis"] == "Für & wider #1"


def test_each_type_shows_its_own_fields_and_drops_the_others(page, server, key):
    typed = {"field": "f", "numerator": "a", "denominator": "b", "steps": "a, b", "quantile": "95"}
    typed |= {"sd": "2", "cap_quantile": "99", "covariate": "x"}
    own = {
        "binary": {"field", "covariate"},
        "mean": {"field", "sd", "cap", "covariate"},
        "ratio": {"numerator", "denominator", "sd", "cap", "covariate"},
        "funnel": {"steps", "covariate"},
        "quantile": {"field", "quantile", "sd"},
    }
    assert own.keys() == TYPES.keys()
    page.goto("/catalogue/metric")
    page.locator("[name='metric.key']").fill(key)
    for name, text in typed.items():
        page.locator(f"[name='metric.{name}']").evaluate("(i, text) => i.value = text", text)
    # The page stays, so that each type meets what was typed for the others.
    page.evaluate("() => { navigation.onnavigate = (event) => event.preventDefault() }")
    for kind, fields in own.items():
        server.client.delete(f"/v1/metrics/{key}")
        page.locator("[name='metric.type']").select_option(kind)
        with page.expect_response("**/catalogue/metric"):
            press(page, "Save the metric")
        expect(page.locator("#answer")).to_have_attribute("aria-busy", "false")
        entry = server.client.get(f"/v1/metrics/{key}").json()
        assert entry["definition"].keys() == fields | {"type", "window"}

    page.goto(f"/plan#metric.use={key}")
    expect(page.get_by_label("quantile's sd")).to_be_visible()
    expect(page.locator("[name='metric.sd']")).to_have_attribute("placeholder", "2")
    server.client.delete(f"/v1/metrics/{key}")


class TestANewcomer:
    @pytest.fixture
    def server(self, tmp_path):
        """An empty one, at its first start."""
        with Server(f"sqlite:///{tmp_path / 'new.db'}", tmp_path, admin_key="") as running:
            yield running

    def test_goes_from_an_empty_service_to_a_shipped_winner(self, stranger, server):
        page = stranger
        page.goto(re.search(r"http\S+link=\S+", server.log.read_text())[0])
        press(page, "a key", "link")
        page.get_by_label("Name").fill("backend")
        press(page, "Make a key")
        ingest = {"Authorization": f"Bearer {page.get_by_label('The secret').inner_text()}"}
        page.reload()
        expect(page.get_by_role("button", name="Revoke backend…")).to_have_count(1)

        press(page, "Metrics", "link")
        press(page, "New metric", "link")
        page.get_by_label("Key").first.fill("purchase")
        page.locator("[name='metric.window']").select_option("none")
        page.get_by_label("Baseline rate").fill("20")
        press(page, "Save the metric")
        press(page, "Plan with purchase", "link")
        expect(page.get_by_label("Baseline rate")).to_have_attribute("placeholder", "20.00%")
        page.locator("[name=key]").fill("green-button")
        page.locator("[name='variant.name']").last.fill("green")
        page.get_by_label("Least gain that matters").fill("25")
        review(page)
        expect(page.get_by_role("dialog")).to_contain_text("baseline 20.00%, least gain 25%")
        press(page, "Register this plan")
        expect(page.locator("#inflow")).to_contain_text("None yet")

        path = "/v1/experiments/green-button"
        events = units(control=rate(0.2, 500), green=rate(0.35, 500))
        server.client.post(f"{path}/events", json=events, headers=ingest).raise_for_status()
        expect(page.locator("#verdict")).to_contain_text("Ship green")
        press(page, "Experiments", "link")
        page.locator("#urgent").get_by_role("link", name="green-button").click()
        press(page, "Ship green…")
        page.keyboard.type("It won.")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_contain_text("everyone gets green")
        reply = server.client.post(f"{path}/assignments", json={"unit": "new"}, headers=ingest)
        assert reply.json()["variant"] == "green"
