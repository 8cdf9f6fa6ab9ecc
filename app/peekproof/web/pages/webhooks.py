"""Subscribing to verdicts and alarms, and what became of the messages."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from peekproof.api.routing import TheService, is_current
from peekproof.service.service import Service
from peekproof.web.faults import faults_by_field
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, read_form, tag_of
from peekproof.web.visitors import admins
from peekproof.webhooks.statements import WebhookRequest

router = APIRouter(prefix="/webhooks", route_class=PageRoute, dependencies=[Depends(admins)])

_MESSAGES_SHOWN = 5


@router.get("")
def show_webhooks(request: Request, service: TheService) -> Response:
    return _page(request, service)


@router.post("")
async def add_webhook(request: Request, service: TheService) -> Response:
    form = await read_form(request)
    typed = {name: form.get(name, "").strip() for name in ("url", "format")}
    try:
        asked = WebhookRequest.model_validate(typed)
    except ValidationError as error:
        faults = faults_by_field(error)
        return await asyncio.to_thread(_page, request, service, 422, typed=typed, faults=faults)
    made = await service.webhooks.create(str(asked.url), asked.format)
    return await asyncio.to_thread(_page, request, service, 201, made=made)


@router.post("/{id}/test")
async def try_webhook(service: TheService, id: str) -> Response:
    await service.webhooks.test(id)
    return RedirectResponse("/webhooks", 303)


@router.post("/{id}/delete")
async def remove_webhook(service: TheService, id: str) -> Response:
    await service.webhooks.remove(id)
    return RedirectResponse("/webhooks", 303)


def _page(request: Request, service: Service, status: int = 200, **values: Any) -> Response:
    webhooks = [
        (webhook, service.webhooks.deliveries(webhook.id, _MESSAGES_SHOWN))
        for webhook in service.webhooks.listed()
    ]
    tag = tag_of(webhooks)
    if not values and is_current(request, tag):
        return Response(status_code=304)
    values = {"made": None, "typed": {}, "faults": {}} | values
    return render(request, "webhooks.html", status, webhooks=webhooks, tag=tag, **values)
