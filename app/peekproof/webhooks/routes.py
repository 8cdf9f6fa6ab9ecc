"""Webhooks."""

from fastapi import APIRouter, Depends

from peekproof.api.auth import is_admin
from peekproof.api.routing import JsonRoute, TheService
from peekproof.design.fields import Reply
from peekproof.webhooks.statements import Delivery, Webhook, WebhookRequest

router = APIRouter(
    prefix="/v1/webhooks",
    tags=["Administration"],
    route_class=JsonRoute,
    dependencies=[Depends(is_admin)],
)


class NewWebhook(Webhook):
    secret: str
    """Verifies the messages' signatures. Shown this once."""


class WebhookList(Reply):
    items: list[Webhook]


class Deliveries(Reply):
    items: list[Delivery]


@router.post("", status_code=201)
async def create_webhook(service: TheService, request: WebhookRequest) -> NewWebhook:
    """Hear of every experiment's verdicts and failing health checks from now on."""
    webhook, secret = await service.webhooks.create(str(request.url), request.format)
    return NewWebhook(**webhook.model_dump(), secret=secret)


@router.get("")
def list_webhooks(service: TheService) -> WebhookList:
    return WebhookList(items=service.webhooks.listed())


@router.delete("/{id}", status_code=204)
async def delete_webhook(service: TheService, id: str) -> None:
    """Its pending messages are dropped."""
    await service.webhooks.remove(id)


@router.post("/{id}/test", status_code=204)
async def send_test_message(service: TheService, id: str) -> None:
    """Queue a `webhook.test` message. Its delivery says what became of it."""
    await service.webhooks.test(id)


@router.get("/{id}/deliveries")
def list_deliveries(service: TheService, id: str) -> Deliveries:
    """The latest 100 messages, newest first."""
    return Deliveries(items=service.webhooks.deliveries(id))
