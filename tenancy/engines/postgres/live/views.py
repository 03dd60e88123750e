"""Materialized views, whose REFRESH on the source is not replicated."""

from contextlib import suppress

from tenancy.engines.postgres import restore
from tenancy.engines.postgres.catalog import Contents, Table
from tenancy.engines.postgres.clone import measure
from tenancy.engines.postgres.connection import Session
from tenancy.engines.postgres.dump import Dump, Entry
from tenancy.engines.postgres.live import drift
from tenancy.engines.verification import Checksum
from tenancy.errors import EngineError

# For each view, what the source may hold at the cutover without the copy needing a refresh.
Known = dict[Table, list[Checksum]]


def read(contents: Contents, dump: Dump, reader: Session, writer: Session, now: Session) -> Known:
    """In pg_dump's order, where a view follows those that it reads."""
    script = "".join(each.sql for each in dump.after_data if each.kind == "MATERIALIZED VIEW DATA")
    known: Known = {}
    for view in sorted(contents.materialized_views, key=lambda v: script.find(f" {v.name};")):
        in_snapshot = measure(reader, view)
        known[view] = [measure(writer, view)]
        # A plain REFRESH shows even in an older snapshot.
        if not drift.was_altered(reader, now, view):
            known[view].append(in_snapshot)
    return known


def refreshed(known: Known, source: Session) -> list[Table]:
    return [view for view, sums in known.items() if measure(source, view) not in sums]


def refresh(target: Session, view: Table, search_path: str) -> bool:
    for way in ("CONCURRENTLY", ""):
        entry = Entry("view", view.label, f"REFRESH MATERIALIZED VIEW {way} {view.name}")
        with suppress(EngineError):
            restore.run_entries(target, [entry], search_path)
            return True
    return False
