"""The front page: every experiment at a glance."""

from hashlib import sha256
from typing import Annotated, Any, Literal, NamedTuple, get_args
from urllib.parse import urlencode

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from markupsafe import Markup

from peekproof.api.routing import TheService, is_current
from peekproof.design.metric import Metric
from peekproof.service.attention import attention_of
from peekproof.service.reader import NO_STATUS, Listed, Selection
from peekproof.store.controls import Labels
from peekproof.verdicts.status import Status
from peekproof.verdicts.verdict import Verdict
from peekproof.web.advice import next_step, open_alarms
from peekproof.web.figures import lead_of, plain_figures
from peekproof.web.intervals import rows_of
from peekproof.web.rendering import fill, render
from peekproof.web.routing import PageRoute, tag_of
from peekproof.web.snippet import program
from peekproof.web.visitors import readers

router = APIRouter(route_class=PageRoute, dependencies=[Depends(readers)])

_SELECTIONS: dict[Selection, str] = {
    "attention": "Needing attention",
    "running": "Running",
    "decided": "Decided",
}


class _Line(NamedTuple):
    html: Markup
    urgent: bool = False


class _Version(NamedTuple):
    status_digest: bytes
    labels: Labels


# Each experiment's line, with the version that it shows. Few change between polls.
_lines: dict[str, tuple[_Version, _Line]] = {}


class _Outline(msgspec.Struct):
    metrics: list[dict[str, Any]]
    method: dict[str, Any]


class _Document(msgspec.Struct):
    """The little that a line needs of a registration: checking hundreds whole would be slow."""

    registration: _Outline


@router.get("/")
def show_overview(
    request: Request,
    service: TheService,
    search: Annotated[str, Query(max_length=100)] = "",
    verdict: Literal[Verdict, ""] = "",
    show: Literal[Selection, ""] = "",
    page: Annotated[int, Query(ge=1, le=10**6)] = 1,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> Response:
    offset = (page - 1) * limit
    rows, total = service.reader.page(
        offset,
        limit,
        verdict=verdict,
        search=search.strip(),
        selection=show or None,
        urgent_first=True,
    )
    labels = service.reader.labels([row.key for row in rows])
    versions = [_Version(sha256(row.status_json).digest(), labels[row.key]) for row in rows]
    tag = tag_of(total, versions)
    if is_current(request, tag):
        return Response(status_code=304)

    def link(to: int) -> str:
        return "/?" + urlencode({**request.query_params, "page": to})

    return render(
        request,
        "overview.html",
        lines=list(map(_line, rows, versions)),
        total=total,
        offset=offset,
        search=search,
        verdict=verdict,
        verdicts=get_args(Verdict),
        show=show,
        selections=_SELECTIONS,
        newer=link(page - 1) if page > 1 else None,
        older=link(page + 1) if offset + limit < total else None,
        program=program(),
        tag=tag,
    )


def _line(row: Listed, version: _Version) -> _Line:
    known = _lines.get(row.key)
    if known is None or known[0] != version:
        known = _lines[row.key] = version, _render_line(row, version.labels)
    return known[1]


def _render_line(row: Listed, labels: Labels) -> _Line:
    if row.status_json == NO_STATUS:
        return _Line(fill("overview_unreadable.html", key=row.key))
    status = Status.model_validate_json(row.status_json)
    outline = msgspec.json.decode(row.registered_json, type=_Document).registration
    states = {check.state for check in status.health}
    health = next((state for state in ("fail", "warn") if state in states), "pass")
    result = status.results[lead_of(status)]
    metric = Metric.model_validate(next(m for m in outline.metrics if m["key"] == result.metric))
    lead, method = rows_of(metric, [result])[0], outline.method["type"]
    urgent = status.state == "running" and bool(attention_of(row.status_json))
    html = fill(
        "overview_line.html",
        status=status,
        labels=labels,
        method=method,
        lead=lead,
        health=health,
        alarms=open_alarms(status),
        plain=next(plain_figures(metric, result), None),
        next_step=next_step(status) if urgent else None,
    )
    return _Line(html, urgent)
