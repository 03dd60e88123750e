"""A digest of each tenant's rows, worked out by the database, so that no row reaches Python."""

from collections import defaultdict
from collections.abc import Iterator

from django.db import connection

from beneficios.models import Benefit
from beneficios.models.records import LINK_TABLES, TABLES

CONCATENATE = {"postgresql": "STRING_AGG", "sqlite": "GROUP_CONCAT"}


def _queries() -> Iterator[str]:
    quote = connection.ops.quote_name
    for table in (*TABLES.values(), *LINK_TABLES.values()):
        line = " || '|' || ".join(
            f"COALESCE(CAST(own.{quote(str(field.column))} AS TEXT), '')"
            for field in table._meta.fields
        )
        source = f"{table._meta.db_table} own"
        if table in LINK_TABLES.values():
            source += f" JOIN {Benefit._meta.db_table} owner ON owner.id = own.benefit_id"
        yield f"""
            SELECT tenant_id, MD5({CONCATENATE[connection.vendor]}(line, '/'))
            FROM (SELECT tenant_id, {line} AS line FROM {source}
                  WHERE tenant_id BETWEEN %s AND %s ORDER BY tenant_id, own.id) lines
            GROUP BY tenant_id"""


def fingerprints(first_id: int, last_id: int) -> defaultdict[int, str]:
    """By tenant id. A tenant with no rows has the empty one."""
    found: defaultdict[int, str] = defaultdict(str)
    with connection.cursor() as cursor:
        for query in _queries():
            cursor.execute(query, [first_id, last_id])
            for tenant_id, digest in cursor.fetchall():
                found[tenant_id] += digest
    return found
