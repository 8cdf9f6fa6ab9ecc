"""The processes that assign, so that one's crash is noticed."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "assigners",
        sa.Column("process", sa.Text, primary_key=True),
        sa.Column("experiments", sa.Text, nullable=False),
        sa.Column("heard_at", sa.BigInteger, nullable=False),
    )
