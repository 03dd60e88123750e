"""The statements that a job sends most often, written out for a PostgreSQL control database.

A small tenant's move has some forty of them, and through the ORM they cost more than its copy.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection
from django.db.models import Model

from tenancy.conf import conf
from tenancy.models import Job, LogEntry

JOBS, LOG = Job._meta.db_table, LogEntry._meta.db_table
LOG_FIELDS: list[Any] = [field for field in LogEntry._meta.fields if not field.primary_key]
LOG_COLUMNS = ", ".join(f'"{field.column}"' for field in LOG_FIELDS)


def can_write(changes: Mapping[str, Any]) -> bool:
    is_plain = not any(hasattr(value, "resolve_expression") for value in changes.values())
    return connection.vendor == "postgresql" and is_plain and "lease_expires_at" not in changes


def write(
    job_id: int,
    holder: str,
    changes: Mapping[str, Any],
    lines: Sequence[LogEntry] = (),
    durable: bool = True,
) -> bool:
    """Renew the lease, change the job and add the lines, all only if `holder` has the lease."""
    assignments = ["lease_expires_at = statement_timestamp() + make_interval(secs => %s)"]
    values: list[Any] = [conf.LEASE_SECONDS]
    for name, value in changes.items():
        field: Any = Job._meta.get_field(name)
        assignments.append(f'"{field.column}" = %s')
        key = value.pk if isinstance(value, Model) else value
        values.append(field.get_db_prep_save(key, connection))
    values += [job_id, holder]
    logging = ""
    if lines:
        # Without a length, or the cast would cut a value that the column should refuse.
        row = ", ".join(
            f"%s::{field.cast_db_type(connection)}".partition("(")[0] for field in LOG_FIELDS
        )
        logging = f""", logged AS (
            INSERT INTO {LOG} ({LOG_COLUMNS}) SELECT lines.*
            FROM (VALUES {", ".join([f"({row})"] * len(lines))}) lines WHERE EXISTS (TABLE held))"""
        values += [
            field.get_db_prep_save(getattr(line, field.attname), connection)
            for line in lines
            for field in LOG_FIELDS
        ]
    # A holder that stalls inside a transaction must not keep the job's row locked for ever.
    settings = "set_config('idle_in_transaction_session_timeout', %s, true)"
    if not (durable or connection.in_atomic_block):
        settings += ", set_config('synchronous_commit', 'off', true)"
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH held AS (UPDATE {JOBS} SET {", ".join(assignments)}
                              WHERE id = %s AND lease_holder = %s RETURNING id){logging}
                SELECT {settings} FROM held""",
            [*values, f"{conf.LEASE_SECONDS}s"],
        )
        return bool(cursor.rowcount)


def is_cancelled(job_id: int, holder: str) -> bool | None:
    """None if `holder` has lost the lease. On any control database."""
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT cancel_requested FROM {JOBS} WHERE id = %s AND lease_holder = %s",
            [job_id, holder],
        )
        row = cursor.fetchone()
    return None if row is None else bool(row[0])
