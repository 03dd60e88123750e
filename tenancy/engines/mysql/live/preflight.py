"""What a live move needs beyond a clone. It changes nothing."""

from contextlib import closing

from tenancy.engines.base import Findings
from tenancy.engines.live import LiveLimits, report_pause
from tenancy.engines.mysql import catalog, ledger
from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.connection import Server
from tenancy.engines.mysql.live import binlog
from tenancy.engines.mysql.privileges import Held
from tenancy.engines.verification import some
from tenancy.errors import EngineError

# What copying and comparing a late table takes, roughly.
TABLE_MS, ROW_MS, MEGABYTE_MS = 10, 0.01, 30
# The only value of each that will do, where the server has the setting.
ON_THE_SOURCE = {
    "binlog_format": "ROW",
    "log_bin_compress": "OFF",
    "binlog_transaction_compression": "OFF",
}
ON_THE_TARGET = {"slave_run_triggers_for_rbr": "NO"}


def is_late(table: Table) -> bool:
    """Only InnoDB has snapshots."""
    return table.holds_rows and table.engine != "InnoDB"


def check(
    source: Server, target: Server, database: str, limits: LiveLimits, findings: Findings
) -> None:
    if source.product != target.product:
        findings.block(
            f"{target.product} cannot replay the binary log of {source.product}. "
            "Move without --live."
        )
        return
    check_source(source, database, findings)
    check_settings(target, ON_THE_TARGET, findings)
    replay = "BINLOG REPLAY" if target.is_mariadb else "REPLICATION_APPLIER"
    if not (held := Held(target)).has_any("SUPER"):
        held.require(findings, "replay the source's changes", [replay])

    tables = catalog.read_tables(source.admin, database)
    check_history(source, database, tables, findings)
    late = [table for table in tables if is_late(table)]
    cost = sum(TABLE_MS + each.estimate * ROW_MS + each.size / 2**20 * MEGABYTE_MS for each in late)
    report_pause([f"{each.name} ({each.engine})" for each in late], cost, limits, findings)
    if keyless := [each.name for each in tables if each.engine == "InnoDB" and not each.key]:
        findings.notes.append(
            f"Tables with no primary key ({some(keyless)}) are replicated and add nothing to the "
            "pause, but the target may scan one for each row that is updated or deleted."
        )


def check_history(source: Server, database: str, tables: list[Table], findings: Findings) -> None:
    """A cascade is not logged. The target runs it again, and dates the old row by its own clock."""
    if not (versioned := {table.name for table in tables if table.period}):
        return
    keys = catalog.listing(source.admin, "referential_constraints", database)
    cascading = {
        key.table_name
        for key in keys
        if {key.update_rule, key.delete_rule} - {"RESTRICT", "NO ACTION"}
    }
    if affected := versioned & cascading:
        findings.block(
            f"a foreign key cascades into a system-versioned table ({some(affected)}), and "
            "replication would change the dates of its history. Move without --live."
        )


def check_settings(server: Server, wanted: dict[str, str], findings: Findings) -> None:
    for name, value in wanted.items():
        if server.settings.get(name, value) != value:
            findings.block(
                f'server "{server.name}" has {name} = {server.settings[name]}. '
                f"Run there: SET GLOBAL {name} = {value}."
            )


def check_source(source: Server, database: str, findings: Findings) -> None:
    check_settings(source, ON_THE_SOURCE, findings)
    monitor = "BINLOG MONITOR" if source.is_mariadb else "REPLICATION CLIENT"
    may_read = Held(source).require(
        findings, "follow the binary log", ["REPLICATION SLAVE", monitor, "PROCESS"]
    )
    if source.settings["log_bin"] != "ON":
        findings.block(
            f'server "{source.name}" keeps no binary log. Set log_bin and binlog_format = ROW in '
            "its option file, and restart it."
        )
    elif may_read:
        status = binlog.status(source)
        only, never = status.binlog_do_db, status.binlog_ignore_db
        for name in (database, ledger.DATABASE):
            if name in never.split(",") or (only and name not in only.split(",")):
                findings.block(
                    f'server "{source.name}" leaves database "{name}" out of its binary log. '
                    "Change its binlog_do_db or binlog_ignore_db, and restart it."
                )
        check_reader(source, findings)


def check_reader(source: Server, findings: Findings) -> None:
    """It has a driver of its own, whose failure to log in must not wait until after the copy."""
    try:
        with closing(binlog.Reader(source, binlog.end_of(source))) as reader:
            next(iter(reader))
    except EngineError as error:
        findings.block(
            f"{error.message} Correct the server's TLS options, or give it an admin who logs in "
            "with a plain password."
        )
