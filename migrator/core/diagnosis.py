"""Checking a plan against a database. `apply` runs the same checks again, under its locks."""

from collections.abc import Iterator
from contextlib import closing

from migrator.core.findings import Findings, Report, quote
from migrator.core.history import NO_CHECKPOINT, History
from migrator.core.inventory import Inventory, SerializedColumn
from migrator.core.mapping import Retired, check_targets, choose_targets, is_uuid
from migrator.core.observer import Observer
from migrator.core.plan import VERSION, Plan
from migrator.core.serialized.scan import Scan, is_utf8
from migrator.errors import NotVerified, Refused
from migrator.profiles import Profile
from migrator.stores.base import Store
from migrator.stores.catalog import Link, Table
from migrator.stores.change import CHANGES, Change
from tenancy.engines.verification import some


def tally(store: Store, link: Link) -> Iterator[tuple[str, int]]:
    """Each ID that the link holds, and in how many rows."""
    where = f"WHERE {link.condition}" if link.condition else ""
    value = store.bytewise.format(link.column.sql)
    query = (
        f"SELECT CAST(value AS text), n FROM (SELECT {value} AS value, "
        f"count(*) AS n FROM {link.table.sql} {where} GROUP BY 1) AS tally"
    )
    start = len(link.prefix)
    for page in store.pages(query):
        yield from (((value or "")[start:], rows) for value, rows in page)


def stored_ids(store: Store, key: Link) -> set[str]:
    ids = {value for value, _ in tally(store, key)}
    if "" in ids:
        raise Refused(f"{key} is empty in a row. Give that row an ID, on a copy first, and retry.")
    if damaged := [value for value in ids if not value.isascii() and not is_utf8(value)]:
        raise Refused(f"{key} holds {quote(damaged[0])}, which is not UTF-8. Repair it and retry.")
    return ids


def count_rows(store: Store, history: History) -> dict[str, int]:
    tables = sorted(history.catalog.tables.items())
    return {name: store.count(table) for name, table in tables if table.readable}


def verify(store: Store, inventory: Inventory, retired: Retired) -> None:
    for link in inventory.links:
        for value, _ in tally(store, link):
            if value in retired.by_family[link.family]:
                problem = f"the retired ID {quote(value)}"
            elif link.kind == "key" and not is_uuid(value):
                problem = f"{quote(value)}, which is not a UUID"
            else:
                continue
            raise NotVerified(
                f"{link} holds {problem}. If an old binary wrote it, stop that binary, then "
                "correct the value with the mapping from `export`."
            )


class Examination:
    """Finds the issues and notices, and works out the change that each table needs."""

    def __init__(self, history: History, inventory: Inventory, observer: Observer) -> None:
        self.store, self.profile, self.history = history.store, history.profile, history
        self.inventory, self.observer = inventory, observer
        self.findings = Findings()
        self._changes = {table: Change(table) for table in inventory.tables}

    def close(self) -> None:
        self.findings.close()

    @property
    def changes(self) -> list[Change]:
        return [change for change in self._changes.values() if change.values]

    @property
    def tables(self) -> list[Table]:
        """Every table that the conversion may alter."""
        parents = [key.parent for key in self.inventory.foreign_keys if key.parent.columns]
        return [*self.inventory.tables, *parents, *self.history.tables]

    def check_mapping(self, given: Plan | None, refresh: bool = False) -> None:
        """Without a plan, makes one. With `refresh`, fits the plan to the rows there now."""
        self.observer.step("mapping", "Checking the mapping and the references.")
        stored = {name: stored_ids(self.store, key) for name, key in self.inventory.keys.items()}
        if given is None or refresh:
            earlier = given or Plan()
            given = Plan(VERSION, earlier.overrides, choose_targets(stored, earlier.ids))
        self.plan, self.retired = given, Retired(self.profile, given.ids)
        self.counts = count_rows(self.store, self.history)
        check_targets(self.profile, given.ids, stored, self.findings.issues)
        for link in self.inventory.links:
            self._check_link(link)
        changing = [link for change in self.changes for link in change.links]
        self.findings.issue_lines += self.inventory.obstacles(changing)
        self.findings.notice_lines += self.store.stale_copies([link.table for link in changing])
        self._check_foreign_keys()
        self.check_migrations()

    def _check_link(self, link: Link) -> None:
        mapped, retired = self.plan.ids.get(link.family, {}), self.retired.by_family[link.family]
        location = f"{link} [references {link.family}{link.where and f'; {link.where}'}]"
        changing = 0
        for value, rows in tally(self.store, link):
            if value in retired:
                changing += rows
            elif value and link.kind == "mandatory" and value not in mapped:
                self.findings.issues.add("orphan", location, value)
        # A generated column follows the columns that it is made from.
        if changing and not link.column.generated:
            self._changes[link.table].links.append(link)
            self._changes[link.table].values[link.column] += changing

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

    def check_serialized(self, stage: bool) -> None:
        """With `stage`, keeps the new texts in temporary tables, so that they are read once."""
        self.observer.step("scan", "Reading queries, graphs and event attributes.")
        scan = Scan(self.profile, self.retired, self.plan.overrides, self.findings)
        for number, source in enumerate(self.inventory.serialized):
            self._scan(scan, source, f"{CHANGES}_{number}" if stage else "")
        scan.finish()

    def _scan(self, scan: Scan, source: SerializedColumn, staging: str) -> None:
        change, done = self._changes[source.table], 0
        for rows, texts in scan.pages(self.store, source):
            if staging and texts and not self.findings.rows_are_blocked:
                if source.column not in change.staged:
                    change.staged[source.column] = self.store.create_staging(staging, source.table)
                self.store.insert(change.staged[source.column], ["xolo_row", "xolo_new"], texts)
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
            verify(store, inventory, Retired(profile, plan.ids))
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
            if can_rehearse:
                observer.step("constraints", "Trying the new IDs against the constraints.")
                issues += store.rehearse(examination.changes, examination.retired.by_family)
            return examination.plan, examination.report()


def check_history(store: Store, profile: Profile) -> None:
    with store.reading():
        History(store, profile).require_current()


def applied_plan(store: Store, profile: Profile) -> Plan:
    with store.reading():
        history = History(store, profile)
        if not history.digest:
            raise Refused(
                "the database has no checkpoint, so no mapping was applied to it. To export one "
                "that is not applied yet, name its plan with -plan."
            )
        return history.stored_plan()
