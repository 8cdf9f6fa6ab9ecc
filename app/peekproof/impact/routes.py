"""The programme's report."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from peekproof.api.auth import can_read
from peekproof.api.routing import JsonRoute
from peekproof.impact.report import Impact
from peekproof.impact.service import report

router = APIRouter(tags=["Results"], route_class=JsonRoute)

_FROM = "A date or a time, in UTC if it has no zone."
_TO = "A date, which is included, or a time, which is not."


@router.get("/v1/impact", dependencies=[Depends(can_read)], response_model=Impact)
def read_impact(
    request: Request,
    metric: Annotated[str, Query(min_length=1, max_length=100, description="A metric's key.")],
    start: Annotated[str, Query(alias="from", max_length=40, description=_FROM)] = "",
    end: Annotated[str, Query(alias="to", max_length=40, description=_TO)] = "",
) -> Response:
    """What was tried and shipped in a period, and its total gain, free of the winner's curse."""
    impact = report(request.app.state.programme.trials(), metric, start, end)
    return Response(impact.model_dump_json(), media_type="application/json")
