"""Believable data for a first look. Each part is added once, and then left to the newcomer."""

import secrets
import shlex
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.db import connections

from migrator.demo import create_demo_store
from migrator.models import Plan
from migrator.plans import request_first_diagnosis
from tenancy.errors import WrongState
from tenancy.jobs import queue
from tenancy.models import Job, LogEntry, Server, Tenant
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.provisioning import request_create
from tenancy.routing import tenant
from tenancy.servers import add_server, get_server
from tenancy.tenants import adopt_tenant
from xolo.demo_benefits import seed_benefits, show_request
from xolo.environment import stored_key

ACTOR = "demo"
SHOP = [
    "CREATE TABLE IF NOT EXISTS customers (id INTEGER PRIMARY KEY, email TEXT UNIQUE)",
    """CREATE TABLE IF NOT EXISTS orders (
           id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, cents INTEGER)""",
    """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
       INSERT OR IGNORE INTO customers SELECT i, 'customer' || i || '@example.com' FROM n""",
    """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 25000)
       INSERT OR IGNORE INTO orders SELECT i, 1 + i * 7 - i * 7 / 2000 * 2000, 990 + i FROM n""",
]


def finished(job: Job) -> str:
    if job.state != Job.State.SUCCEEDED:
        raise WrongState(f"the demo's {job} failed: {job.error}")
    return job.summary


def has_done(kind: str, slug: str) -> bool:
    return Job.objects.filter(kind=kind, tenant_slug=slug, state=Job.State.SUCCEEDED).exists()


def open_tenant(slug: str) -> Tenant | None:
    """None if the newcomer has removed or closed it, or has a job running on it."""
    return Tenant.objects.filter(slug=slug, status=Tenant.Status.ACTIVE, held_by=None).first()


def seed_tenants() -> Iterator[str]:
    for slug in ("acme", "globex"):
        if not has_done("create", slug):
            yield finished(queue.inline(partial(request_create, slug, get_server("local"), ACTOR)))
            with tenant(slug) as inside, connections[inside.alias].cursor() as cursor:
                for statement in SHOP:
                    cursor.execute(statement)


def move_a_tenant() -> Iterator[str]:
    if open_tenant("acme") and not has_done("move", "acme"):
        if not Server.objects.filter(name="annex").exists():
            add_server("annex", f"sqlite:///{settings.XOLO_HOME / 'annex'}", max_tenants=20)
        move = partial(request_move, "acme", get_server("annex"), MoveOptions(drain_ms=0), ACTOR)
        yield finished(queue.inline(move))


def plan_a_conversion() -> Iterator[str]:
    # A tenant's log outlives it.
    if not LogEntry.objects.filter(tenant_slug="initech").exists():
        local = get_server("local")
        create_demo_store(Path(local.path) / "initech.sqlite3")
        adopt_tenant("initech", local, "initech.sqlite3", actor=ACTOR)
    if (initech := open_tenant("initech")) and not initech.uuid_plans.exists():
        yield finished(queue.inline(partial(request_first_diagnosis, "initech", None, "", ACTOR)))


def show_login(url: str) -> Iterator[str]:
    password = stored_key(settings.XOLO_HOME / "demo.password", partial(secrets.token_urlsafe, 12))
    if not User.objects.filter(username="demo").exists():
        User.objects.create_superuser("demo", password=password)
    yield f"\nConsole:  {url}/admin/\nUser:     demo\nPassword: {password}"
    command = shlex.join([sys.executable, sys.argv[0], "tenants", "list"])
    yield f"Commands: XOLO_HOME={shlex.quote(str(settings.XOLO_HOME))} {command}"


def seed(url: str) -> Iterator[str]:
    """Yields what to tell the newcomer."""
    yield from seed_tenants()
    yield from move_a_tenant()
    yield from plan_a_conversion()
    if acme := open_tenant("acme"):
        yield from seed_benefits(acme, ACTOR)
    yield from show_login(url)
    if plan := Plan.objects.filter(tenant__slug="initech", state=Plan.State.DRAFT).first():
        yield f"\nFix and apply a UUID plan at {url}/admin/migrator/plan/{plan.pk}/change/"
    if acme:
        yield from show_request(acme, url, ACTOR)
