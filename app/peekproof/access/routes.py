"""API keys."""

from fastapi import APIRouter, Depends

from peekproof.access.statements import ApiKey, KeyRequest
from peekproof.api.auth import is_admin
from peekproof.api.routing import JsonRoute, TheService
from peekproof.design.fields import Reply

router = APIRouter(
    prefix="/v1/keys",
    tags=["Administration"],
    route_class=JsonRoute,
    dependencies=[Depends(is_admin)],
)


class NewKey(ApiKey):
    secret: str
    """Shown this once: only its digest is stored."""


class Keys(Reply):
    items: list[ApiKey]


@router.post("", status_code=201)
async def create_key(service: TheService, request: KeyRequest) -> NewKey:
    key, secret = await service.access.create(request.name, request.role)
    return NewKey(**key.model_dump(), secret=secret)


@router.get("")
def list_keys(service: TheService) -> Keys:
    return Keys(items=service.access.listed())


@router.delete("/{id}", status_code=204)
async def revoke_key(service: TheService, id: str) -> None:
    """Once this answers, no replica that can reach the database accepts the key."""
    await service.access.revoke(id)
