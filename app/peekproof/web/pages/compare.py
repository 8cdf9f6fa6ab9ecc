"""Comparing the models in a scores file."""

from itertools import accumulate, pairwise
from typing import Any, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request, Response

from peekproof.api.bodies import MAX_BODY, Body
from peekproof.api.comparisons import run_bounded
from peekproof.comparison.reply import Comparison, Pair
from peekproof.comparison.request import TestName
from peekproof.comparison.summary import amount
from peekproof.errors import InvalidInputError
from peekproof.files.compare import compare_tables
from peekproof.files.opener import File
from peekproof.files.question import AmbiguousFileError
from peekproof.files.scores.options import ScoreOptions
from peekproof.looks.results import Interval
from peekproof.web.charts import critical_difference
from peekproof.web.forms import FormFields, comparison_fields, naming_faults
from peekproof.web.intervals import Bar, bar_of, reach_of
from peekproof.web.plan_faults import LEAST_USUAL_ALPHA, slip
from peekproof.web.rendering import render
from peekproof.web.routing import PageRoute
from peekproof.web.visitors import readers
from peekproof.web.wording import span

_REPEATED = ("entry", "repeat", "ignore", "where")
_UNPACKED = 2

router = APIRouter(prefix="/compare", route_class=PageRoute, dependencies=[Depends(readers)])


@router.get("")
def show_comparer(request: Request) -> Response:
    return render(request, "compare.html", tests=get_args(TestName))


@router.post("")
async def compare_upload(request: Request) -> Response:
    """The body is the file itself. The form's other fields and the answers are in the query."""
    query = request.query_params
    fields = FormFields(dict(query))
    options: dict[str, Any] = {name: fields.text(name) for name in ScoreOptions.model_fields}
    options |= {name: list(filter(None, query.getlist(name))) for name in _REPEATED}
    options |= {"test_train_ratio": None} | comparison_fields(fields)
    low, high = fields.number("low"), fields.number("high")
    options["range"] = None if low is None and high is None else [low, high]

    def work() -> Comparison:
        return compare_tables(_files(body, query.getlist("name"), query.getlist("size")), **options)

    async with Body(request) as body:
        with naming_faults():
            try:
                comparison = await run_bounded(work)
            except AmbiguousFileError as question:
                answers = [(each.meaning, urlencode(each.pairs)) for each in question.readings]
                return render(request, "question.html", question=question.detail, answers=answers)
    ranks = comparison.mean_ranks or {}
    return render(
        request,
        "comparison.html",
        comparison=comparison,
        slip=slip("Alpha", comparison.alpha) if comparison.alpha < LEAST_USUAL_ALPHA else None,
        files=query.getlist("name"),
        entries=sorted(comparison.entries, key=lambda entry: ranks.get(entry.name, 0)),
        pairs=_pairs(comparison),
        diagram=critical_difference(comparison),
    )


def _files(body: bytes, names: list[str], sizes: list[str]) -> list[File]:
    """Several files come end to end, after one byte that keeps them from passing for one gzip."""
    if len(sizes) < 2:
        return [File(body, "".join(names[:1]), MAX_BODY * _UNPACKED)]
    ends = [1, *(int(size) for size in sizes if size.isdecimal() and len(size) < 12)]
    if len(names) != len(ends) - 1 or sum(ends) != len(body):
        raise InvalidInputError("The files did not arrive whole. Choose them again.")
    # The limit is shared out by size, so that many small files cannot each unpack to all of it.
    return [
        File(body[start:end], name, max(MAX_BODY * _UNPACKED * (end - start) // len(body), 1))
        for name, (start, end) in zip(names, pairwise(accumulate(ends)), strict=True)
    ]


def _pairs(comparison: Comparison) -> list[tuple[Pair, Bar, str]]:
    """Each pair with its interval as a bar and in words."""
    shared = ("statistic", "p_value", "difference", "exceeds_mde", "verdict")
    pairs = comparison.pairs or [
        Pair(
            a=comparison.control,
            b=comparison.treatment,
            **{name: getattr(comparison, name) for name in shared},
        )
    ]
    intervals = [Interval(**pair.difference.model_dump(exclude={"confidence"})) for pair in pairs]
    reach = reach_of(intervals)

    def word(end: float | None) -> str | None:
        return None if end is None else amount(end, comparison.measure)

    return [
        (pair, bar_of(each, reach), span(word(each.lower), word(each.upper)))
        for pair, each in zip(pairs, intervals, strict=True)
    ]
