"""The buttons on an experiment's page: ship, stop, withdraw, ramp, settle, label and delete."""

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from peekproof.api.experiments import LabelsRequest
from peekproof.api.routing import TheExperiment, TheService
from peekproof.engine.experiment import Experiment
from peekproof.errors import InvalidInputError
from peekproof.service.service import Service
from peekproof.serving.steering import ServingChange
from peekproof.timing import wall_clock
from peekproof.units.commands import Stop, Traffic
from peekproof.web.forms import FormFields, naming_faults
from peekproof.web.routing import PageRoute, read_form
from peekproof.web.visitors import editors

router = APIRouter(
    prefix="/experiments/{key}", route_class=PageRoute, dependencies=[Depends(editors)]
)

_LONGEST_REASON = 1000


@router.post("/stop")
async def stop_experiment(
    request: Request, service: TheService, experiment: TheExperiment
) -> Response:
    form = await read_form(request)
    reason, ship = form.get("reason", "").strip(), form.get("ship")
    if len(reason) > _LONGEST_REASON:
        raise InvalidInputError(f"A reason may have {_LONGEST_REASON:,} characters at most.")
    if ship is not None and not reason:
        raise InvalidInputError("Give a reason for the decision: the ledger keeps it.")
    await service.apply(experiment, Stop(reason, ship))
    return _page_of(experiment)


@router.post("/withdraw")
async def withdraw_variant(
    request: Request, service: TheService, experiment: TheExperiment
) -> Response:
    variant = (await read_form(request)).get("variant", "")
    withdrawn = await _withdrawn_but(variant, service, experiment)
    await service.steering.serve(experiment, ServingChange(withdrawn=[*withdrawn, variant]))
    return _page_of(experiment)


@router.post("/restore")
async def restore_variant(
    request: Request, service: TheService, experiment: TheExperiment
) -> Response:
    variant = (await read_form(request)).get("variant", "")
    withdrawn = await _withdrawn_but(variant, service, experiment)
    await service.steering.serve(experiment, ServingChange(withdrawn=withdrawn))
    return _page_of(experiment)


@router.post("/kill")
async def serve_the_control(service: TheService, experiment: TheExperiment) -> Response:
    await service.steering.serve(
        experiment, ServingChange(variant=experiment.registration.variants[0])
    )
    return _page_of(experiment)


@router.post("/split")
async def serve_the_split(service: TheService, experiment: TheExperiment) -> Response:
    await service.steering.serve(experiment, ServingChange(variant=None))
    return _page_of(experiment)


@router.post("/traffic")
async def ramp_traffic(
    request: Request, service: TheService, experiment: TheExperiment
) -> Response:
    share = FormFields(dict(await read_form(request))).percent("share")
    if share is None or not 0 <= share <= 1:
        raise InvalidInputError("Give the traffic share as a percentage, from 0 to 100.")
    await service.apply(experiment, Traffic(float(share)))
    return _page_of(experiment)


@router.post("/settle")
async def settle_up_to_now(service: TheService, experiment: TheExperiment) -> Response:
    await service.settle(experiment, wall_clock())
    return _page_of(experiment)


@router.post("/labels")
async def edit_labels(request: Request, service: TheService, experiment: TheExperiment) -> Response:
    fields = FormFields(dict(await read_form(request)))
    with naming_faults():
        labels = LabelsRequest(
            owner=fields.text("owner"), tags=fields.names("tags"), notes=fields.text("notes")
        )
    await service.steering.label(experiment, labels.model_dump())
    return _page_of(experiment)


@router.post("/delete")
async def delete_unused(service: TheService, experiment: TheExperiment) -> Response:
    await service.steering.delete(experiment)
    return RedirectResponse("/", 303)


async def _withdrawn_but(variant: str, service: Service, experiment: Experiment) -> list[str]:
    """As they are now: the page may be older than someone else's change."""
    await service.board.read()
    flag = await service.board.flag(experiment.key)
    _, withdrawn = flag.served.named(experiment.registration.variants)
    return [name for name in withdrawn if name != variant]


def _page_of(experiment: Experiment) -> Response:
    return RedirectResponse(f"/experiments/{experiment.key}", 303)
