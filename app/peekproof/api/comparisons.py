"""Comparing finished results."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import BoundedSemaphore
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Depends, Request
from fastapi.openapi.models import Example

from peekproof.api.auth import can_read
from peekproof.api.bodies import KIB, MAX_BODY
from peekproof.api.routing import JsonRoute
from peekproof.api.score_lists import read_scores, split_scores
from peekproof.comparison.compare import compare
from peekproof.comparison.reply import Comparison
from peekproof.comparison.request import ComparisonRequest
from peekproof.errors import UnavailableError


class _ScoresRoute(JsonRoute):
    max_bytes, max_values = MAX_BODY, None

    def parse(self, request: Request, body: bytes) -> Any:
        document, request.state.scores = split_scores(body)
        return document


router = APIRouter(route_class=_ScoresRoute, tags=["Comparisons"], dependencies=[Depends(can_read)])

# Comparisons have threads of their own, so that they can never use up those of other requests.
# Large ones share one, so that their memory never adds up. It grows with the pairs of entries, so
# even a small body can take a hundred megabytes.
_small_threads = ThreadPoolExecutor(2, thread_name_prefix="comparison")
_large_thread = ThreadPoolExecutor(1, thread_name_prefix="large-comparison")
_LARGE_BODY = 64 * KIB
_places = BoundedSemaphore(64)


def _example(summary: str, design: str, **fields: object) -> Example:
    return Example(summary=summary, value={"design": design, "control": "old", **fields})


EXAMPLES = {
    "counts": _example(
        "87% against 89%, on separate test sets",
        "independent",
        counts={"old": {"successes": 870, "n": 1000}, "new": {"successes": 890, "n": 1000}},
    ),
    "only_correct": _example(
        "The same gap on one test set, from the items that only one model got right",
        "paired",
        only_correct={"old": 20, "new": 40},
        n=1000,
        mde={"absolute": 0.01},
    ),
    "scores": _example(
        "Each item's score", "paired", scores={"old": [1, 0, 1, 1], "new": [1, 1, 1, 0]}
    ),
    "clusters": _example(
        "Questions that share passages",
        "paired",
        clusters=["a", "a", "b", "b", "c", "c"],
        scores={"old": [1, 0, 0, 0, 1, 1], "new": [1, 1, 1, 0, 1, 1]},
    ),
    "folds": _example(
        "Five-fold cross-validation",
        "cross_validation",
        test_train_ratio=0.25,
        scores={"old": [0.84, 0.87, 0.85, 0.82, 0.88], "new": [0.87, 0.91, 0.86, 0.85, 0.9]},
    ),
    "several": _example(
        "Three models' errors on eight data sets",
        "paired",
        rows="datasets",
        direction="decrease",
        scores={
            "old": [0.21, 0.35, 0.12, 0.28, 0.4, 0.09, 0.17, 0.31],
            "new": [0.18, 0.3, 0.11, 0.22, 0.36, 0.07, 0.14, 0.24],
            "small": [0.22, 0.33, 0.15, 0.27, 0.44, 0.1, 0.16, 0.35],
        },
    ),
}


async def run_bounded(work: Callable[[], Comparison], *, small: bool = False) -> Comparison:
    """Runs a comparison off the event loop, or refuses it when too many are waiting."""
    if not _places.acquire(blocking=False):
        raise UnavailableError("Too many comparisons are waiting. Send this one again shortly.")

    def work_and_free() -> Comparison:
        try:
            return work()
        finally:
            # SciPy's root finder leaves arrays in cycles, and the server seldom collects those.
            gc.collect(0 if small else 2)

    future = (_small_threads if small else _large_thread).submit(work_and_free)
    future.add_done_callback(lambda _: _places.release())
    return await asyncio.wrap_future(future)


@router.post("/v1/comparisons", summary="Compare finished results")
async def create_comparison(
    request: Request,
    asked: Annotated[ComparisonRequest, Body(openapi_examples=EXAMPLES)],
) -> Comparison:
    """Is the new model really better? Stores nothing, and is valid for one look only."""

    def work() -> Comparison:
        # Only now: while they wait, bodies take no more than their budget allows for.
        arrays = {name: np.array(own, float) for name, own in (asked.scores or {}).items()}
        arrays |= {name: read_scores(name, text) for name, text in request.state.scores.items()}
        return compare(asked, arrays)

    return await run_bounded(work, small=len(await request.body()) <= _LARGE_BODY)
