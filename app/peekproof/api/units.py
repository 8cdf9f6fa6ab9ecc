"""Erasing a person."""

from fastapi import APIRouter, Depends

from peekproof.api.auth import is_admin
from peekproof.api.routing import TheService
from peekproof.design.fields import Reply

router = APIRouter(prefix="/v1/units", tags=["Administration"], dependencies=[Depends(is_admin)])


class Erased(Reply):
    experiments: list[str]
    """The experiments that knew the unit."""


@router.delete("/{unit:path}")
async def erase_unit(service: TheService, unit: str) -> Erased:
    """Erase an identifier and its aliases everywhere. Anonymous figures stay: no result changes."""
    return Erased(experiments=await service.erase(unit))
