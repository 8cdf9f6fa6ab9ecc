"""What is left to do of links that were too much work for one transaction."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "unjoined",
        sa.Column("person", sa.LargeBinary, primary_key=True),
        sa.Column("experiment", sa.Integer, primary_key=True),
        sqlite_with_rowid=False,
    )
