"""Turns templates into responses. Every value is escaped."""

from functools import cache
from threading import Timer
from typing import Any

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from peekproof.comparison.summary import amount
from peekproof.web import advice, assets, figures, forms, metric_form, wording

# By then a browser has the first page and its scripts, which compiling would hold up.
_LOADING_SECONDS = 0.5

_templates = Environment(
    loader=PackageLoader("peekproof.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(static=assets.PREFIX, LABELS=wording.LABELS, METHODS=wording.METHODS)
_templates.globals.update(
    SPENDINGS=wording.SPENDINGS,
    type_choices=metric_form.type_choices,
    WINDOWS=metric_form.WINDOWS,
    date_span=wording.date_span,
    doubt_on_shipping=advice.doubt_on_shipping,
    is_served=advice.is_served,
    plain_figures=figures.plain_figures,
    notes_on=figures.notes_on,
    one_end_note=figures.one_end_note,
    adjustment_note=figures.adjustment_note,
    measure_note=figures.measure_note,
)
_templates.filters.update(
    amount=amount,
    beside_buttons=advice.beside_buttons,
    cap=wording.cap,
    percentile=wording.percentile,
    change=wording.change,
    date=wording.date,
    days=wording.days,
    duration=wording.duration,
    effect=wording.effect,
    entry=wording.entry,
    figure=wording.figure,
    level=wording.level,
    moment=wording.moment,
    p_value=wording.p_value,
    part_of=wording.part_of,
    percent=wording.percent,
    progress=wording.progress,
    typed_names=forms.typed_names,
    whole=wording.whole,
)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> Response:
    role = getattr(request.state, "role", None)
    values |= {"role": role, "edits": role in ("editor", "admin"), "path": request.scope["path"]}
    response = HTMLResponse(fill(template, **values), status)
    _compile_the_others()
    return response


def fill(template: str, /, **values: Any) -> Markup:
    return Markup(_templates.get_template(template).render(values))


@cache
def _compile_the_others() -> None:
    """While the first page is read. At the start, it would delay a service that nobody views."""
    names = _templates.list_templates()
    timer = Timer(_LOADING_SECONDS, lambda: list(map(_templates.get_template, names)))
    timer.daemon = True
    timer.start()
