"""The catalogue of metrics."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Response
from pydantic import create_model

from peekproof.api.auth import can_edit, can_read
from peekproof.api.routing import JsonRoute, TheService
from peekproof.catalogue.service import CatalogueEntry
from peekproof.design.fields import Name, Reply, Strict
from peekproof.design.metric import Metric
from peekproof.design.reach import Notes
from peekproof.errors import InvalidInputError

router = APIRouter(prefix="/v1/metrics", tags=["Catalogue"], route_class=JsonRoute)

_EXAMPLES = [{"type": "binary", "window": "P7D", "description": "Bought within a week."}]
_FIELDS: dict[str, Any] = {
    name: (field.annotation, field)
    for name, field in Metric.model_fields.items()
    if name not in ("key", "use", "copied", "queried")
}
MetricDefinition = create_model(
    "MetricDefinition",
    __base__=Strict,
    __doc__="A metric as in a registration, where its `key` may be left out, and a `description`.",
    key=(Name | None, None),
    description=(Notes | None, None),
    **_FIELDS,
)


class CatalogueList(Reply):
    items: list[CatalogueEntry]


@router.get("", dependencies=[Depends(can_read)])
def list_metrics(service: TheService) -> CatalogueList:
    return CatalogueList(items=service.catalogue.entries())


@router.get("/{key}", dependencies=[Depends(can_read)])
def read_metric(service: TheService, key: str) -> CatalogueEntry:
    """Its definition, and the `baseline` and `sd` that past experiments' controls give it."""
    return service.catalogue.entry(key)


@router.put(
    "/{key}",
    dependencies=[Depends(can_edit)],
    responses={201: {"model": CatalogueEntry, "description": "It is new."}},
)
async def define_metric(
    service: TheService,
    key: str,
    body: Annotated[MetricDefinition, Body(examples=_EXAMPLES)],
    response: Response,
) -> CatalogueEntry:
    """Define a metric, or replace its definition. No registered plan changes."""
    fields = Strict.model_dump(body, mode="json", exclude_unset=True)
    if (named := fields.pop("key", None)) not in (key, None):
        raise InvalidInputError(f"The body's `key` is {named!r}, but the path's is {key!r:.120}.")
    description = fields.pop("description", None)
    entry, new = await service.catalogue.put(key, fields, description)
    response.status_code = 201 if new else 200
    return entry


@router.delete("/{key}", status_code=204, dependencies=[Depends(can_edit)])
async def delete_metric(service: TheService, key: str) -> None:
    """The experiments that used it keep their copies."""
    await service.catalogue.remove(key)
