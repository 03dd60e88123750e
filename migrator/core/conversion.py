"""Applying a plan, step by step, in one transaction: the database ends wholly old or wholly new."""

from contextlib import closing
from dataclasses import dataclass, field
from time import sleep

from migrator.core.diagnosis import Examination, verify
from migrator.core.findings import Blocked
from migrator.core.history import History, create_schema
from migrator.core.inventory import Inventory
from migrator.core.observer import Observer, Outcome
from migrator.core.plan import Plan
from migrator.errors import Busy, InDoubt, NotVerified, Refused, StoreError
from migrator.profiles import Profile
from migrator.stores.base import Store
from tenancy.engines.verification import some

ATTEMPTS = 11
PAUSE_SECONDS = 0.1


@dataclass
class Conversion:
    store: Store
    profile: Profile
    plan: Plan | None = None
    observer: Observer = field(default_factory=Observer)
    dry_run: bool = False
    may_create: bool = False

    def apply(self) -> Outcome:
        try:
            for _ in range(ATTEMPTS - 1):
                try:
                    return self._attempt()
                except Busy:
                    sleep(PAUSE_SECONDS)
            return self._attempt()
        except (StoreError, NotVerified) as error:
            raise type(error)(f"{error.message} Nothing was changed.") from error

    def _attempt(self) -> Outcome:
        self.observer.step("lock", "Taking the migration lock.")
        with self.store.writing():
            if self.may_create and self.profile.schema and not self.plan and self.store.is_empty():
                self.observer.step("create", "The database is empty. Creating the schema.")
                create_schema(self.store, self.profile)
                outcome = Outcome("created")
            else:
                outcome = self._migrate(History(self.store, self.profile))
            outcome.dry_run = self.dry_run
            if outcome.result != "unchanged" and not self.dry_run:
                self.observer.committing(outcome)
                self._commit()
        return outcome

    def _commit(self) -> None:
        try:
            self.store.commit()
        except Busy:
            raise
        except StoreError as error:
            raise InDoubt(
                f"{error.message} That was during the commit, so the database is wholly old or "
                "wholly new. `diagnose` says which, and applying the same plan again is safe."
            ) from error

    def _migrate(self, history: History) -> Outcome:
        history.require_applicable(self.plan)
        if history.up_to_date:
            return Outcome("unchanged", plan=self.plan)

        inventory = Inventory(self.profile, history.catalog)
        with closing(Examination(history, inventory, self.observer)) as examination:
            self.observer.step("writers", "Checking for other clients, and locking the tables.")
            self._require_alone()
            if obstacles := self.store.obstacles(examination.tables):
                raise Refused(f"{some(obstacles, 3, ' | ')}.")
            self.store.lock(examination.tables)

            with self.store.without_triggers(examination.tables):
                if history.converted:
                    history.run_pending()
                    outcome = Outcome("migrated", plan=self.plan)
                else:
                    outcome = self._convert(history, inventory, examination)
                history.write_markers()
            outcome.markers = history.missing

        # One that connected meanwhile is waiting on our locks, with the old IDs in its hands.
        self._require_alone()
        return outcome

    def _convert(self, history: History, inventory: Inventory, examination: Examination) -> Outcome:
        store, step = self.store, self.observer.step
        examination.check_mapping(self.plan)
        if history.pending and not examination.report().issues:
            step("migrations", f"Running {', '.join(each.marker for each in history.pending)}.")
            history.run_pending()
        examination.check_serialized(stage=True)
        plan, report = examination.plan, examination.report()
        for notice in report.notices:
            self.observer.notice(notice)
        if report.issues:
            raise Blocked(plan, report)

        store.load_targets(examination.retired.by_family)
        changed: dict[str, int] = {}
        with store.without_foreign_keys(inventory.foreign_keys):
            for change in examination.changes:
                table = change.table.name
                values = {f"{table}.{column.name}": n for column, n in change.values.items()}
                listed = ", ".join(f"{name} ({n:,})" for name, n in values.items())
                step("rewrite", f"Rewriting {listed}.")
                store.rewrite(change, report.counts[table])
                changed |= values
            step("verify", "Verifying the IDs, the row counts and the foreign keys.")

        verify(store, inventory, examination.retired)
        for each in inventory.tables:
            if (rows := store.count(each)) != report.counts[each.name]:
                raise NotVerified(f"{each.name} had {report.counts[each.name]} rows, now {rows}.")

        step("checkpoint", "Recording the plan and the marker.")
        history.write_checkpoint(plan, owned_like=inventory.links[0].table)
        return Outcome("converted", plan=plan, report=report, changed=dict(sorted(changed.items())))

    def _require_alone(self) -> None:
        if clients := self.store.other_clients():
            raise Refused(
                f"other clients are connected to the database: {some(clients, 10)}. Stop every "
                "server, worker and connection pool that uses it, and try again."
            )
