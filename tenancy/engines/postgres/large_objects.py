"""Large objects, with their numbers, owners, grants and comments."""

from collections.abc import Iterator
from typing import Any

from tenancy.engines.base import TableProgress
from tenancy.engines.postgres.catalog import WHOLE_DATABASE
from tenancy.engines.postgres.connection import Session, ident, literal, translated
from tenancy.engines.verification import Checksum

LABEL = "(large objects)"
PAGE = 200
# A page of objects is read in one query, up to this much of each.
HEAD_BYTES = 32 * 1024
CHUNK_BYTES = 4 * 1024 * 1024

LISTING = """
    SELECT oid, pg_get_userbyid(lomowner) AS owner,
           obj_description(oid, 'pg_largeobject') AS comment, lo_get(oid, 0, %s) AS head,
           (SELECT json_agg(json_build_array(
                pg_get_userbyid(grantor), privilege_type,
                CASE WHEN grantee <> 0 THEN pg_get_userbyid(grantee) END, is_grantable
            )) FROM aclexplode(lomacl)) AS grants
    FROM (SELECT * FROM pg_largeobject_metadata WHERE oid > %s::oid ORDER BY oid LIMIT %s) page
"""
# The size comes from seeking to the end of a descriptor that is opened for reading (0x40000).
CHECKSUM = f"""
    SELECT count(*) AS objects, coalesce(sum(hashtextextended(ROW(
        oid, pg_get_userbyid(lomowner), obj_description(oid, 'pg_largeobject'),
        ARRAY(SELECT item::text FROM unnest(coalesce(lomacl, acldefault('L', lomowner))) item
              ORDER BY item::text COLLATE "C"),
        (SELECT sum(hash_array_extended(ARRAY[lo_get(oid, start, {CHUNK_BYTES})], start))
         FROM generate_series(0, lo_lseek64(lo_open(oid, 262144), 0, 2), {CHUNK_BYTES}) start)
    )::text, 0)), 0) AS digest, max(oid::bigint) AS last
    FROM (SELECT * FROM pg_largeobject_metadata WHERE oid > %s::oid ORDER BY oid LIMIT %s) page
"""


def count(session: Session) -> int:
    return int(
        session.value(f"SELECT count(*) FROM pg_largeobject_metadata WHERE {WHOLE_DATABASE}")
    )


def binary_rows(session: Session, query: str, *parameters: Any) -> list[Any]:
    with translated(session.server, "copying large objects"):
        return session.connection.execute(query, parameters, binary=True).fetchall()


def metadata(item: Any) -> Iterator[str]:
    name = f"LARGE OBJECT {item.oid}"
    yield f"ALTER {name} OWNER TO {ident(item.owner)};"
    if item.comment is not None:
        yield f"COMMENT ON {name} IS {literal(item.comment)};"
    if item.grants is not None:
        yield f"REVOKE ALL ON {name} FROM {ident(item.owner)};"
    for grantor, privilege, grantee, grantable in item.grants or []:
        yield (
            f"SET ROLE {ident(grantor)}; GRANT {privilege} ON {name} TO "
            f"{ident(grantee) if grantee else 'PUBLIC'}"
            f"{' WITH GRANT OPTION' if grantable else ''}; RESET ROLE;"
        )


def copy(source: Session, target: Session, progress: TableProgress) -> None:
    progress.state = "copying"
    last = 0
    while page := binary_rows(source, LISTING, HEAD_BYTES, last, PAGE):
        binary_rows(
            target,
            "SELECT lo_from_bytea(oid, head) FROM unnest(%s::oid[], %b::bytea[]) page(oid, head)",
            [item.oid for item in page],
            [item.head for item in page],
        )
        for item in page:
            offset, more = HEAD_BYTES, len(item.head) == HEAD_BYTES
            while more:
                [(chunk,)] = binary_rows(
                    source, "SELECT lo_get(%s::oid, %s, %s)", item.oid, offset, CHUNK_BYTES
                )
                binary_rows(target, "SELECT lo_put(%s::oid, %s, %b)", item.oid, offset, chunk)
                offset, more = offset + len(chunk), len(chunk) == CHUNK_BYTES
        target.run("".join(line for item in page for line in metadata(item)))
        progress.rows += len(page)
        last = max(item.oid for item in page)
    progress.state = "copied"


def checksum(session: Session) -> Checksum:
    objects = digest = last = 0
    while (page := session.row(CHECKSUM, [last, PAGE])).objects:
        objects, digest, last = objects + page.objects, digest + int(page.digest), page.last
    return Checksum(objects, digest)
