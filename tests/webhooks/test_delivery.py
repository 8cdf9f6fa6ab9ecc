from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from peekproof.store import experiments
from peekproof.timing import DAY, HOUR, SECOND
from peekproof.webhooks import courier
from peekproof.webhooks.statements import Attempt
from tests.integrations import Receiver, new_key, register, wait_for
from tests.live import PURCHASE, Live, rate, units
from tests.server import Server


@pytest.fixture
def subscribe(api, monkeypatch):
    monkeypatch.setattr(courier, "_PAUSE_SECONDS", 0.02)

    def subscribe(receiver, **fields):
        return api.post("/v1/webhooks", json={"url": receiver.url, **fields}).json()

    yield subscribe
    for webhook in api.get("/v1/webhooks").json()["items"]:
        assert api.delete(f"/v1/webhooks/{webhook['id']}").status_code == 204


def deliveries(client, webhook):
    return client.get(f"/v1/webhooks/{webhook['id']}/deliveries").json()["items"]


def failed_attempt(client, webhook):
    return wait_for(lambda: [d for d in deliveries(client, webhook) if d["last_error"]])[0]


def send_totals(client, path, control, treatment, name="green"):
    arms = {"control": {"n": control, "mean": 0.1}, name: {"n": treatment, "mean": 0.4}}
    client.post(f"{path}/totals", json={"totals": {"purchase": arms}}).raise_for_status()


def test_a_verdict_is_signed_and_announced_once(api, subscribe, key):
    with Receiver() as receiver, Receiver() as chat:
        webhook, _ = subscribe(receiver), subscribe(chat, format="slack")
        path = register(api, key, source="totals", variants=["control", "<!channel>"])
        send_totals(api, path, 500, 500, "<!channel>")
        message, slack = receiver.message(1), chat.message(1).json
        send_totals(api, path, 600, 600, "<!channel>")
        api.post(f"{path}/stop", json={})
        wait_for(lambda: [d["state"] for d in deliveries(api, webhook)] == ["delivered"])
    notice = Webhook(webhook["secret"]).verify(message.body, message.headers)
    assert notice["type"] == "experiment.verdict"
    assert (notice["data"]["key"], notice["data"]["verdict"]) == (key, "better")
    link = f"http://127.0.0.1:8000/experiments/{key}"
    assert slack["text"].startswith(f"{key}: &lt;!channel&gt; is better than control")
    assert slack["text"].endswith(f"\n{link}")
    assert slack["blocks"][0]["text"]["text"] == f"*<{link}|{key}>*: better"
    assert "<!channel>" not in str(slack)
    assert webhook["secret"] not in api.get("/v1/webhooks").text


def test_news_that_a_status_shows_does_not_wait_for_its_turn(api, subscribe, monkeypatch):
    # As behind many other experiments.
    monkeypatch.setattr(experiments, "keys_with_backlog", lambda _: [])
    with Receiver() as receiver:
        subscribe(receiver)
        live = Live(api, PURCHASE | {"window": "P7D"})
        events = units(control=rate(0.2, 300), green=rate(0, 300))
        live.send([event | {"time": datetime.now(UTC)} for event in events])
        assert live.status["alarms"]
        assert receiver.message(1).json["type"] == "experiment.alarm"


def test_a_blind_experiment_tells_its_health_but_no_outcome(api, subscribe, key):
    with Receiver() as receiver, Receiver() as chat:
        subscribe(receiver)
        subscribe(chat, format="slack")
        path = register(api, key, source="totals", method={"type": "fixed"})
        send_totals(api, path, 700, 300)
        failure = receiver.message(1).json
        send_totals(api, path, 700, 700)
        recovery = receiver.message(2).json
        send_totals(api, path, 1000, 1000)
        verdict = receiver.message(3).json
        assert chat.message(1).json["text"].count("The split is 700 : 300") == 1
        assert "The health checks pass again." in chat.message(2).json["text"]
    assert failure["type"] == "experiment.health_failed"
    assert [check["check"] for check in failure["data"]["failing"]] == ["sample_ratio"]
    assert recovery["type"] == "experiment.recovered"
    assert "Results stay hidden" in recovery["data"]["summary"]
    assert [n["data"]["winner"] for n in (failure, recovery, verdict)] == [None, None, "green"]


def test_events_alone_bring_the_message_with_nobody_reading(api, subscribe, key):
    events = [
        {"unit": n, "variant": ("control", "green")[n % 2], "values": {"purchase": n % 4 == 0}}
        for n in range(400)
    ]
    with Receiver() as receiver:
        subscribe(receiver)
        api.post(f"{register(api, key)}/events", json=events)
        assert receiver.message(1).json["data"]["verdict"] == "worse"


def test_harm_that_is_proven_after_a_win_is_announced_once(api, subscribe, key):
    def send(n, kept):
        rates = {"purchase": (0.1, 0.4), "kept": (0.5, kept)}
        totals = {
            metric: {"control": {"n": n, "mean": control}, "green": {"n": n, "mean": green}}
            for metric, (control, green) in rates.items()
        }
        api.post(f"{path}/totals", json={"totals": totals}).raise_for_status()

    with Receiver() as receiver:
        webhook = subscribe(receiver)
        path = register(api, key, PURCHASE, PURCHASE | {"key": "kept"}, source="totals")
        send(300, 0.5)
        assert receiver.message(1).json["data"]["winner"] == "green"
        send(900, 0.4)
        notice = receiver.message(2).json
        send(1200, 0.4)
        api.post(f"{path}/stop", json={})
        wait_for(lambda: [d["state"] for d in deliveries(api, webhook)] == ["delivered"] * 2)
    assert (notice["type"], notice["data"]["verdict"]) == ("experiment.harm", "better")
    assert [harm["metric"] for harm in notice["data"]["new_harms"]] == ["kept"]
    assert notice["data"]["summary"].startswith("Harm: green is worse, as it changes kept")


def test_a_redirect_is_not_followed_but_retried(api, subscribe):
    with Receiver((307, {"Location": "/elsewhere"})) as receiver:
        webhook = subscribe(receiver)
        api.post(f"/v1/webhooks/{webhook['id']}/test")
        assert "Redirects are not followed" in failed_attempt(api, webhook)["last_error"]
        first, second = receiver.message(1), receiver.message(2)
    assert (second.path, second.headers["webhook-id"]) == ("/hook", first.headers["webhook-id"])


def test_gone_disables_the_webhook(api, subscribe):
    with Receiver((410, {})) as receiver:
        webhook = subscribe(receiver)
        api.post(f"/v1/webhooks/{webhook['id']}/test")
        wait_for(lambda: api.get("/v1/webhooks").json()["items"][0]["disabled_at"])
    assert deliveries(api, webhook)[0]["state"] == "failed"
    assert api.post(f"/v1/webhooks/{webhook['id']}/test").status_code == 409


def test_a_silent_receiver_is_cut_off(api, subscribe, monkeypatch):
    monkeypatch.setattr(courier, "_TIMEOUT", SECOND // 10)
    with Receiver(delay=0.6) as receiver:
        webhook = subscribe(receiver)
        api.post(f"/v1/webhooks/{webhook['id']}/test")
        assert failed_attempt(api, webhook)["last_error"] == "No answer within 0.1 s."


def test_only_an_admin_manages_webhooks_and_bad_input_is_refused(api):
    reader = {"Authorization": f"Bearer {new_key(api, 'read')}"}
    assert api.get("/v1/webhooks", headers=reader).status_code == 403
    for url in ("", "hook", "ftp://127.0.0.1/", "http://", 7):
        assert api.post("/v1/webhooks", json={"url": url}).status_code == 422
    assert api.delete("/v1/webhooks/%00").status_code == 404


def test_pauses_grow_and_retrying_ends():
    def pause(attempts, now=0, asked=0):
        at = courier.next_attempt(Attempt("", "", "", "standard", "", "", 0, attempts), now, asked)
        return at and at - now

    assert SECOND <= pause(1) < 2 * SECOND <= pause(2) < pause(10) < HOUR <= pause(80) < 2 * HOUR
    assert pause(1, asked=90 * SECOND) >= 90 * SECOND
    assert pause(80, now=3 * DAY) is None


def test_messages_outlive_a_kill_and_two_replicas_send_each_once(postgres, tmp_path):
    database_url = postgres.new_database()
    receiver, keys = Receiver(delay=0.6), ["a", "b", "c"]
    with Server(database_url, tmp_path) as first:
        webhook = first.client.post("/v1/webhooks", json={"url": receiver.url}).json()
        for key in keys:
            send_totals(first.client, register(first.client, key, source="totals"), 500, 500)
        wait_for(lambda: sum(bool(d["last_error"]) for d in deliveries(first.client, webhook)) == 3)
        first.kill()
        first.start()
        with Server(database_url, tmp_path) as second:
            first.wait_until_ready()
            with receiver:
                wait_for(
                    lambda: (
                        {d["state"] for d in deliveries(second.client, webhook)} == {"delivered"}
                    ),
                    seconds=90,
                )
    notices = [Webhook(webhook["secret"]).verify(m.body, m.headers) for m in receiver.received]
    assert sorted(notice["data"]["key"] for notice in notices) == keys


@pytest.mark.parametrize(
    ("header", "wanted"),
    [
        ("7200", 2 * HOUR),
        ("Thu, 01 Jan 1970 02:00:00 GMT", 2 * HOUR),
        ("Thursday, 01-Jan-70 02:00:00 GMT", 2 * HOUR),
        ("Thu Jan  1 02:00:00 1970", 2 * HOUR),
        ("9" * 30, 3 * DAY),
        ("9" * 5000, SECOND),
        ("Wed, 31 Dec 1969 00:00:00 GMT", SECOND),
        ("soon", SECOND),
    ],
    ids=range(8),
)
def test_retry_after_is_obeyed_in_each_form(header, wanted):
    attempt = Attempt("", "", "", "standard", "", "", created_at=0, attempts=1)
    at = courier.next_attempt(attempt, 0, courier.pause_asked(header, 0))
    assert wanted <= at <= wanted + SECOND / 4
