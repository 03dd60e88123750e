"""Everything that would make a clone fail and can be known beforehand. It changes nothing."""

import os
import shutil

from tenancy.engines.base import Findings
from tenancy.engines.sqlite.catalog import user_tables
from tenancy.engines.sqlite.connection import Server


def check(source: Server, target: Server, database: str, findings: Findings) -> None:
    with source.open(database) as connection:
        [(size,)] = connection.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        findings.size, findings.tables = size, len(user_tables(connection))
    for path in (source.path(database), source.folder, target.folder):
        if not os.access(path, os.W_OK):
            findings.block(f"Xolo may not write to {path}. Give its user that permission.")
    if (free := shutil.disk_usage(target.folder).free) < size:
        findings.block(
            f'server "{target.name}" has {free} bytes free, and the database takes {size}. '
            "Free some space, or choose another server."
        )
