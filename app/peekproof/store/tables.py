"""The stored form. Times are microseconds since 1970; blobs are made by `codec`."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

# Written once, at registration.
experiments = Table(
    "experiments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("request_fingerprint", Text, nullable=False),
    Column("document", Text, nullable=False),
    Column("rule", LargeBinary, nullable=False),
)

# What people set beside the log, which must name nobody.
controls = Table(
    "controls",
    metadata,
    Column("experiment", Integer, primary_key=True, autoincrement=False),
    Column("revision", BigInteger, nullable=False),  # changes with every admin's action
    Column("overrides", Text, nullable=False),
    Column("labels", Text, nullable=False),
)

# A process that may hold exposures of these experiments. It takes its row away when it stops.
assigners = Table(
    "assigners",
    metadata,
    Column("process", Text, primary_key=True),
    Column("experiments", Text, nullable=False),
    Column("heard_at", BigInteger, nullable=False),
)

# The narrow row that every command locks and rewrites.
heads = Table(
    "heads",
    metadata,
    Column("experiment", Integer, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, nullable=False),
    Column("ledger", LargeBinary, nullable=False),
    Column("backlog", BigInteger, nullable=False),  # steps logged since the snapshot
    Column("wake", BigInteger),  # the clock has nothing to do before then
    Column("unindexed", BigInteger),  # see `HeadRow`
)

# The analysis as of `seq`. The backlog brings it up to date.
snapshots = Table(
    "snapshots",
    metadata,
    Column("experiment", Integer, primary_key=True, autoincrement=False),
    Column("seq", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("analysis", LargeBinary, nullable=False),
    Column("status", LargeBinary, nullable=False),
)

log = Table(
    "log",
    metadata,
    Column("experiment", Integer, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("command", LargeBinary, nullable=False),
)

# The effects of each log entry since the snapshot.
backlog = Table(
    "backlog",
    metadata,
    Column("experiment", Integer, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("effects", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)


def first_unit_id(experiment: int) -> int:
    """A unit's `id` is this plus its number, so new units are always appended."""
    return experiment << 32


_UNIT_ID = BigInteger().with_variant(Integer, "sqlite")

units = Table(
    "units",
    metadata,
    Column("id", _UNIT_ID, primary_key=True, autoincrement=False),
    Column("ends", BigInteger),
    Column("due", BigInteger),
    Column("turn", BigInteger),
    Column("experiment", Integer, nullable=False),
    Column("key", LargeBinary, nullable=False),
    Column("state", LargeBinary, nullable=False),
)
for deadline in ("ends", "due"):
    pending = text(f"{deadline} IS NOT NULL")
    Index(
        f"units_by_{deadline}",
        units.c.experiment,
        units.c[deadline],
        units.c.turn,
        sqlite_where=pending,
        postgresql_where=pending,
    )

# The first bytes of the keys of a run of units, from which a directory is loaded.
prefix_pages = Table(
    "prefix_pages",
    metadata,
    Column("first_unit", _UNIT_ID, primary_key=True, autoincrement=False),
    Column("prefixes", LargeBinary, nullable=False),
)

# The windowed values of units that have too many for their own rows.
unit_values = Table(
    "unit_values",
    metadata,
    Column("unit", BigInteger, primary_key=True),
    Column("key", BigInteger, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# What was sent for all experiments. A retry has the same `identity`.
outcomes = Table(
    "outcomes",
    metadata,
    Column("person", LargeBinary, primary_key=True),
    Column("identity", BigInteger, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("arrived_at", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# A person's units, in the experiments that read such outcomes.
memberships = Table(
    "memberships",
    metadata,
    Column("person", LargeBinary, primary_key=True),
    Column("unit", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

# An id that has a link. A person's own id holds all of their `ids`, and each other holds that one.
aliases = Table(
    "aliases",
    metadata,
    Column("id", LargeBinary, primary_key=True),
    Column("ids", LargeBinary, nullable=False),
    Column("linked_at", BigInteger, nullable=False, index=True),
    sqlite_with_rowid=False,
)

# A person whose link is stored, and an experiment that has still to make them one unit.
unjoined = Table(
    "unjoined",
    metadata,
    Column("person", LargeBinary, primary_key=True),
    Column("experiment", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# When an id with these bytes in its hash was last erased, for a day.
erasures = Table(
    "erasures",
    metadata,
    Column("mark", BigInteger, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
)

# The latest time that each value or track event has had, for the experiments registered by then.
sources = Table(
    "sources",
    metadata,
    Column("source", LargeBinary, primary_key=True),
    Column("newest_reader", BigInteger, primary_key=True),
    Column("latest", BigInteger, nullable=False),
    Column("arrived_at", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Checkpoints and ledger entries, as JSON.
history = Table(
    "history",
    metadata,
    Column("experiment", Integer, primary_key=True),
    Column("seq", BigInteger, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("body", Text, nullable=False),
)

# Metrics that registrations copy.
catalogue = Table(
    "catalogue",
    metadata,
    Column("key", Text, primary_key=True),
    Column("definition", Text, nullable=False),
    Column("description", Text),
    Column("updated_at", BigInteger, nullable=False),
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("created_at", BigInteger, nullable=False),
    Column("revoked_at", BigInteger),
)

# Browsers' sessions and one-time sign-in links. Each lasts only as long as the key behind it.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("key_digest", Text, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Text, primary_key=True),
    Column("url", Text, nullable=False),
    Column("format", Text, nullable=False),
    Column("secret", Text, nullable=False),  # signing needs the secret itself, not a digest
    Column("created_at", BigInteger, nullable=False),
    Column("disabled_at", BigInteger),
)

# One notice to one webhook.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("webhook", Text, nullable=False),
    Column("notice", Text, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("due", BigInteger),  # the next attempt, or the end of this one's lease
    Column("attempts", Integer, nullable=False),
    Column("delivered_at", BigInteger),
    Column("last_error", Text),
    Index("outbox_by_due", "due"),
    Index("outbox_by_webhook", "webhook", "created_at"),
)
