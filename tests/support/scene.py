"""One adopted tenant, two servers, and the checks that every move must pass."""

from functools import partial

import pytest
from django.db.models.functions import Now

from tenancy.jobs import queue, runner
from tenancy.jobs.run import Watcher
from tenancy.models import Job, JournalEntry, LogEntry, Server, Tenant
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.moves.preflight import preview
from tenancy.provisioning import request_create
from tenancy.tenants import adopt_tenant
from tests.support.sites import SHOP


class AtStep(Watcher):
    """Calls a function as each named step begins."""

    def __init__(self, actions):
        self.actions = actions

    def logged(self, entry):
        self.actions.get(entry.data.get("step"), lambda: None)()


def recover_now():
    """As if every lease had run out."""
    Job.objects.filter(state=Job.State.RUNNING).update(lease_expires_at=Now())
    return runner.recover()


class Scene:
    def __init__(self, source, target, slug):
        self.source, self.target, self.slug = source, target, slug
        self.target_before = target.contents()
        self.database, self.login = source.create_shop(slug)
        self.source_before = source.contents()
        adopt_tenant(slug, source.server, self.database, self.login)
        self.command = ("move_tenant", slug, "--to", target.server.name, "--drain-ms", "0")

    @property
    def tenant(self):
        return Tenant.objects.get(slug=self.slug)

    def request(self, to=None, **options):
        options = MoveOptions(**{"drain_ms": 0, "jobs": 2} | options)
        return partial(request_move, self.slug, (to or self.target).server, options)

    def move(self, to=None, at=None, **options):
        return queue.inline(self.request(to, **options), AtStep(at or {}))

    def moved(self, to=None, **options):
        job = self.move(to, **options)
        assert (job.state, job.error, job.problems) == ("succeeded", "", {}), job.error
        return job

    def preflight(self):
        return preview(self.tenant, self.target.server).findings

    def blockers(self, **options):
        return "\n".join(blocker.message for blocker in self.preflight(**options).blockers)

    def log(self, operation=""):
        return LogEntry.objects.filter(tenant_slug=self.slug, operation__startswith=operation)

    def staged(self):
        return self.target.staged(self.database)

    def assert_lives_on(self, site, status="active"):
        """Whole and writable there, writable nowhere else, and with nothing left behind."""
        tenant, other = self.tenant, self.target if site is self.source else self.source
        assert (tenant.server, tenant.status, tenant.held_by) == (site.server, status, None)
        run = partial(site.sql, database=self.database, login=self.login)
        assert run("SELECT id, customer, note FROM orders WHERE id < 5 ORDER BY id") == [
            (1, 1, "first"), (2, 2, None), (3, 3, ""),
        ]  # fmt: skip
        run("INSERT INTO orders (customer, note) VALUES (2, 'later')")
        assert run("SELECT min(id) FROM orders WHERE note = 'later'")[0][0] >= 5
        with pytest.raises(other.Error):
            other.sql("INSERT INTO orders (customer) VALUES (1)", self.database)

        assert not Job.objects.filter(settled=False).exists()
        assert not JournalEntry.objects.filter(state="open").exists()
        loads = dict(Server.objects.with_load().values_list("name", "load"))
        assert (loads[site.server.name], loads[other.server.name]) == (1, 0)
        assert self.source.contents() <= self.source_before
        added = self.target.contents() - self.target_before
        assert not [name for name in added if site is self.source or name.startswith("xolo-job")]

    def assert_no_secret_in(self, *texts):
        stored = [*LogEntry.objects.values_list("message", "data"), *Job.objects.values()]
        everything = repr(stored) + "".join(texts)
        for secret in filter(
            None, [*self.source.secrets, *self.target.secrets, self.login.password]
        ):
            assert secret not in everything


class LiveScene(Scene):
    # A busy machine must not fail a test that is not about the limit.
    OPTIONS = {"live": True, "max_pause_ms": 5000}

    def __init__(self, source, target, slug):
        super().__init__(source, target, slug)
        self.command += ("--live", "--max-pause-ms", "5000")

    def request(self, to=None, **options):
        return super().request(to, **self.OPTIONS | options)

    def preflight(self, **options):
        options = MoveOptions(**self.OPTIONS | options)
        return preview(self.tenant, self.target.server, options).findings

    def moved(self, to=None, **options):
        job = super().moved(to, **options)
        assert job.result["proof"]["outcome"] == "match"
        return job

    def run(self, *statements, on=None):
        """As the application, on the source unless told otherwise."""
        site = on or self.source
        return [site.sql(statement, self.database, self.login) for statement in statements][-1]

    def enter_closed_target(self):
        return self.target.enter_closed(self.database)

    def later(self, *statements, on=None):
        return partial(self.run, *statements, on=on)

    def assert_lives_on(self, site, status="active"):
        super().assert_lives_on(site, status)
        assert self.tenant.cutover == ""
        for each in (self.source, self.target):
            assert each.replication_leftovers(self.database) == []


class RebuildScene(Scene):
    """A tenant that Xolo created, so that its migrations describe it."""

    def __init__(self, source, target, slug):
        self.source, self.target, self.slug = source, target, slug
        self.target_before = target.contents()
        assert queue.inline(partial(request_create, slug, source.server)).error == ""
        self.first_database = self.database
        self.source_before = source.contents()
        self.command = ("move_tenant", slug, "--to", "two", "--drain-ms", "0", "--rebuild")

    @property
    def database(self):
        return self.tenant.database

    @property
    def login(self):
        return self.tenant.login

    def request(self, to=None, **options):
        return super().request(to, **{"rebuild": True} | options)

    def preflight(self):
        return preview(self.tenant, self.target.server, MoveOptions(rebuild=True)).findings

    def run(self, *statements):
        """Where the tenant lives now, as its own user."""
        site = self.source if self.tenant.server == self.source.server else self.target
        return [site.sql(statement, self.database, self.login) for statement in statements][-1]

    def fill_shop(self):
        self.run(*(statement for statement in SHOP if not statement.startswith("CREATE")))
        return self

    def assert_lives_on(self, site, status="active"):
        super().assert_lives_on(site, status)
        if site is self.target:
            with pytest.raises(self.source.Error):
                self.source.sql("DELETE FROM orders", self.first_database)
