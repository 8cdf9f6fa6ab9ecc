"""OpenFeature's Remote Evaluation Protocol: each experiment is a string flag."""

from hashlib import sha256

import msgspec
from fastapi import APIRouter, Depends, Request, Response

from peekproof.api.auth import Serves, bearer_secret, service_of
from peekproof.api.bodies import MAX_VALUES, MIB, Body
from peekproof.api.openapi import json_request, json_response
from peekproof.api.routing import HotRoute, json_reply, tagged_reply
from peekproof.errors import PeekproofError
from peekproof.integrations.attributes import segments_among
from peekproof.integrations.ofrep.messages import (
    Evaluation,
    EvaluationFailure,
    EvaluationRequest,
    Evaluations,
    failure_of,
    read_context,
)
from peekproof.serving.service import Assignment, AssignmentRequest

_REQUEST = json_request(EvaluationRequest, {"context": {"targetingKey": "u1"}})
# The JavaScript provider takes the protocol's "use your own default" for an error, so it is sent
# the control. It names only its runtime.
_JAVASCRIPT = ("node", "undici", "Bun/", "Deno/")
_REASONS = {
    "enrolled": "SPLIT",
    "override": "TARGETING_MATCH",
    "stopped": "DISABLED",
}


class _OfrepRoute(HotRoute):
    def refusal(self, request: Request, error: PeekproofError) -> Response:
        status, failure = failure_of(error, request.path_params.get("key"))
        return json_reply(failure, status)


class _ProviderKey(Serves):
    def secret_of(self, request: Request) -> str:
        return request.headers.get("x-api-key") or bearer_secret(request)


router = APIRouter(
    prefix="/ofrep/v1/evaluate",
    tags=["Assignment"],
    route_class=_OfrepRoute,
    dependencies=[Depends(_ProviderKey("ingest"))],
    responses=json_response(EvaluationFailure, "4XX"),
)


@router.post("/flags/{key}", responses=json_response(Evaluation), openapi_extra=_REQUEST)
async def evaluate_flag(request: Request, key: str) -> Response:
    """Assign the `targetingKey` and record its exposure, for OpenFeature's server providers."""
    service = service_of(request)
    served = await service.board.flag(key)
    async with Body(request, MIB, max_values=MAX_VALUES, assigning=True) as body:
        experiment, (unit, context) = served.experiment, read_context(body)
        asked = AssignmentRequest(unit, segments_among(experiment.layout, context), context)
        flag = _evaluation(key, await service.assigner.assign(served, asked))
    if flag.value is None and request.headers.get("user-agent", "").startswith(_JAVASCRIPT):
        flag.value = experiment.registration.variants[0]
    return json_reply(flag)


@router.post(
    "/flags",
    responses=json_response(Evaluations) | {304: {"description": "Nothing has changed."}},
    openapi_extra=_REQUEST,
)
async def evaluate_flags(request: Request) -> Response:
    """Get every experiment's variant. Fetching is not seeing, so no exposure is recorded."""
    service = service_of(request)
    async with Body(request, MIB, max_values=MAX_VALUES, assigning=True) as body:
        unit, context = read_context(body)
        shown = [flag for flag in service.board.flags.values() if flag.is_shown]
        assignments = await service.assigner.foretell(shown, AssignmentRequest(unit, {}, context))
    flags = [_evaluation(f.experiment.key, a) for f, a in zip(shown, assignments, strict=True)]
    reply = msgspec.json.encode(Evaluations(flags))
    return tagged_reply(request, reply, {"ETag": f'"{sha256(reply).hexdigest()[:32]}"'})


def _evaluation(key: str, assignment: Assignment) -> Evaluation:
    """A withdrawn variant's units are still in the split, though their value is the control."""
    reason = "SPLIT" if assignment.withdrawn else _REASONS.get(assignment.reason, "STATIC")
    variant = assignment.withdrawn or assignment.variant or ""
    metadata = {"exposure": assignment.exposure} if assignment.exposure else None
    return Evaluation(key, reason, variant, assignment.variant, metadata)
