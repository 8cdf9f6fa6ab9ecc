"""Planning a test before registering it."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends
from fastapi.openapi.models import Example

from peekproof.api.auth import can_read
from peekproof.api.routing import PlanRoute
from peekproof.planning.plan import Plan, PlanRequest, make_plan

router = APIRouter(route_class=PlanRoute, tags=["Plans"], dependencies=[Depends(can_read)])

_PURCHASE = {"key": "purchase", "type": "binary", "window": "none", "baseline": 0.1}
_SIZED = _PURCHASE | {"mde": {"relative": 0.1}}


def _example(summary: str, metric: object, **fields: object) -> Example:
    body = {"variants": ["control", "green"], "metrics": [metric], **fields}
    return Example(summary=summary, value=body)


EXAMPLES = {
    "sample_size": _example(
        "The sample that finds a 10% lift, by each method",
        _SIZED,
        compare_methods=True,
        units_per_day=2000,
        real_share=0.1,
    ),
    "power": _example("The power of a given sample", _SIZED, sample_size=20_000),
    "mde": _example("The least effect that a given sample finds", _PURCHASE, sample_size=20_000),
    "group_sequential": _example(
        "Five O'Brien-Fleming looks", _SIZED, method={"type": "group_sequential", "looks": 5}
    ),
}


# Not async, so that the integration runs off the event loop.
@router.post("/v1/plans", summary="Plan a test")
def create_plan(request: Annotated[PlanRequest, Body(openapi_examples=EXAMPLES)]) -> Plan:
    """Takes a registration and stores nothing. Solves for the sample size or, if that is given,
    for the power and the least effect."""
    return make_plan(request)
