"""Applying a plan, step by step, in one transaction: the database ends wholly old or wholly new."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from time import sleep

from migrator.core.diagnosis import Examination
from migrator.core.findings import Blocked
from migrator.core.history import History, create_schema
from migrator.core.inventory import Inventory
from migrator.core.observer import Observer, Outcome
from migrator.core.plan import Plan
from migrator.errors import Busy, InDoubt, NotVerified, Refused, StoreError
from migrator.profiles import Profile
from migrator.stores.base import Store
from migrator.stores.change import Change
from migrator.stores.shapes import Reshaped
from tenancy.engines.verification import some

ATTEMPTS = 11
PAUSE_SECONDS = 0.1


def changed_values(changes: list[Change]) -> dict[str, int]:
    return {
        f"{change.table.name}.{column.name}": values
        for change in changes
        for column, values in change.values.items()
    }


def listed(changes: list[Change]) -> str:
    return ", ".join(f"{name} ({n:,})" for name, n in changed_values(changes).items())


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
            outcome = self._perform()
            outcome.dry_run = self.dry_run
            if outcome.result != "unchanged" and not self.dry_run:
                self.observer.committing(outcome)
                self._commit()
        return outcome

    def _perform(self) -> Outcome:
        if self.may_create and self.profile.schema and not self.plan and self.store.is_empty():
            self.observer.step("create", "The database is empty. Creating the schema.")
            create_schema(self.store, self.profile)
            return Outcome("created")
        return self._migrate(History(self.store, self.profile))

    def _commit(self) -> None:
        try:
            self.store.commit()
        except Busy:
            raise
        except StoreError as error:
            raise InDoubt(
                f"{error.message} That was during the commit, so the database is wholly old or "
                "wholly new. `diagnose` says which, and trying again with the same plan is safe."
            ) from error

    def _migrate(self, history: History) -> Outcome:
        history.require_applicable(self.plan)
        if history.up_to_date:
            return Outcome("unchanged", plan=self.plan)

        inventory = Inventory(self.profile, history.catalog)
        examination = Examination(history, inventory, self.observer)
        with closing(examination), self._alone_with(examination):
            if history.rules:
                self.store.claim_gateway_lock()
            if history.converted:
                history.run_pending()
                outcome = Outcome("migrated", plan=self.plan)
            else:
                outcome = self._convert(history, examination)
            history.write_markers()
        outcome.markers = history.missing
        return outcome

    @contextmanager
    def _alone_with(self, examination: Examination) -> Iterator[None]:
        """The tables are locked, and no trigger fires."""
        self.observer.step("writers", "Checking for other clients, and locking the tables.")
        self._require_alone()
        if obstacles := self.store.obstacles(examination.tables):
            raise Refused(f"{some(obstacles, 3, ' | ')}.")
        self.store.lock(examination.tables)
        with self.store.without_triggers(examination.tables):
            yield
        # One that connected meanwhile is waiting on our locks, with the old IDs in its hands.
        self._require_alone()

    def _convert(self, history: History, examination: Examination) -> Outcome:
        step, undo = self.observer.step, examination.undo
        examination.check_mapping(self.plan, trusting=True)
        if history.pending and not examination.report().issues:
            step("migrations", f"Running {', '.join(each.marker for each in history.pending)}.")
            history.run_pending()
        examination.check_serialized(stage=True)
        examination.check_schema()
        plan, report = examination.plan, examination.report()
        for notice in report.notices:
            self.observer.notice(notice)
        if report.issues:
            raise Blocked(plan, report)

        changed, undo.reshaped = self._rewrite(examination, {})

        step("checkpoint", "Recording the plan.")
        needed = undo if undo.profile or undo.columns or undo.cells else None
        history.checkpoints.add(plan, needed, owned_like=examination.inventory.links[0].table)
        return Outcome("converted", plan=plan, report=report, changed=changed, seal=undo.seal)

    def _rewrite(
        self, examination: Examination, originals: Mapping[str, str]
    ) -> tuple[dict[str, int], Reshaped]:
        """Returns how many values changed in each column, and what became of the schema."""
        store, step, reshaped = self.store, self.observer.step, Reshaped()
        changes, counts = examination.changes, examination.counts
        with store.without_foreign_keys(examination.inventory.foreign_keys):
            if examination.reshapes:
                step("rewrite", f"Rewriting {listed(changes) or 'the schema'}.")
                reshaped = store.reshape(changes, examination.targets, originals)
            else:
                store.load_targets(examination.targets)
                for change in changes:
                    step("rewrite", f"Rewriting {listed([change])}.")
                    store.rewrite(change, counts[change.table.name])
            step("verify", "Verifying the IDs, the row counts and the foreign keys.")

        examination.verify()
        for each in examination.inventory.tables:
            if (rows := store.count(each)) != counts[each.name]:
                raise NotVerified(f"{each.name} had {counts[each.name]} rows, now {rows}.")
        return dict(sorted(changed_values(changes).items())), reshaped

    def _require_alone(self) -> None:
        if clients := self.store.other_clients():
            raise Refused(
                f"other clients are connected to the database: {some(clients, 10)}. Stop every "
                "server, worker and connection pool that uses it, and try again."
            )
