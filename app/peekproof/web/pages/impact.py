"""What a period's experiments have gained."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from peekproof.design.metric import Metric
from peekproof.errors import InvalidInputError
from peekproof.impact.gains import Gain
from peekproof.impact.report import usual_metrics
from peekproof.impact.service import report
from peekproof.web import wording
from peekproof.web.forms import naming_faults
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute
from peekproof.web.visitors import readers

router = APIRouter(route_class=PageRoute, dependencies=[Depends(readers)])

_UNCOUNTED = {
    "taken_back": "Not counted: it is no longer served",
    "invalid": "Not counted: a health check fails",
    "no_result": "Not counted: it has no result to show",
}


@router.get("/impact")
def show_impact(
    request: Request,
    metric: Annotated[str, Query(max_length=100)] = "",
    start: Annotated[str, Query(alias="from", max_length=40)] = "",
    end: Annotated[str, Query(alias="to", max_length=40)] = "",
) -> Response:
    trials = request.app.state.programme.trials()
    keys = usual_metrics(trials)
    form = {"keys": keys, "metric": metric, "start": start, "end": end}
    if not keys:
        return render(request, "impact.html", **form)
    try:
        with naming_faults():
            impact = report(trials, metric or keys[0], start, end)
    except InvalidInputError as error:
        return render(request, "impact.html", error.status, error=error, **form)
    by_key = {trial.key: trial.metrics.get(impact.metric) for trial in trials}
    counted = [by_key[row.key] for row in impact.shipped if not row.uncounted]
    return render(
        request,
        "impact.html",
        impact=impact,
        metrics=by_key,
        counted=counted,
        verdicts=Counter(row.verdict for row in impact.tried).most_common(),
        worded=_worded,
        uncounted=_UNCOUNTED,
        **form,
    )


def _worded(gain: Gain, metric: Metric, relative: bool = True) -> tuple[str, str]:
    """The estimate and its interval: of the lift, where there is one."""
    if relative and gain.lift:
        return wording.lift(gain.lift.estimate), wording.lift_span(gain.lift, metric)
    if difference := gain.difference:
        estimate = wording.change(difference.estimate, metric)
        return estimate, wording.difference_span(difference, metric)
    return wording.UNKNOWN, ""
