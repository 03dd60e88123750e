"""A legacy store, adopted as a tenant."""

import sqlite3
from functools import partial

import psycopg
import pytest

from migrator import plans
from tenancy.jobs import queue
from tenancy.models import Job, LogEntry, Tenant
from tenancy.servers import add_server
from tenancy.tenants import adopt_tenant, set_status
from tests.migrator.stores import U, plan
from tests.support.scene import AtStep

STALE_WRITE = "INSERT INTO events (id, user_id) VALUES ('late', 'u-mira')"
DRIVER_ERRORS = sqlite3.Error, psycopg.Error


class Adopted:
    def __init__(self, db, login=None):
        self.db = db
        if db.engine == "sqlite":
            self.server = add_server("here", f"sqlite:///{db.path.parent}")
        else:
            self.server = add_server("here", db.server.url(), db.server.password)
        adopt_tenant("acme", self.server, db.path.name if db.engine == "sqlite" else db.name, login)

    @property
    def tenant(self):
        return Tenant.objects.get(slug="acme")

    def apply(self, given=None, dry_run=False, **at):
        request = partial(plans.request_one_off, "acme", given or plan(), "", dry_run, "test")
        return queue.inline(request, AtStep(at))

    def log(self, operation):
        return list(LogEntry.objects.filter(tenant_slug="acme", operation=operation))

    def assert_open_with(self, user):
        assert (self.tenant.status, self.tenant.held_by) == ("active", None)
        assert self.db.column("SELECT id FROM users") == [user]
        self.db.sql(STALE_WRITE)
        assert not Job.objects.filter(settled=False).exists()
        assert "xolo-job" not in str(self.db.schema())

    def assert_fenced_until_activated(self, user=U):
        assert (self.tenant.status, self.tenant.held_by) == ("maintenance", None)
        assert self.tenant.uuid_plans.filter(state="applied").count() == 1
        with pytest.raises(DRIVER_ERRORS, match=r"fenced|not currently accepting"):
            self.db.sql(STALE_WRITE)
        set_status("acme", Tenant.Status.ACTIVE)
        self.assert_open_with(user)
