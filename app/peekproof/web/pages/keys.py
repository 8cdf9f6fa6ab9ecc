"""Making and revoking API keys."""

import asyncio
from typing import Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError

from peekproof.access.statements import KeyRequest, KeyRole
from peekproof.api.routing import TheService
from peekproof.service.service import Service
from peekproof.web.faults import faults_by_field
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, read_form
from peekproof.web.visitors import admins

router = APIRouter(prefix="/keys", route_class=PageRoute, dependencies=[Depends(admins)])

_ROLES: dict[KeyRole, str] = {
    "ingest": "sends events and gets assignments",
    "read": "sees results",
    "editor": "runs experiments",
    "admin": "does everything",
    "sdk": "loads GrowthBook's payload",
}


@router.get("")
def show_keys(request: Request, service: TheService) -> Response:
    return _page(request, service)


@router.post("")
async def make_key(request: Request, service: TheService) -> Response:
    form = await read_form(request)
    typed = {name: form.get(name, "").strip() for name in ("name", "role")}
    try:
        asked = KeyRequest.model_validate(typed)
    except ValidationError as error:
        faults = faults_by_field(error)
        return await asyncio.to_thread(_page, request, service, 422, typed=typed, faults=faults)
    made = await service.access.create(asked.name, asked.role)
    return await asyncio.to_thread(_page, request, service, 201, made=made)


@router.post("/{id}/revoke")
async def revoke_key(service: TheService, id: str) -> Response:
    await service.access.revoke(id)
    return RedirectResponse("/keys", 303)


def _page(request: Request, service: Service, status: int = 200, **values: Any) -> Response:
    keys = sorted(service.access.listed(), key=lambda key: bool(key.revoked_at))
    admin_keys = sum(key.role == "admin" and not key.revoked_at for key in keys)
    in_environment = bool(service.settings.admin_key)
    return render(
        request,
        "keys.html",
        status,
        keys=keys,
        roles=_ROLES,
        in_environment=in_environment,
        one_admin=admin_keys + in_environment == 1,
        **{"made": None, "typed": {}, "faults": {}} | values,
    )
