import sqlalchemy as sa
from alembic import op

revision, down_revision = "first", None


def upgrade():
    accounts = op.create_table(
        "accounts",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String(40), nullable=False),
        sa.Column("opened", sa.DateTime),
        sa.Column("details", sa.JSON),
    )
    op.bulk_insert(accounts, [{"name": "seeded"}])
