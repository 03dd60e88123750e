"""A clone's sessions on the target, and which way each table's rows take to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

from tenancy.engines.mysql import infile, privileges, transfer
from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.connection import A_YEAR, S, Server, Session
from tenancy.errors import EngineError

# Each is set only where the server has it on: some take a privilege.
HINDRANCES = (
    "foreign_key_checks",
    "check_constraint_checks",
    "innodb_strict_mode",
    "sql_generate_invisible_primary_key",
)


class Intake:
    def __init__(self, target: Server, database: str, tables: Sequence[Table]) -> None:
        self.target, self.database, self.tables = target, database, tables
        self._loaders: dict[Session, infile.Loader] = {}

    def unhindered(self, writer: S) -> S:
        writer.set(self._settings)
        return writer

    @cached_property
    def _settings(self) -> dict[str, int]:
        settings = {name: 0 for name in HINDRANCES if self.target.settings.get(name) == "ON"}
        if "innodb_strict_mode" in settings and not self._may_relax_innodb():
            del settings["innodb_strict_mode"]
        if any(table.period for table in self.tables):
            settings["system_versioning_insert_history"] = 1
        return settings | {"unique_checks": 1, "innodb_lock_wait_timeout": A_YEAR}

    def _may_relax_innodb(self) -> bool:
        return self.target.is_mariadb or privileges.Held(self.target).has_any(
            "SUPER", "SESSION_VARIABLES_ADMIN", "SYSTEM_VARIABLES_ADMIN"
        )

    @contextmanager
    def loaders_beside(self, writers: Sequence[Session]) -> Iterator[None]:
        """As many as the target allows. INSERTs serve for the rest."""
        if self.target.settings["local_infile"] == "ON":
            with suppress(EngineError):
                for writer in writers:
                    loader = infile.Loader.open(self.target, self.database)
                    self._loaders[writer] = self.unhindered(loader)
        yield
        # Not after a failure, when a thread may still be using one. The server closes those.
        while self._loaders:
            self._loaders.popitem()[1].close()

    def takes_turns(self, table: Table) -> bool:
        return bool(self._loaders) and infile.takes_turns(self.target, table)

    def inserts(self, writer: Session, table: Table, count: transfer.Counter) -> transfer.Inserts:
        loader = self._loaders.get(writer)
        if loader and infile.can_load(table):
            return infile.Loads(loader, table, count, len(self._loaders))
        return transfer.Inserts(writer, table, table.written, count)
