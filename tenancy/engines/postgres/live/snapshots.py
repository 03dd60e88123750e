"""Reading from an exported snapshot, and comparing the two that the cutover took."""

from collections.abc import Sequence
from contextlib import suppress

from tenancy.engines.live import Verdict, judge
from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.clone import LARGE_OBJECTS, measure
from tenancy.engines.postgres.connection import Session, literal
from tenancy.engines.postgres.live import drift
from tenancy.engines.verification import Checksum
from tenancy.errors import EngineError

BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ"


def export(session: Session) -> str:
    """It lasts for as long as the session stays in this transaction."""
    session.run(BEGIN)
    return str(session.value("SELECT pg_export_snapshot()"))


def enter(session: Session, snapshot: str) -> None:
    """Also lets go of every table that the session has read, which DDL may be waiting for."""
    session.run(f"COMMIT; {BEGIN}; SET TRANSACTION SNAPSHOT {literal(snapshot)}")


def measure_if_readable(session: Session, snapshot: str, table: Table) -> Checksum | None:
    found = None
    # A lost connection is raised by the next statement.
    with suppress(EngineError):
        found = measure(session, table)
    enter(session, snapshot)
    return found


def verdicts(
    tables: Sequence[Table],
    source: dict[str, Checksum],
    target: dict[str, Checksum | None],
    in_snapshot: Session,
    now: Session,
) -> dict[str, Verdict]:
    def verdict(table: Table) -> Verdict:
        return judge(
            source[table.label],
            target[table.label],
            lambda: table is not LARGE_OBJECTS and drift.was_altered(in_snapshot, now, table),
        )

    return {table.label: verdict(table) for table in tables}
