"""A table's row count and an order-independent checksum, computed by the server."""

from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.connection import Session
from tenancy.engines.verification import Checksum


def row_hash(table: Table) -> str:
    """Hashes bytes, not values: 1.0 and 1.00, or 0 and -0, are equal but not the same."""
    # A type of the tenant's own has another OID on each server, and record_send includes OIDs.
    exact = [column.name for column in table.columns if column.builtin and table.binary]
    printed = [column.name for column in table.columns if not (column.builtin and table.binary)]
    if printed:
        exact.append(f"ROW({', '.join(printed)})::text")
    return f"hash_array_extended(ARRAY[record_send(ROW({', '.join(exact)}))], 0)"


def checksum(session: Session, table: Table) -> Checksum:
    [(rows, digest)] = session.rows(
        f"SELECT count(*), coalesce(sum({row_hash(table)}), 0) FROM {table.rows}",
        doing=f"checksumming {table.label}",
    )
    return Checksum(rows, int(digest))
