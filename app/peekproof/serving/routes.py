"""Asking which variant a unit gets, and changing what is served."""

from typing import Annotated, cast

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field

from peekproof.api.auth import can_assign, can_edit, service_of
from peekproof.api.bodies import MAX_VALUES, MIB, Body
from peekproof.api.openapi import json_request, json_response
from peekproof.api.routing import HotRoute, JsonRoute, TheExperiment, TheService, json_reply
from peekproof.design.fields import Name, Strict
from peekproof.errors import InvalidInputError
from peekproof.files.json_events import UNREADABLE
from peekproof.serving.service import Assignment, AssignmentRequest
from peekproof.serving.steering import ServingChange

router = APIRouter(prefix="/v1/experiments", tags=["Assignment"], route_class=HotRoute)
steering = APIRouter(
    prefix="/v1/experiments",
    tags=["Assignment"],
    route_class=JsonRoute,
    dependencies=[Depends(can_edit)],
)

_decode = msgspec.json.Decoder(AssignmentRequest).decode
_Unit = Annotated[str, Field(min_length=1, max_length=256)]


class ServingRule(Strict):
    """What is served in place of the split. In a request, a field left out is unchanged."""

    variant: Annotated[Name | None, Field(examples=["control"])] = None
    """Everyone gets this, enrolled or not, and no exposure is recorded. Null is the split."""
    withdrawn: list[Name] = Field(default=[], max_length=20, examples=[[]])
    """The control is served in place of these."""
    overrides: dict[_Unit, Name] = Field(default={}, max_length=100, examples=[{}])
    """Named units' variants, which come before all else. These units are not analysed."""


@router.post(
    "/{key}/assignments",
    dependencies=[Depends(can_assign)],
    responses=json_response(Assignment),
    openapi_extra=json_request(AssignmentRequest, {"unit": "u1"}),
)
async def assign(request: Request, key: str) -> Response:
    """Get a unit's variant and record its exposure. Asking again gives the same variant."""
    service = service_of(request)
    flag = await service.board.flag(key)
    async with Body(request, MIB, max_values=MAX_VALUES, assigning=True) as body:
        try:
            asked = _decode(body)
        except UNREADABLE as error:
            raise InvalidInputError(f'{error!s:.300}. Send, say, {{"unit": "u1"}}.') from None
        assignment = await service.assigner.assign(flag, asked)
    return json_reply(assignment)


@steering.put("/{key}/serving")
async def set_serving(
    service: TheService, experiment: TheExperiment, rule: ServingRule
) -> ServingRule:
    """The kill switch and the rollout. Every replica obeys within a second."""
    await service.steering.serve(
        experiment, cast(ServingChange, rule.model_dump(exclude_unset=True))
    )
    return await read_serving(service, experiment.key)


@steering.get("/{key}/serving")
async def read_serving(service: TheService, key: str) -> ServingRule:
    await service.board.read()
    flag = await service.board.flag(key)
    variant, withdrawn = flag.served.named(flag.experiment.registration.variants)
    return ServingRule(variant=variant, withdrawn=withdrawn, overrides=flag.overrides)
