"""Registering, listing and managing experiments."""

import asyncio
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Body, Depends, Query, Response
from pydantic import BeforeValidator, Field

from peekproof.api.auth import can_edit, can_read
from peekproof.api.routing import (
    JsonRoute,
    RegistrationRoute,
    TheExperiment,
    TheService,
    json_reply,
)
from peekproof.design.fields import Name, Reply, Strict
from peekproof.design.reach import Notes, Share, Tags
from peekproof.design.registration import Registration
from peekproof.engine.experiment import Experiment, Registered
from peekproof.errors import InvalidInputError
from peekproof.service.service import Service
from peekproof.timing import is_plausible, to_micros
from peekproof.units import commands
from peekproof.units.records import State
from peekproof.verdicts.status import Status
from peekproof.verdicts.verdict import Verdict

router = APIRouter(prefix="/v1/experiments", tags=["Experiments"], route_class=JsonRoute)
registering = APIRouter(prefix=router.prefix, tags=router.tags, route_class=RegistrationRoute)

EDIT = [Depends(can_edit)]
READ = [Depends(can_read)]

_EXAMPLES = [
    {
        "key": "checkout",
        "alpha": 0.05,
        "sample_size": 30000,
        "variants": ["control", "green"],
        "metrics": [{"key": "purchase", "type": "binary", "window": "none"}],
    }
]


class LabelsRequest(Strict):
    """All that can be edited after the first unit. A field left out is unchanged."""

    owner: Name | None = None
    tags: Tags = Field(default=[])
    notes: Notes | None = None


class Labelled(Registered):
    owner: str | None = None
    tags: list[str] = Field(default=[])
    notes: str | None = None


class ListedExperiment(Labelled):
    status: Status | None = None
    """Present with `include=status`."""


class Page(Reply):
    items: list[ListedExperiment]
    total: int
    next_offset: int | None


class StopRequest(Strict):
    reason: Annotated[str, Field(max_length=1000, examples=["The verdict is in."])] = ""
    ship: Annotated[Name | None, Field(examples=[None])] = None
    """Records this variant as the decision, and serves it to everyone."""


def _parse_time(value: object) -> datetime:
    with suppress(ValueError):
        if isinstance(value, str) and is_plausible(moment := datetime.fromisoformat(value)):
            return moment
    raise ValueError('write a past time in RFC 3339 form, such as "2027-01-01T00:00:00Z"')


class SettleRequest(Strict):
    through: Annotated[
        datetime, BeforeValidator(_parse_time), Field(examples=["2027-01-01T00:00:00Z"])
    ]
    """Every event up to this time has been sent. With no zone, it is UTC."""


class Settled(Reply):
    closed: int
    """How many windows this closed."""


class TrafficShare(Strict):
    share: Share
    """The share of new units that assignment enrols, at the registered weights."""


@registering.post(
    "",
    status_code=201,
    dependencies=EDIT,
    responses={200: {"model": Labelled, "description": "The same plan was registered before."}},
)
async def register(
    service: TheService,
    registration: Annotated[Registration, Body(examples=_EXAMPLES)],
    response: Response,
) -> Labelled:
    """Freeze a plan before launch. Another plan under the same key gets 409.

    The same plan again gets 200, and sets any `owner`, `tags` and `notes` that it gives.
    """
    experiment, created = await service.register(registration)
    if registration.labels and not created:
        await service.steering.label(experiment, registration.labels)
    response.status_code = 201 if created else 200
    return await _described(service, experiment)


@router.get("", dependencies=READ, response_model=Page)
def list_experiments(
    service: TheService,
    state: State | None = None,
    verdict: Verdict | None = None,
    search: Annotated[str | None, Query(max_length=100, description="Parts of the key.")] = None,
    order: Literal["newest", "attention"] = "newest",
    include: Literal["status"] | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    """With `include=status`, one call serves a whole dashboard. `order=attention` puts first the
    running experiments that have an alarm, harm, a failing check, or a verdict to act on."""
    rows, total = service.reader.page(
        offset,
        limit,
        state=state,
        verdict=verdict,
        search=search,
        urgent_first=order == "attention",
    )
    labels = _labels(service, [row.key for row in rows])
    items = [
        msgspec.json.decode(row.registered_json, type=dict[str, msgspec.Raw])
        | labels[row.key]
        | {"state": row.state, "status": msgspec.Raw(row.status_json) if include else None}
        for row in rows
    ]
    page = {
        "items": items,
        "total": total,
        "next_offset": offset + limit if offset + limit < total else None,
    }
    return json_reply(page)


@router.get("/{key}", dependencies=READ)
async def read_experiment(service: TheService, experiment: TheExperiment) -> Labelled:
    return await _described(service, experiment)


@registering.put("/{key}", dependencies=EDIT)
async def replace_experiment(
    service: TheService,
    experiment: TheExperiment,
    registration: Annotated[Registration, Body(examples=_EXAMPLES)],
) -> Labelled:
    """Replace a registration that has had no unit. The history notes it."""
    if registration.key != experiment.key:
        raise InvalidInputError(
            f"The body's `key` is {registration.key!r}, but the path's is {experiment.key!r}. To "
            "rename an experiment, delete it and register the new key."
        )
    return await _described(service, await service.replace(experiment, registration))


@router.patch("/{key}", dependencies=EDIT)
async def label_experiment(
    service: TheService, experiment: TheExperiment, labels: LabelsRequest
) -> Labelled:
    await service.steering.label(experiment, labels.model_dump(exclude_unset=True))
    return await _described(service, experiment)


@router.delete("/{key}", status_code=204, dependencies=EDIT)
async def delete_experiment(service: TheService, experiment: TheExperiment) -> None:
    """Delete a registration that has had no unit, which frees its key."""
    await service.steering.delete(experiment)


@router.post("/{key}/stop", dependencies=EDIT)
async def stop(
    service: TheService, experiment: TheExperiment, request: StopRequest | None = None
) -> Labelled:
    """Close enrolment. Exposed units still get their values; stopping never makes a verdict."""
    request = request or StopRequest()
    await service.apply(experiment, commands.Stop(request.reason, request.ship))
    return await _described(service, experiment)


@router.post("/{key}/settle", dependencies=EDIT)
async def settle(service: TheService, experiment: TheExperiment, request: SettleRequest) -> Settled:
    """Close the windows that ended by `through`, without waiting out their grace.

    It also frees looks that are waiting for one variant to catch up with another.
    """
    return Settled(closed=await service.settle(experiment, to_micros(request.through)))


@router.put("/{key}/traffic", dependencies=EDIT)
async def set_traffic(
    service: TheService, experiment: TheExperiment, traffic: TrafficShare
) -> TrafficShare:
    """Ramp enrolment. Raising the share never moves a unit."""
    await service.apply(experiment, commands.Traffic(traffic.share))
    return traffic


@router.post("/{key}/archive", dependencies=EDIT)
async def archive(service: TheService, experiment: TheExperiment) -> Labelled:
    """Drop a stopped experiment's units and log. Its plan, result and history stay."""
    await service.archive(experiment)
    return await _described(service, experiment)


async def _described(service: Service, experiment: Experiment) -> Labelled:
    view = await asyncio.to_thread(service.reader.view, experiment)
    labels = await asyncio.to_thread(_labels, service, [experiment.key])
    return Labelled.of(experiment.registered, state=view.status.state, **labels[experiment.key])


def _labels(service: Service, keys: list[str]) -> dict[str, dict[str, Any]]:
    found = service.reader.labels(keys)
    return {key: msgspec.structs.asdict(labels) for key, labels in found.items()}
