"""Assembles the API."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from peekproof.access import routes as access
from peekproof.api import (
    aliases,
    comparisons,
    events,
    experiments,
    openapi,
    plans,
    probes,
    problems,
    status,
    totals,
    units,
)
from peekproof.api.bodies import Budgets
from peekproof.api.fast_lane import FastLane
from peekproof.audit import routes as audit
from peekproof.catalogue import routes as catalogue
from peekproof.impact import routes as impact
from peekproof.impact.service import Programme
from peekproof.integrations.growthbook import routes as growthbook
from peekproof.integrations.growthbook.service import Broadcast
from peekproof.integrations.ofrep import routes as ofrep
from peekproof.integrations.segment import routes as segment
from peekproof.service.service import Service
from peekproof.serving import routes as serving
from peekproof.settings import Settings
from peekproof.webhooks import routes as webhooks

# Routes are tried in order, so the busiest come first.
_ROUTERS = (
    events.router,
    serving.router,
    segment.router,
    aliases.router,
    ofrep.router,
    growthbook.router,
    status.router,
    audit.router,
    experiments.registering,
    experiments.router,
    serving.steering,
    plans.router,
    catalogue.router,
    impact.router,
    totals.router,
    comparisons.router,
    access.router,
    webhooks.router,
    units.router,
    probes.router,
)


def create_api(settings: Settings) -> FastAPI:
    """The API over a database that has been migrated."""
    service = Service(settings)
    app: FastAPI = FastAPIOffline(
        title="Peekproof",
        version=version("peekproof"),
        summary="A/B experiments that peeking cannot spoil.",
        lifespan=lambda _: service.running(),
        # A client that does not follow redirects would take a 307 for success, and lose its events.
        redirect_slashes=False,
        # Its spans would hold the ids in paths, and asking whether it is on costs every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        responses=problems.RESPONSES,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service, app.state.budgets = service, Budgets()
    app.state.broadcast = Broadcast(service.board)
    app.state.programme = Programme(service.database, service.reader)
    problems.install(app)
    for router in _ROUTERS:
        app.include_router(router)
    app.add_middleware(FastLane, routers=_ROUTERS)
    if origins := settings.cors_origins.replace(",", " ").split():
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_headers=["Authorization", "If-None-Match"],
            expose_headers=["ETag", "x-sse-support"],
        )
    generate = app.openapi
    app.openapi = lambda: openapi.with_schemas(generate())  # type: ignore[method-assign]
    return app
