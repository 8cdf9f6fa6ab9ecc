"""Sending a warehouse's running totals in place of events."""

from typing import Annotated

from fastapi import APIRouter, Depends
from pydantic import Field

from peekproof.api.auth import can_edit, can_ingest
from peekproof.api.bodies import MIB
from peekproof.api.routing import JsonRoute, TheExperiment, TheService
from peekproof.design.fields import Reply, Strict
from peekproof.units.commands import Retract, Totals, UnconfirmedTotals
from peekproof.units.totals import MetricTotals


class _TotalsRoute(JsonRoute):
    """A ratio with covariates has dozens of sums, for each variant and each level."""

    max_bytes, max_values = 8 * MIB, 200_000


router = APIRouter(prefix="/v1/experiments", tags=["Events"], route_class=_TotalsRoute)

_EXAMPLE = {
    "purchase": {"control": {"n": 5012, "mean": 0.101}, "green": {"n": 4988, "mean": 0.109}}
}


class TotalsRequest(Strict):
    totals: Annotated[MetricTotals, Field(min_length=1, examples=[_EXAMPLE])]
    """By metric, then by variant."""
    confirm: bool = False
    """Says that totals are right which were questioned with 409."""


class Retraction(Strict):
    reason: Annotated[str, Field(min_length=1, max_length=1000)]
    """It goes into the history."""


class TotalsReceipt(Reply):
    added_units: bool
    """Totals that add no unit change nothing, and take no look."""


@router.post("/{key}/totals", dependencies=[Depends(can_ingest)])
async def send_totals(
    service: TheService, experiment: TheExperiment, request: TotalsRequest
) -> TotalsReceipt:
    """Send cumulative figures over the units whose values are final."""
    experiment.registered.check_takes("totals")
    kind = Totals if request.confirm else UnconfirmedTotals
    added = await service.apply(experiment, kind(request.model_dump()["totals"]))
    return TotalsReceipt(added_units=added is not None)


@router.post("/{key}/totals/retract", dependencies=[Depends(can_edit)])
async def retract_totals(
    service: TheService, experiment: TheExperiment, request: Retraction
) -> Retraction:
    """Take back the latest totals, with any look and decision that they brought."""
    await service.apply(experiment, Retract(request.reason))
    return request
