"""What a store records of its own migrations: the markers and the checkpoint."""

import re
import uuid
from string import Template

from migrator.core.checkpoints import Checkpoints
from migrator.core.findings import quote
from migrator.core.plan import Plan
from migrator.errors import Refused
from migrator.profiles import Migration, Profile
from migrator.stores.base import Store
from migrator.stores.catalog import Table, ident, literal
from tenancy.engines.verification import some

NO_CHECKPOINT = (
    "the store has the conversion's marker and no checkpoint, as a new one does, so no plan can "
    "be applied to it; run `apply -writers-stopped` without one"
)


class History:
    """Read once, inside the transaction. A profile that names no history has only a checkpoint."""

    def __init__(self, store: Store, profile: Profile) -> None:
        self.store, self.profile, self.rules = store, profile, profile.history
        self.catalog = store.catalog()
        self.table = self.catalog.table(self.rules.table) if self.rules else None
        self.markers: set[str] = set()
        if self.rules and self.table and self.catalog.column(self.table, self.rules.column):
            query = f"SELECT CAST({ident(self.rules.column)} AS text) FROM {self.table.sql}"
            self.markers = {marker for (marker,) in store.rows(query) if marker}
        self.missing = (
            [m for m in self.rules.markers if m not in self.markers] if self.rules else []
        )
        self.checkpoints = Checkpoints(store, self.catalog, profile.checkpoint_table)
        self.checkpoint = self.checkpoints.of(profile)
        self.digest = self.checkpoint.digest if self.checkpoint else ""

    @property
    def converted(self) -> bool:
        return bool(self.digest or (self.rules and self.rules.marker in self.markers))

    @property
    def up_to_date(self) -> bool:
        return self.converted and not self.missing

    @property
    def pending(self) -> list[Migration]:
        known = self.rules.migrations if self.rules else ()
        return [migration for migration in known if migration.marker in self.missing]

    @property
    def tables(self) -> list[Table]:
        """Those that the pending migrations, the markers and the checkpoint change."""
        names = [name for migration in self.pending for name in migration.tables]
        return [
            *filter(None, [self.table, self.checkpoints.table, *map(self.catalog.table, names)])
        ]

    def stored_plan(self) -> Plan:
        assert self.checkpoint
        return self.checkpoints.plan(self.checkpoint)

    def require_same(self, plan: Plan) -> None:
        if self.digest and plan.digest != self.digest:
            raise different_plan(self.digest, plan)

    def require_known(self) -> None:
        known = {*self.rules.markers, self.rules.creation_marker} if self.rules else set()
        if unknown := self.markers - known:
            raise Refused(
                f"the store has unknown migrations ({some([*map(quote, unknown)])}), so a newer "
                "release has used it. Use that release."
            )

    def _require_table(self) -> None:
        if self.rules and not self.table:
            advice = (
                "It is empty: `apply -writers-stopped`, with a DSN and no plan, creates the schema."
                if self.store.is_empty()
                else "It holds other things, so no schema is created in it. Check that it is the "
                "right database. A schema other than the gateway's needs --profile, which "
                "`discover` writes."
            )
            raise Refused(f"the database has no history table `{self.rules.table}`. {advice}")

    def require_convertible(self) -> None:
        self._require_table()
        if self.rules and (old := set(self.missing) & set(self.rules.required)):
            raise Refused(
                f"the store is too old: it lacks migrations {some(old)}. Upgrade it with the "
                "previous release first, then convert it."
            )
        if not self.converted:
            self.require_known()

    def require_applicable(self, plan: Plan | None) -> None:
        self.require_convertible()
        if plan:
            self.require_same(plan)
            if self.converted and not self.digest:
                raise Refused(f"{NO_CHECKPOINT}.")

    def require_current(self) -> None:
        """The check made in place of migrating."""
        self._require_table()
        self.require_known()
        if not self.up_to_date:
            raise Refused(
                f"the store has pending migrations ({some(self.missing) or 'the conversion'}) and "
                "XOLO_STORAGE_AUTO_MIGRATE is false. Stop every writer and run `xolo-migrate "
                "apply -writers-stopped`."
            )

    def run_pending(self) -> None:
        for migration in self.pending:
            statements = migration.statements
            for statement in statements.get("all", ()) + statements.get(self.store.engine, ()):
                self.store.run(statement)

    def write_markers(self, *extra: str) -> None:
        if self.rules and self.table:
            markers = [[marker] for marker in [*extra, *self.missing] if marker]
            self.store.insert(self.table.sql, [self.rules.column], markers)

    def remove_marker(self) -> None:
        if self.rules and self.table:
            marker = f"CAST({ident(self.rules.column)} AS text) = {literal(self.rules.marker)}"
            self.store.run(f"DELETE FROM {self.table.sql} WHERE {marker}")


def different_plan(digest: str, plan: Plan) -> Refused:
    return Refused(
        f"the database was converted with plan {digest[:12]}, and this is a different one "
        f"({plan.digest[:12]}). An applied mapping never changes; `plan -out FILE` saves it again."
    )


def create_schema(store: Store, profile: Profile) -> None:
    script = Template(profile.schema).safe_substitute(
        store.dialect, uuid=literal(str(uuid.uuid4()))
    )
    for statement in filter(str.strip, re.split(r";$", script, flags=re.MULTILINE)):
        store.run(statement)
    History(store, profile).write_markers(
        profile.history.creation_marker if profile.history else ""
    )
