"""A schema whose neighbours go on working: it neither waits for them nor makes them wait."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

from migrator.stores.catalog import Table
from migrator.stores.postgres import catalog
from migrator.stores.postgres.store import PostgresStore
from tenancy.engines.postgres_schema.connection import PATIENCE


class SchemaStore(PostgresStore):
    migration_lock = (
        f"{catalog.LOCK_KEY}, (SELECT oid::int FROM pg_namespace WHERE nspname = current_schema())"
    )

    def __init__(self, session: catalog.Session, end_holders: Callable[[], None]) -> None:
        super().__init__(session)
        self._end_holders = end_holders

    def writing(self) -> AbstractContextManager[None]:
        # The fence stops writers only, and a reader's open transaction would keep us waiting.
        self._end_holders()
        return super().writing()

    def lock(self, tables: Collection[Table]) -> None:
        """A reader that came since makes this attempt fail, and is ended before the next."""
        self.run(f"SET LOCAL lock_timeout = '{PATIENCE}'")
        super().lock(tables)

    def other_clients(self) -> list[str]:
        """A session does not say which schema it is for. The fence refuses every one's writes."""
        return []
