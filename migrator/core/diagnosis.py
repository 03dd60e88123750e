"""Checking a plan against a database. `apply` runs the same checks again, under its locks."""

from contextlib import closing

from migrator.core.checkpoints import Undo
from migrator.core.findings import Findings, Report, one_line
from migrator.core.history import NO_CHECKPOINT, History
from migrator.core.inventory import Inventory, SerializedColumn
from migrator.core.mapping import Retired, check_targets, choose_targets
from migrator.core.observer import Observer
from migrator.core.plan import VERSION, Plan
from migrator.core.retyping import retypes
from migrator.core.serialized.scan import Scan
from migrator.core.tally import count_rows, count_values, stored_ids, tally, verify
from migrator.errors import Refused
from migrator.profiles import Profile
from migrator.stores.base import Store, Targets
from migrator.stores.catalog import Link, Table
from migrator.stores.change import CHANGES, Change
from tenancy.engines.verification import some


class Examination:
    """Finds the issues and notices, and works out the change that each table needs."""

    def __init__(self, history: History, inventory: Inventory, observer: Observer) -> None:
        self.store, self.profile, self.history = history.store, history.profile, history
        self.inventory, self.observer = inventory, observer
        self.findings = Findings()
        self.undo = Undo(self.profile.text, self.profile.key_columns)
        self._changes = {table: Change(table) for table in inventory.tables}

    def close(self) -> None:
        self.findings.close()

    @property
    def changes(self) -> list[Change]:
        return [
            change for change in self._changes.values() if change.values or change.alters_schema
        ]

    @property
    def reshapes(self) -> bool:
        return self.inventory.reshapes

    @property
    def targets(self) -> Targets:
        targets = dict(self.retired.by_family)
        for link in self.inventory.links:
            if link.mapping not in targets:
                ids = self.plan.ids.get(link.family, {})
                targets[link.mapping] = {old: new.replace("-", "") for old, new in ids.items()}
        return targets

    @property
    def tables(self) -> list[Table]:
        """Every table that the conversion may alter."""
        parents = [key.parent for key in self.inventory.foreign_keys if key.parent.columns]
        return [*self.inventory.tables, *parents, *self.history.tables]

    def check_mapping(
        self, given: Plan | None, refresh: bool = False, trusting: bool = False
    ) -> None:
        """Without a plan, makes one. With `refresh`, fits the plan to the rows there now.

        When `trusting`, does not read what a foreign key vouches for: a conversion checks it again.
        """
        self.observer.step("mapping", "Checking the mapping and the references.")
        inventory, issues = self.inventory, self.findings.issue_lines
        inventory.require_sound(self.store)
        issues += map(one_line, inventory.undecided)
        self._make_plan(given, refresh)
        self.retired = Retired(self.profile, self.plan.ids, inventory.integers)
        self.counts = count_rows(self.store, self.history)
        for link in inventory.links:
            is_whole = link.family in inventory.integers and link.family in self.plan.ids
            if is_whole and link.kind == "key":
                self._plan_rewrite(link, self.counts[link.table.name])
            elif is_whole and trusting and inventory.is_vouched_for(link):
                self._plan_rewrite(link, count_values(self.store, link))
            else:
                self._check_link(link)
        changing = [link for change in self.changes for link in change.links]
        if self.reshapes:
            self.undo.columns = sorted(set(map(str, inventory.links)))
            for table, columns in retypes(inventory, self.plan.ids, issues).items():
                self._changes[table].retypes = columns
                changing += [link for link in inventory.links if link.column in columns]
        issues += inventory.obstacles(changing)
        self._check_foreign_keys()
        self.check_migrations()

    def _make_plan(self, given: Plan | None, refresh: bool) -> None:
        inventory, earlier = self.inventory, given or Plan()
        stored = {name: stored_ids(self.store, key) for name, key in inventory.keys.items()}
        for link in inventory.links:
            # Such a column has no way to keep the ID of a row that is gone.
            if link.kind == "historical" and link.form == "uuid" != link.column.kind:
                stored[link.family].update((old, None) for old, _ in tally(self.store, link) if old)
        if given is None or refresh:
            ordered = [name for name, each in self.profile.families.items() if each.version == 7]
            ids = choose_targets(stored, earlier.ids, ordered, inventory.integers)
            self.plan = Plan(VERSION, earlier.overrides, ids)
        else:
            self.plan = given
        # One that was made from nothing a moment ago is right by construction.
        if given:
            check_targets(self.profile, self.plan.ids, stored, self.findings.issues)

    def _check_link(self, link: Link) -> None:
        mapped, retired = self.plan.ids.get(link.family, {}), self.retired.by_family[link.family]
        location = f"{link} [references {link.family}{link.where and f'; {link.where}'}]"
        changing = 0
        for value, rows in tally(self.store, link):
            if value in (mapped if link.form == "hex" else retired):
                changing += rows
            elif value and link.kind == "mandatory" and value not in mapped:
                self.findings.issues.add("orphan", location, value)
        self._plan_rewrite(link, changing)
        if link.form == "uuid" and link.column.kind == "text":
            empty = f"SELECT 1 FROM {link.values} WHERE value = '' LIMIT 1"
            for _ in self.store.rows(empty):
                self.findings.issues.add("orphan", location, "")

    def _plan_rewrite(self, link: Link, values: int) -> None:
        # A generated column follows the columns that it is made from.
        if values and not link.column.generated:
            self._changes[link.table].links.append(link)
            self._changes[link.table].values[link.column] += values

    def check_schema(self) -> None:
        """Once the serialized columns are checked, for they may change too."""
        tables = [change.table for change in self.changes if change.links]
        self.findings.notice_lines += self.store.stale_copies(
            tables, self.changes if self.reshapes else []
        )
        if self.reshapes:
            issues, notices = self.store.casualties(self.changes)
            self.findings.issue_lines += map(one_line, issues)
            self.findings.notice_lines += map(one_line, notices)

    def verify(self) -> None:
        # A `uuid` column cannot hold anything else, and a value without a target fails its cast.
        links = [link for link in self.inventory.links if link.form != "uuid"]
        verify(self.store, links, self.retired)

    def _check_foreign_keys(self) -> None:
        for key, value in self.store.dangling(self.inventory.catalog):
            columns = [column for column, _ in key.pairs]
            links = self.inventory.links_of(key.child, columns[0]) if len(columns) == 1 else []
            reported = value and any(
                link.kind == "mandatory"
                and not link.where
                and value not in self.plan.ids.get(link.family, {})
                for link in links
            )
            if not reported:
                names = ", ".join(column.name for column in columns)
                location = f"{key.child.name}.{names} [references {key.parent.name}]"
                self.findings.issues.add("broken foreign key", location, value)

    def check_migrations(self) -> None:
        for check in (check for each in self.history.pending for check in each.checks):
            for page in self.store.pages(check.query):
                for (value,) in page:
                    self.findings.issues.add(check.category, check.location, str(value))

    def scanner(self) -> Scan:
        return Scan(self.inventory, self.retired, self.plan.overrides, self.findings, self.undo)

    def check_serialized(self, stage: bool) -> None:
        """With `stage`, keeps the new texts in temporary tables, so that they are read once."""
        self.observer.step("scan", "Reading the serialized columns.")
        scan = self.scanner()
        for number, source in enumerate(self.inventory.serialized):
            self._scan(scan, source, f"{CHANGES}_{number}" if stage else "")
        scan.finish()

    def _scan(self, scan: Scan, source: SerializedColumn, staging: str) -> None:
        change, done = self._changes[source.table], 0
        change.integer_keys[source.column] = [
            key for key, family in source.keys.items() if family in self.inventory.integers
        ]
        for rows, texts in scan.pages(self.store, source):
            if staging and texts and not self.findings.rows_are_blocked:
                if source.column not in change.staged:
                    change.staged[source.column] = self.store.create_staging(staging, source.table)
                self.store.insert(change.staged[source.column], ["xolo_row", "xolo_new"], texts)
            if texts and (staging or self.reshapes):
                change.values[source.column] += len(texts)
            done += rows
            self.observer.progress(str(source), done, self.counts[source.table.name])

    def report(self) -> Report:
        return self.findings.report(self.plan.digest, self.counts)


def diagnose(
    store: Store,
    profile: Profile,
    plan: Plan | None = None,
    observer: Observer | None = None,
    refresh: bool = False,
) -> tuple[Plan, Report]:
    """Reads one snapshot and writes nothing. Returns the plan, which is made if none is given."""
    observer = observer or Observer()
    with store.reading():
        history = History(store, profile)
        history.require_convertible()
        inventory = Inventory(profile, history.catalog)
        if history.digest:
            plan = history.stored_plan() if refresh or not plan else plan
            history.require_same(plan)
            verify(store, inventory.links, Retired(profile, plan.ids))
            return plan, Report(plan.digest, count_rows(store, history), applied=True)
        with closing(Examination(history, inventory, observer)) as examination:
            issues = examination.findings.issue_lines
            if plan and history.converted:
                issues.append(f"history: {NO_CHECKPOINT}")
            issues += store.obstacles(examination.tables)
            if issues and not all(table.readable for table in examination.tables):
                raise Refused(f"{some(issues, 3, ' | ')}.")
            examination.check_mapping(plan, refresh)
            # A faulty mapping would only be reported again, as constraints that it breaks.
            can_rehearse = not examination.report().issues
            examination.check_serialized(stage=False)
            examination.check_schema()
            if can_rehearse:
                changes = [each for each in examination.changes if each.links or each.retypes]
                observer.step("constraints", "Trying the new IDs against the constraints.")
                issues += store.rehearse(changes, examination.targets)
            return examination.plan, examination.report()


def check_history(store: Store, profile: Profile) -> None:
    with store.reading():
        History(store, profile).require_current()


def applied_plan(store: Store, profile: Profile) -> Plan:
    with store.reading():
        history = History(store, profile)
        # Without a profile of one's own, it is the latest conversion that is meant.
        if not profile.text and history.checkpoints.all:
            return history.checkpoints.plan(history.checkpoints.all[-1])
        if not history.digest:
            raise Refused(
                "the database has no checkpoint, so no mapping was applied to it. To export one "
                "that is not applied yet, name its plan with -plan."
            )
        return history.stored_plan()
