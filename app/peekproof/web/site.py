"""The whole server: the API, and the dashboard beside it."""

from fastapi import FastAPI

from peekproof.api import problems
from peekproof.api.app import create_api
from peekproof.settings import Settings
from peekproof.web import assets
from peekproof.web.pages import (
    catalogue,
    compare,
    experiment,
    impact,
    keys,
    overview,
    plan,
    sign_in,
    steering,
    webhooks,
)
from peekproof.web.routing import respond_to_anyone

PAGES = (overview, experiment, steering, plan, catalogue, impact, compare, keys, webhooks, sign_in)


def create_site(settings: Settings | None = None) -> FastAPI:
    site = create_api(settings or Settings())
    # After the API's routes and with no middleware, so that an event pays nothing for them.
    for part in (*PAGES, assets):
        site.include_router(part.router, include_in_schema=False)
    problems.install(site, respond_to_anyone)
    return site
