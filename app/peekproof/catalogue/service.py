"""Keeps the catalogue, and completes the metrics that `use` it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from peekproof.catalogue import statements
from peekproof.catalogue.learning import Lessons, Past, PastControl, pooled
from peekproof.catalogue.statements import Definition
from peekproof.design.fields import KEY_PATTERN, Reply
from peekproof.design.metric import Metric
from peekproof.design.older import Document
from peekproof.design.registration import MAX_METRICS, Design
from peekproof.design.use import uses_of
from peekproof.engine.experiment import Experiment
from peekproof.errors import ConflictError, Fault, InvalidInputError, NotFoundError, faults_of
from peekproof.service.reader import Reader
from peekproof.service.writer import Writer
from peekproof.store import experiments
from peekproof.store.database import Database, lock_for_setup
from peekproof.timing import from_micros, wall_clock

MAX_ENTRIES = 1000

_FIGURES = ("baseline", "sd", "quantile_sd", "correlation")


class CatalogueEntry(Reply):
    key: str
    description: str | None
    definition: dict[str, Any]
    """The metric's fields, as they were sent."""
    baseline: float | None
    """What `use` copies in: the definition's own, or else that of `learnt_from`."""
    sd: float | None
    quantile_sd: float | None
    learnt_from: list[PastControl]
    """The latest past experiments that measured the same, newest first."""
    updated_at: datetime

    @property
    def metric(self) -> Metric:
        return Metric.model_validate(self.definition | {"key": self.key})


class Catalogue:
    def __init__(
        self,
        database: Database,
        reader: Reader,
        writer: Writer,
        publish: Callable[[], Awaitable[None]],
    ) -> None:
        """`publish` has every replica keep history by a change from then on."""
        self._publish = publish
        self._database, self._reader, self._writer = database, reader, writer
        self._lessons: dict[tuple[Experiment, int, int], Lessons] = {}

    async def put(
        self, key: str, definition: Document, description: str | None = None
    ) -> tuple[CatalogueEntry, bool]:
        """Returns the entry, and whether it is new."""
        stored = Definition(key, definition, description, wall_clock())
        _check(stored)

        def put(connection: Connection) -> bool:
            lock_for_setup(connection)
            new = not statements.remove(connection, key)
            if len(statements.keys(connection)) >= MAX_ENTRIES:
                raise ConflictError(f"The catalogue may hold {MAX_ENTRIES:,} metrics: delete one.")
            statements.add(connection, stored)
            return new

        new = await self._writer.transact(put)
        await self._publish()
        return await asyncio.to_thread(lambda: _entry(stored, self._past())), new

    async def remove(self, key: str) -> None:
        await asyncio.to_thread(self._stored, key)
        await self._writer.transact(lambda connection: statements.remove(connection, key))
        await self._publish()

    def entry(self, key: str) -> CatalogueEntry:
        return _entry(self._stored(key), self._past())

    def entries(self) -> list[CatalogueEntry]:
        with self._database.read() as connection:
            found = statements.listed(connection)
        past = self._past()
        return [_entry(stored, past) for stored in found]

    def metrics(self) -> dict[str, Metric]:
        """As they are defined, with nothing learnt. Any that a newer release wrote is left out."""
        with self._database.read() as connection:
            found = statements.listed(connection)
        metrics = {}
        for stored in found:
            with suppress(ValidationError):
                metrics[stored.key] = stored.metric
        return metrics

    def completed(self, body: Any) -> Any:
        """A registration or a plan as it was sent, with today's catalogue copied in.

        It is still to be validated, and whatever is wrong with it is left for that.
        """
        if not (uses := uses_of(body)):
            return body
        if len(body["metrics"]) > MAX_METRICS:
            raise InvalidInputError(f"An experiment may have {MAX_METRICS} metrics at most.")
        keys = {sent["use"] for sent in uses.values() if KEY_PATTERN.fullmatch(sent["use"])}
        with self._database.read() as connection:
            found = {stored.key: stored for stored in statements.listed(connection, keys)}
        if faults := [
            Fault(location=f"metrics.{at}.use", detail=self._unknown(sent["use"]))
            for at, sent in uses.items()
            if sent["use"] not in found
        ]:
            raise InvalidInputError(faults[0]["detail"], faults)
        past = self._past()
        return _with_copies(body, lambda sent: _offered(found[sent["use"]], sent, past))

    def _stored(self, key: str) -> Definition:
        with self._database.read() as connection:
            found = statements.listed(connection, [key]) if KEY_PATTERN.fullmatch(key) else []
        if not found:
            raise NotFoundError(self._unknown(key))
        return found[0]

    def _unknown(self, key: str) -> str:
        with self._database.read() as connection:
            near = get_close_matches(key[:100], statements.keys(connection), 1)
        guess = f" Did you mean {near[0]!r}?" if near else ""
        return (
            f"The catalogue has no metric {key!r:.120}.{guess} GET /v1/metrics lists them, and "
            "PUT /v1/metrics/{key} adds one."
        )

    def _past(self) -> Past:
        """An experiment is read again only once its snapshot or its backlog has changed."""
        with self._database.read() as connection:
            rows = experiments.listed(connection)
        over = {row.key: row for row in rows if row.state != "running" or row.verdict != "continue"}
        lessons = {}
        for experiment in self._reader.experiments(list(over)):
            version = experiment, over[experiment.key].seq, over[experiment.key].backlog
            lessons[version] = self._lessons.get(version) or Lessons(self._reader, experiment)
        self._lessons = lessons
        return Past(lessons.values())


def as_registered(body: Any, registration: Design) -> Any:
    """The body with the copies that the catalogue gave to this registration."""
    earlier = {(metric.use, metric.key): metric for metric in registration.metrics}

    def copies(sent: Document) -> Document:
        key = sent.get("key", sent["use"])
        metric = earlier.get((sent["use"], key)) if isinstance(key, str) else None
        fields = metric.model_dump(mode="json") if metric else {}
        fields |= fields.get("queried", {})
        return {name: fields.get(name) for name in fields.get("copied", ())}

    return _with_copies(body, copies)


def _with_copies(body: Document, offered: Callable[[Document], Document]) -> Document:
    metrics = list(body["metrics"])
    for at, sent in uses_of(body).items():
        copies = {name: value for name, value in offered(sent).items() if name not in sent}
        metrics[at] = copies | sent | {"copied": sorted(copies)}
    return body | {"metrics": metrics}


def _offered(stored: Definition, sent: Document, past: Past) -> Document:
    """An entry's fields for one use. Its figures are those of the metric as it is overridden."""
    own = stored.metric
    fields = stored.definition | {"key": stored.key, "field": own.field}
    guards = sent.get("role", own.role) == "guardrail"
    fields.pop("mde" if guards else "margin", None)
    given = {name: fields.pop(name) for name in _FIGURES if fields.get(name) is not None}
    with suppress(ValidationError):
        metric = Metric.model_validate(fields | sent)
        if metric.measure == own.measure:
            fields |= given
            metric = Metric.model_validate(fields | sent)
        fields = pooled(metric, past.controls(metric)) | fields
    return {name: value for name, value in fields.items() if value is not None}


def _entry(stored: Definition, past: Past) -> CatalogueEntry:
    metric = stored.metric
    controls = past.controls(metric)
    learnt = pooled(metric, controls)
    return CatalogueEntry(
        key=stored.key,
        description=stored.description,
        definition=stored.definition,
        baseline=learnt.get("baseline") if metric.baseline is None else metric.baseline,
        sd=metric.sd or learnt.get("sd"),
        quantile_sd=metric.quantile_sd or learnt.get("quantile_sd"),
        learnt_from=controls,
        updated_at=from_micros(stored.updated_at),
    )


def _check(stored: Definition) -> None:
    """Refuses a definition that no registration could use."""
    if not KEY_PATTERN.fullmatch(stored.key):
        raise InvalidInputError(
            'A metric\'s key is up to 100 letters, digits and . _ ~ -, such as "purchase-7d".'
        )
    try:
        stored.metric.check_as_new()
        alone = stored.definition | {"key": stored.key, "role": "primary", "margin": None}
        Design.model_validate({"variants": ["control", "treatment"], "metrics": [alone]})
    except ValidationError as error:
        faults = faults_of(error.errors())
        raise InvalidInputError(f"The metric is not valid: {faults[0]['detail']}", faults) from None
