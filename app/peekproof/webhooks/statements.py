"""Reads and writes webhooks, and the outbox of messages to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from secrets import token_hex
from typing import Annotated, Any, Literal

from pydantic import Field, HttpUrl
from sqlalchemy import Connection, Row, delete, insert, select, update

from peekproof.design.fields import Reply, Strict
from peekproof.store.tables import outbox, webhooks
from peekproof.timing import DAY, from_micros, to_micros
from peekproof.verdicts.notices import Notice

Format = Literal["standard", "slack"]

_KEPT = 30 * DAY


class WebhookRequest(Strict):
    url: Annotated[HttpUrl, Field(examples=["http://127.0.0.1:9000/peekproof"])]
    format: Format = "standard"
    """`slack` sends `{"text": …}`, for an incoming webhook."""


class Webhook(Reply):
    id: str
    url: str
    format: Format
    created_at: datetime
    disabled_at: datetime | None
    """When the receiver answered 410 Gone, which asks for no more messages."""


class Delivery(Reply):
    id: str
    """The `webhook-id` header, the same at every attempt."""
    notice: Notice
    state: Literal["pending", "delivered", "failed"]
    attempts: int
    next_attempt_at: datetime | None
    last_error: str | None


@dataclass(frozen=True, slots=True)
class Attempt:
    """The right to attempt one message, until its lease ends."""

    id: str
    webhook: str
    url: str
    format: Format
    secret: str
    notice: str
    created_at: int
    attempts: int


def add(connection: Connection, url: str, format: Format, secret: str, now: int) -> Webhook:
    statement = insert(webhooks).values(
        id=token_hex(8), url=url, format=format, secret=secret, created_at=now
    )
    return _webhook(connection.execute(statement.returning(webhooks)).one())


def listed(connection: Connection) -> list[Webhook]:
    rows = connection.execute(select(webhooks).order_by(webhooks.c.created_at))
    return [_webhook(row) for row in rows]


def remove(connection: Connection, webhook: str) -> None:
    connection.execute(delete(webhooks).where(webhooks.c.id == webhook))
    connection.execute(delete(outbox).where(outbox.c.webhook == webhook))


def disable(connection: Connection, webhook: str, now: int) -> None:
    connection.execute(update(webhooks).where(webhooks.c.id == webhook).values(disabled_at=now))
    pending = (outbox.c.webhook == webhook, outbox.c.due.is_not(None))
    connection.execute(update(outbox).where(*pending).values(due=None))


def announce(connection: Connection, notice: Notice) -> None:
    """Queues the notice for every webhook, in the transaction that stores its cause."""
    for webhook in listed(connection):
        if not webhook.disabled_at:
            enqueue(connection, webhook.id, notice)


def enqueue(connection: Connection, webhook: str, notice: Notice) -> None:
    at = to_micros(notice.timestamp)
    connection.execute(
        insert(outbox).values(
            id=f"msg_{token_hex(12)}",
            webhook=webhook,
            notice=notice.model_dump_json(),
            created_at=at,
            due=at,
            attempts=0,
        )
    )


def due(connection: Connection, now: int) -> Sequence[Row[str, str]]:
    """Each message that may be attempted now, with its webhook, oldest first."""
    query = select(outbox.c.id, outbox.c.webhook).where(outbox.c.due <= now)
    return connection.execute(query.order_by(outbox.c.created_at)).all()


def claim(connection: Connection, message: str, now: int, lease: int) -> Attempt | None:
    """Of the replicas that try at once, one finds the message still due."""
    statement = (
        update(outbox)
        .where(outbox.c.id == message, outbox.c.due <= now)
        .values(due=now + lease, attempts=outbox.c.attempts + 1)
    )
    if not (row := connection.execute(statement.returning(outbox)).first()):
        return None
    live = (webhooks.c.id == row.webhook, webhooks.c.disabled_at.is_(None))
    if not (to := connection.execute(select(webhooks).where(*live)).first()):
        # It was queued just as its webhook was removed or disabled.
        connection.execute(delete(outbox).where(outbox.c.id == message))
        return None
    return Attempt(
        row.id, to.id, to.url, to.format, to.secret, row.notice, row.created_at, row.attempts
    )


def finish(
    connection: Connection, attempt: Attempt, now: int, error: str | None, retry_at: int | None
) -> None:
    """Records an attempt, unless its lease ran out and another has begun."""
    ours = (outbox.c.id == attempt.id, outbox.c.attempts == attempt.attempts)
    outcome = {"last_error": error} if error else {"delivered_at": now}
    connection.execute(update(outbox).where(*ours).values(due=retry_at, **outcome))
    old = (outbox.c.webhook == attempt.webhook, outbox.c.created_at < now - _KEPT)
    connection.execute(delete(outbox).where(*old, outbox.c.due.is_(None)))


def deliveries(connection: Connection, webhook: str, most: int) -> list[Delivery]:
    query = select(outbox).where(outbox.c.webhook == webhook).order_by(outbox.c.created_at.desc())
    return [
        Delivery(
            id=row.id,
            notice=Notice.model_validate_json(row.notice),
            state="delivered" if row.delivered_at else "pending" if row.due else "failed",
            attempts=row.attempts,
            next_attempt_at=from_micros(row.due) if row.due else None,
            last_error=row.last_error,
        )
        for row in connection.execute(query.limit(most))
    ]


def _webhook(row: Row[*tuple[Any, ...]]) -> Webhook:
    return Webhook(
        id=row.id,
        url=row.url,
        format=row.format,
        created_at=from_micros(row.created_at),
        disabled_at=from_micros(row.disabled_at) if row.disabled_at else None,
    )
