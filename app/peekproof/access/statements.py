"""Reads and writes API keys, sessions and sign-in links. Only a secret's digest is stored."""

from datetime import datetime
from hashlib import sha256
from secrets import token_hex
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from peekproof.design.fields import Name, Reply, Strict
from peekproof.store.tables import api_keys, sessions
from peekproof.timing import from_micros

KeyRole = Literal["sdk", "ingest", "read", "editor", "admin"]
TokenKind = Literal["session", "link"]


class KeyRequest(Strict):
    name: Name
    role: KeyRole
    """`sdk` reads the SDK payload; `ingest` sends events and gets assignments; `read` sees
    results; `editor` does all but manage keys and webhooks, and erase; `admin` does all."""


class ApiKey(Reply):
    id: str
    name: str
    role: KeyRole
    created_at: datetime
    revoked_at: datetime | None


class Caller(NamedTuple):
    role: KeyRole
    name: str
    """As the history shows it."""


def digest(secret: str) -> str:
    # Secrets are long and random, so a slow hash would add nothing.
    return sha256(secret.encode(errors="replace")).hexdigest()


def add_key(connection: Connection, name: str, role: KeyRole, secret: str, now: int) -> ApiKey:
    statement = insert(api_keys).values(
        id=token_hex(8), name=name, role=role, digest=digest(secret), created_at=now
    )
    return _key(connection.execute(statement.returning(api_keys)).one())


def callers(connection: Connection, key_digest: str | None = None) -> dict[str, Caller]:
    """By digest, every key that has not been revoked, or only the one."""
    query = select(api_keys).where(api_keys.c.revoked_at.is_(None))
    if key_digest is not None:
        query = query.where(api_keys.c.digest == key_digest)
    rows = connection.execute(query)
    return {row.digest: Caller(row.role, f"{row.name} ({row.id})") for row in rows}


def list_keys(connection: Connection) -> list[ApiKey]:
    return [
        _key(row) for row in connection.execute(select(api_keys).order_by(api_keys.c.created_at))
    ]


def revoke_key(connection: Connection, key_id: str, now: int) -> bool:
    revoked_at = func.coalesce(api_keys.c.revoked_at, now)
    statement = update(api_keys).where(api_keys.c.id == key_id).values(revoked_at=revoked_at)
    return bool(connection.execute(statement).rowcount)


def add_token(
    connection: Connection, kind: TokenKind, token: str, key_digest: str, expires_at: int
) -> None:
    connection.execute(
        insert(sessions).values(
            digest=digest(token), kind=kind, key_digest=key_digest, expires_at=expires_at
        )
    )


def key_of(connection: Connection, kind: TokenKind, token: str, now: int) -> str | None:
    """The digest of the key behind a live token."""
    found: str | None = connection.scalar(
        select(sessions.c.key_digest).where(_live(kind, token, now))
    )
    return found


def remove_token(connection: Connection, kind: TokenKind, token: str, now: int) -> bool:
    """Of several replicas that remove one token, only one gets true."""
    return bool(connection.execute(delete(sessions).where(_live(kind, token, now))).rowcount)


def remove_expired(connection: Connection, now: int) -> None:
    connection.execute(delete(sessions).where(sessions.c.expires_at <= now))


def _live(kind: TokenKind, token: str, now: int) -> ColumnElement[bool]:
    matches = (sessions.c.digest == digest(token)) & (sessions.c.kind == kind)
    return matches & (sessions.c.expires_at > now)


def _key(row: Row[*tuple[Any, ...]]) -> ApiKey:
    return ApiKey(
        id=row.id,
        name=row.name,
        role=row.role,
        created_at=from_micros(row.created_at),
        revoked_at=from_micros(row.revoked_at) if row.revoked_at else None,
    )
