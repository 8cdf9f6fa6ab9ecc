"""The catalogue: metrics that are defined once, for every plan."""

import asyncio

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError

from peekproof.api.routing import TheService
from peekproof.design.fields import Key
from peekproof.design.metric import Metric
from peekproof.design.reach import Notes
from peekproof.errors import ConflictError, InvalidInputError
from peekproof.web.forms import FormFields, entries_of, given
from peekproof.web.metric_form import definition_fields, draft_of
from peekproof.web.plan_faults import conflict_at, refusal
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, read_form
from peekproof.web.visitors import editors, readers

router = APIRouter(prefix="/catalogue", route_class=PageRoute)


class _Described(Metric):
    key: Key
    description: Notes | None = None


class _Form(BaseModel):
    """Shaped like a plan, so that its faults find their fields as a plan's do."""

    metrics: list[_Described]


@router.get("", dependencies=[Depends(readers)])
def show_catalogue(request: Request, service: TheService) -> Response:
    return render(request, "catalogue.html", entries=service.catalogue.entries())


@router.get("/metric", dependencies=[Depends(editors)])
def show_metric_form(request: Request, service: TheService, key: str = "") -> Response:
    entry = service.catalogue.entry(key) if key else None
    draft = draft_of(entry.key, entry.definition, entry.description) if entry else ""
    return render(request, "catalogue_metric.html", key=key, draft=draft)


@router.post("/metric", dependencies=[Depends(editors)])
async def save_metric(request: Request, service: TheService, key: str = "") -> Response:
    """With a `key` it edits that metric, and keeps what the form has no field for."""
    form = await read_form(request)
    entry = next(iter(entries_of(form, "metric")), FormFields({}))
    earlier = (await asyncio.to_thread(service.catalogue.entry, key)).definition if key else {}
    try:
        definition = given(**earlier | definition_fields(entry))
        labels = given(key=key or entry.text("key"), description=entry.text("description"))
        (metric,) = _Form.model_validate({"metrics": [definition | labels]}).metrics
        if not key and metric.key in await asyncio.to_thread(service.catalogue.metrics):
            detail = "The catalogue has this key already. Edit that metric, or choose another key."
            raise conflict_at("metrics.0.key", detail)
        await service.catalogue.put(metric.key, definition, metric.description)
    except (ValidationError, InvalidInputError, ConflictError) as error:
        return refusal(request, error, form)
    return Response(status_code=201, headers={"Location": f"/catalogue#metric-{metric.key}"})


@router.post("/{key}/delete", dependencies=[Depends(editors)])
async def delete_metric(service: TheService, key: str) -> Response:
    await service.catalogue.remove(key)
    return RedirectResponse("/catalogue", 303)
