"""Everything that would make a move fail and can be known beforehand. It changes nothing."""

import os
import shutil
from contextlib import closing
from pathlib import Path

from tenancy.engines.base import Findings
from tenancy.engines.sqlite.catalog import user_tables
from tenancy.engines.sqlite.connection import Server
from tenancy.engines.sqlite.portable import SqliteTables


def check_writable(path: Path, findings: Findings) -> None:
    if not os.access(path, os.W_OK):
        findings.block(f"Xolo may not write to {path}. Give its user that permission.")


def check_source(source: Server, database: str, findings: Findings) -> set[str]:
    with source.translated(database), closing(SqliteTables(source, database)) as tables:
        [(findings.size,)] = tables.connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        findings.tables = len(user_tables(tables.connection))
        for path in (source.path(database), source.folder):
            check_writable(path, findings)
        return tables.objects()


def check_target(target: Server, findings: Findings) -> None:
    check_writable(target.folder, findings)
    if (free := shutil.disk_usage(target.folder).free) < (findings.size or 0):
        findings.block(
            f'server "{target.name}" has {free} bytes free, and the database takes '
            f"{findings.size}. Free some space, or choose another server."
        )
