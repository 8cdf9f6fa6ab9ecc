"""Planning an experiment, reviewing the plan, and registering it."""

import asyncio
import json
from collections.abc import Iterator

from fastapi import APIRouter, Depends, Request, Response
from pydantic import ValidationError

from peekproof.api.routing import TheService
from peekproof.design.reach import Layer
from peekproof.design.registration import Registration
from peekproof.errors import ConflictError, InvalidInputError
from peekproof.planning.plan import Plan, PlanRequest, make_plan
from peekproof.service.service import Service
from peekproof.web import wording
from peekproof.web.charts import power_curve
from peekproof.web.forms import Fields, Form
from peekproof.web.plan_faults import conflict_at, field_faults, for_form, refusal, slips
from peekproof.web.plan_form import planning_fields, registration_fields
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute, read_form
from peekproof.web.sizing import what_sets_the_size
from peekproof.web.visitors import editors, readers

router = APIRouter(prefix="/plan", route_class=PageRoute)

_KEY_USED = "Another experiment has this key, and a key is never reused."


@router.get("", dependencies=[Depends(readers)])
def show_planner(request: Request, service: TheService) -> Response:
    layers = sorted(_running_layers(service), key=lambda taken: (taken[1].key, taken[1].range))
    return render(request, "plan.html", catalogue=service.catalogue.entries(), layers=layers)


@router.post("/preview", dependencies=[Depends(readers)])
async def preview_plan(request: Request, service: TheService) -> Response:
    return await asyncio.to_thread(_preview, request, service, await read_form(request))


@router.post("/review", dependencies=[Depends(readers)])
async def review_plan(request: Request, service: TheService) -> Response:
    return await asyncio.to_thread(_review, request, service, await read_form(request))


@router.post("", dependencies=[Depends(editors)])
async def register_plan(request: Request, service: TheService) -> Response:
    form = await read_form(request)
    try:
        registration = await asyncio.to_thread(_registration, service, form)
        if form.get("reviewed", registration.fingerprint) != registration.fingerprint:
            raise ConflictError("The catalogue has changed since this review. Review it again.")
        if not (await service.register(registration))[1]:
            raise conflict_at("key", _KEY_USED)
    except (ValidationError, InvalidInputError, ConflictError) as error:
        return refusal(request, error, form)
    return Response(status_code=201, headers={"Location": f"/experiments/{registration.key}"})


def _preview(request: Request, service: Service, form: Form) -> Response:
    try:
        fields = _fields(service, form)
        asked = service.catalogue.completed(fields) | planning_fields(form)
        design = PlanRequest.model_validate(asked | {"compare_methods": "compare" in form})
        plan = make_plan(design)
    except (ValidationError, InvalidInputError) as error:
        # A form that is still being filled in has not failed.
        return render(request, "plan_preview.html", faults=field_faults(error, form))
    return render(
        request,
        "plan_preview.html",
        faults=None,
        curve=power_curve(design, plan),
        document=json.dumps(fields, indent=2, ensure_ascii=False),
        **_explained(design, plan),
    )


def _review(request: Request, service: Service, form: Form) -> Response:
    try:
        registration = _registration(service, form)
        design = PlanRequest.model_validate(registration.sent | planning_fields(form))
        plan = make_plan(design)
    except (ValidationError, InvalidInputError, ConflictError) as error:
        return refusal(request, error, form)
    return render(
        request, "plan_review.html", registration=registration, **_explained(design, plan)
    )


def _explained(design: PlanRequest, plan: Plan) -> Fields:
    return {
        "design": design,
        "plan": plan,
        "cause": what_sets_the_size(design, plan),
        "warnings": [*slips(design), *map(for_form, plan.warnings)],
    }


def _fields(service: Service, form: Form) -> Fields:
    uses = set(form.getlist("metric.use")) - {""}
    return registration_fields(form, service.catalogue.metrics() if uses else {})


def _registration(service: Service, form: Form) -> Registration:
    """With the catalogue copied in, if its key and its part of a layer are free."""
    registration = Registration.model_validate(service.catalogue.completed(_fields(service, form)))
    if service.reader.experiments([registration.key]):
        raise conflict_at("key", _KEY_USED)
    for key, taken in _running_layers(service):
        if registration.layer and registration.layer.overlaps(taken):
            detail = f"{key} is running on {wording.part_of(taken)} of it. Take another part."
            raise conflict_at("layer", detail)
    return registration


def _running_layers(service: Service) -> Iterator[tuple[str, Layer]]:
    for key, flag in service.board.flags.items():
        if flag.state == "running" and (layer := flag.experiment.registration.layer):
            yield key, layer
