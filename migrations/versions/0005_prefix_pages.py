"""Pages of the starts of units' keys. The service stores those of older units as it reads them."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    unit_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "prefix_pages",
        sa.Column("first_unit", unit_id, primary_key=True, autoincrement=False),
        sa.Column("prefixes", sa.LargeBinary, nullable=False),
    )
