"""Route classes and dependencies that every router shares."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json

from peekproof.api.auth import service_of
from peekproof.api.bodies import MAX_VALUES, MIB, Body
from peekproof.api.problems import problem
from peekproof.engine.experiment import Experiment
from peekproof.errors import InvalidInputError, PeekproofError, UnavailableError
from peekproof.service.service import Service

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


async def _service(request: Request) -> Service:
    return service_of(request)


async def _experiment(request: Request, key: str) -> Experiment:
    return await service_of(request).experiment(key)


TheService = Annotated[Service, Depends(_service)]
TheExperiment = Annotated[Experiment, Depends(_experiment)]


class _GuardedRoute(APIRoute):
    async def guard(self, request: Request) -> None:
        """Runs the route's `dependencies` on the request, before any body is read."""
        for guard in self.dependencies:
            if guard.dependency:
                await guard.dependency(request)


class JsonRoute(_GuardedRoute):
    """Reads a bounded body as JSON whatever its Content-Type, as `curl -d` sends the wrong one."""

    max_bytes = MIB
    max_values: int | None = MAX_VALUES

    def parse(self, request: Request, body: bytes) -> Any:
        return parse_json(body)

    async def complete(self, request: Request, parsed: Any) -> Any:
        """The last change to the body before it is validated."""
        return parsed

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            await self.guard(request)
            async with Body(request, self.max_bytes, max_values=self.max_values) as body:
                parsed = await service_of(request).ingestion.prepare(
                    len(body), lambda: self.parse(request, body)
                )
                parsed = await self.complete(request, parsed)
                return await handle(_ParsedRequest(request, body, parsed))

        return bounded if self.body_field else handle


class PlanRoute(JsonRoute):
    """Its body's metrics may `use` the catalogue."""

    async def complete(self, request: Request, parsed: Any) -> Any:
        return await asyncio.to_thread(service_of(request).catalogue.completed, parsed)


class RegistrationRoute(JsonRoute):
    """The same, where the body may be a retry."""

    async def complete(self, request: Request, parsed: Any) -> Any:
        replacing = request.method == "PUT"
        return await asyncio.to_thread(service_of(request).completed, parsed, replacing=replacing)


class HotRoute(_GuardedRoute):
    """Calls `endpoint(request, **path_parameters)` itself.

    FastAPI's own dependency solving would be a third of the cost of an event.
    """

    def get_route_handler(self) -> Handler:
        async def direct(request: Request) -> Response:
            try:
                await self.guard(request)
                response: Response = await self.endpoint(request, **request.path_params)
            except UnavailableError:
                raise
            except PeekproofError as error:
                return self.refusal(request, error)
            return response

        return direct

    def refusal(self, request: Request, error: PeekproofError) -> Response:
        """Another protocol's routes give it the shape that their clients read."""
        return problem(error.status, error.detail, error.faults)


def is_current(request: Request, tag: str) -> bool:
    """Whether the caller already holds this ETag. A proxy that compresses may have made it weak."""
    known = request.headers.get("if-none-match", "")
    return tag in known or known == "*"


def json_reply(content: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def tagged_reply(request: Request, body: bytes | str, headers: dict[str, str]) -> Response:
    """The JSON, or 304 if the caller already holds the `ETag` among the headers."""
    if is_current(request, headers["ETag"]):
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


def parse_json(body: bytes) -> Any:
    try:
        return from_json(body.removeprefix(BOM_UTF8)) if body else None
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON: {error}.") from None


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes, parsed: Any) -> None:
        headers = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__({**request.scope, "headers": headers})
        self._body, self._json = body, parsed
