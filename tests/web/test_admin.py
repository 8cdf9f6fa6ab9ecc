"""The pages for keys and webhooks."""

import html
import re

import pytest
from standardwebhooks import Webhook

from tests.integrations import Receiver, wait_for

pytestmark = pytest.mark.parametrize("api", ["sqlite"], indirect=True)


def secret_in(reply):
    assert (reply.status_code, reply.headers["cache-control"]) == (201, "no-store")
    return html.unescape(re.search('aria-label="The secret"><code>(.*?)<', reply.text)[1])


def test_a_key_is_shown_once_and_revoked(api):
    secret = secret_in(api.post("/keys", data={"name": "<b>Shop", "role": "read"}))
    its = {"Authorization": f"Bearer {secret}"}
    assert api.get("/v1/experiments", headers=its).status_code == 200
    page = api.get("/keys").text
    assert secret not in page
    assert "<b>Shop" not in page
    assert "Revoked" in api.post(re.search(r'action="(/keys/\w+/revoke)"', page)[1]).text
    assert api.get("/v1/experiments", headers=its).status_code == 401


def test_a_webhook_is_added_tried_and_deleted(api):
    with Receiver() as receiver:
        secret = secret_in(api.post("/webhooks", data={"url": receiver.url, "format": "standard"}))
        page = api.get("/webhooks").text
        assert secret not in page
        path = re.search(r'action="(/webhooks/\w+)/test"', page)[1]
        api.post(f"{path}/test")
        message = receiver.message(1)
        wait_for(lambda: "Delivered" in api.get("/webhooks").text)
    assert Webhook(secret).verify(message.body, message.headers)["type"] == "webhook.test"
    api.post(f"{path}/test")
    wait_for(lambda: "Retrying" in api.get("/webhooks").text)
    assert "No webhook yet" in api.post(f"{path}/delete").text


@pytest.mark.parametrize(
    ("path", "fields", "fault"),
    [
        ("/keys", {"name": " ", "role": "read"}, "Fill this in"),
        ("/keys", {"name": "Shop", "role": "owner"}, "It must be"),
        ("/webhooks", {"url": "chat", "format": "slack"}, "Give a whole address"),
    ],
)
def test_a_fault_is_put_at_its_field(api, path, fields, fault):
    before = api.get(f"/v1{path}").json()
    reply = api.post(path, data=fields)
    assert reply.status_code == 422
    assert f'<small class="fault">{fault}' in reply.text
    assert api.get(f"/v1{path}").json() == before
