"""Telling DDL from what changes in a definition while a database simply serves."""

import re
from collections.abc import Iterable
from dataclasses import replace

from tenancy.engines.mysql import roles
from tenancy.engines.mysql.accounts import Account
from tenancy.engines.mysql.connection import Server, code_of, named
from tenancy.engines.mysql.dump import Definition
from tenancy.engines.mysql.roles import RolePlan
from tenancy.errors import EngineError

COUNTER = re.compile(r"^(\) ENGINE=\w+) AUTO_INCREMENT=\d+", re.MULTILINE)
EVENT_STATUS = re.compile(r"( ON COMPLETION (?:NOT )?PRESERVE) ENABLE\b")
# An unknown column, a missing table, and a table that is newer than the snapshot.
UNREADABLE = {1054, 1146, 1412}


def disabled(definition: Definition) -> Definition:
    if definition.kind != "EVENT":
        return definition
    return replace(definition, sql=EVENT_STATUS.sub(r"\1 DISABLE", definition.sql, count=1))


def shapes(definitions: Iterable[Definition]) -> dict[str, str]:
    return {each.label: COUNTER.sub(r"\1", disabled(each).sql) for each in definitions}


def accounts(source: Server, plan: RolePlan) -> dict[Account, tuple[str, list[str]]]:
    """How each account that the database needs logs in, and what it may do."""
    return {
        account: (
            roles.shown(source, account) if account.host else "",
            source.admin.column(f"SHOW GRANTS FOR {account.sql}"),
        )
        for account in plan.needed
    }


def was_altered(error: EngineError) -> bool:
    return code_of(error) in UNREADABLE


def waiting_for_a_table(server: Server, database: str, seconds: int) -> list[int]:
    """Connections other than the mover's."""
    waiting = server.admin.column(
        f"SELECT id FROM information_schema.processlist WHERE {named('db', database)} "
        f"AND state = 'Waiting for table metadata lock' AND time >= {seconds}"
    )
    return sorted(set(waiting) - {each.id for each in server.sessions})
