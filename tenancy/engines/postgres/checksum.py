"""A table's row count and an order-independent checksum, computed by the server.

It hashes what is stored, not what compares as equal: 1.0 and 1.00, or 0 and -0, differ. That rules
out most of PostgreSQL's own hash functions.
"""

from collections.abc import Sequence

from tenancy.engines.postgres.catalog import Column, Table
from tenancy.engines.postgres.connection import Session
from tenancy.engines.verification import Checksum, some

AS_TEXT = 'hashtextextended({}::text COLLATE "C", 0)'
AS_BYTES = "hash_array_extended(ARRAY[{}], 0)"
# A bigint that stands for a value. These cost a third of what serializing the row does.
DIGESTS = {
    **dict.fromkeys(["int2", "int4", "int8"], "{}"),
    **dict.fromkeys(["text", "varchar", "numeric", "json", "jsonb"], AS_TEXT),
    "bool": "{}::int",
    "uuid": "uuid_hash_extended({}, 0)",
    "bytea": AS_BYTES,
    "float8": AS_BYTES.format("float8send({})"),
    **{name: AS_BYTES.format(name + "_send({})") for name in ("date", "timestamp", "timestamptz")},
}
# Each one nests the expression deeper, and the server's stack has a limit.
MOST_DIGESTS = 64


def serialized(columns: Sequence[Column]) -> str:
    # A type of the tenant's own has another OID on each server, and record_send includes OIDs.
    exact = [column.name for column in columns if column.builtin]
    if printed := [column.name for column in columns if not column.builtin]:
        exact.append(f"ROW({', '.join(printed)})::text")
    return AS_BYTES.format(f"record_send(ROW({', '.join(exact)}))")


def row_hash(table: Table) -> str:
    """Each column seeds the next one's hash, so a value cannot change row or column unseen."""
    quick = [column for column in table.columns if column.builtin in DIGESTS][:MOST_DIGESTS]
    others = [column for column in table.columns if column not in quick]
    chain = serialized(others) if others else "1::bigint"
    for column in quick:
        digest = DIGESTS[column.builtin or ""].format(column.name)
        chain = f"hashint4extended(({column.name} IS NULL)::int, {chain} # coalesce({digest}, 0))"
    return chain


def query(table: Table) -> str:
    return f"SELECT count(*), coalesce(sum({row_hash(table)}), 0) FROM {table.rows}"


def checksum(session: Session, table: Table) -> Checksum:
    [(rows, digest)] = session.rows(query(table), doing=f"checksumming {table.label}")
    return Checksum(rows, int(digest))


def checksums(session: Session, tables: Sequence[Table]) -> dict[str, Checksum]:
    """In one round trip."""
    together = " UNION ALL ".join(
        f"SELECT {number} AS number, * FROM ({query(table)}) sums"
        for number, table in enumerate(tables)
    )
    found = session.rows(together, doing=f"checksumming {some([each.label for each in tables])}")
    return {tables[number].label: Checksum(rows, int(digest)) for number, rows, digest in found}
