"""Every console page and API list, the lookup, and a process's connections, in a large fleet.

python -m benchmarks.fleet_scale --tenants 10000 --log-rows 1000000
"""

import argparse
import json
import math
import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from tests.beneficios.stack import Stack

ROUNDS = 4
LOOKUPS = 2000
VISITED = 1000
# A tenth are one tenant's, so that its own pages meet a long log too.
FILL_LOG = """
INSERT INTO tenancy_logentry (tenant_slug, at, level, operation, message, data, actor)
SELECT CASE WHEN n %% 10 = 0 THEN 'acme' ELSE 'shop' || n %% %s END, now(),
       CASE WHEN n %% 997 = 0 THEN 'error' ELSE 'info' END, 'database.move.step',
       'Comparing counts, checksums and schemas, and testing the login.', '{"step": "verify"}',
       'console:operator'
FROM generate_series(1, %s) AS n
"""


def seed(folder: str, tenants: int, log_rows: int) -> None:
    """Runs inside Django. Prints a token, and each page's queries before and after."""
    from django.contrib import admin
    from django.contrib.auth.models import User
    from django.db import connection

    from tenancy import credentials
    from tenancy.models import LogEntry, Tenant
    from tenancy.scopes import SCOPES
    from tenancy.servers import get_server
    from tests.fleet import crowd, world

    [acme], server = world.populate(Path(folder), ["acme"]), get_server("crowd")
    user = User.objects.create_superuser("counter")
    secret = credentials.issue_token("benchmark", SCOPES)[1]
    crowd.add_crowd(acme, server, range(2))
    # So that no filtered list is empty, which would spare it a query.
    LogEntry.objects.create(level=LogEntry.Level.ERROR)
    before = crowd.queries_by_page(crowd.addresses(acme), user, secret)
    crowd.add_crowd(acme, server, range(2, tenants))
    login = {"username": server.admin_user, "encrypted_password": server.encrypted_password}
    Tenant.objects.filter(server=server).update(**login)
    with connection.cursor() as cursor:
        cursor.execute(FILL_LOG, [tenants, log_rows])
        cursor.execute("VACUUM ANALYZE")
    last_pages = [
        f"/admin/tenancy/{model._meta.model_name}/"
        f"?p={math.ceil(model.objects.count() / admin.site.get_model_admin(model).list_per_page)}"
        for model in (Tenant, LogEntry)
    ]
    after = crowd.queries_by_page([*before, *last_pages], user, secret)
    print(json.dumps({"token": secret, "before": before, "after": after}))


def visit(tenants: int) -> None:
    """Runs inside Django. Prints the most connections that the tenants' server saw at once."""
    from tenancy.routing import tenant

    most = 0
    for number in range(tenants):
        with tenant(f"shop{number}") as inside, inside.connection.cursor() as cursor:
            cursor.execute(
                "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
            )
            most = max(most, cursor.fetchone()[0])
    print(most)


def inside_django(stack: Stack, call: str) -> Any:
    process = stack.xolo.start("shell", "-v0", "-c", f"from {__spec__.name} import *; {call}")
    process.popen.wait()
    return process.wait().json()


def milliseconds(web: HTTPConnection, page: str, headers: dict[str, str]) -> float:
    started = time.perf_counter()
    web.request("GET", page, headers=headers)
    with web.getresponse() as answer:
        answer.read()
    assert answer.status == 200, (page, answer.status)
    return 1000 * (time.perf_counter() - started)


def time_pages(webs: list[HTTPConnection], headers: dict[str, str], seeded: Any) -> None:
    before, after = seeded["before"], seeded["after"]
    rows = []
    for page in after:
        # A process's first time on a page also compiles its templates.
        first = max(milliseconds(web, page, headers) for web in webs)
        times = [milliseconds(webs[turn % 2], page, headers) for turn in range(ROUNDS)]
        rows.append((median(times), max(times), first, page))
    print("median  longest    first  queries")
    for typical, longest, first, page in sorted(rows):
        print(f"{typical:6.0f} {longest:8.0f} {first:8.0f} {after[page]:8}  {page}")
    grown = [page for page in before if after[page] > before[page]]
    print(f"{len(rows)} pages. More queries than with 3 tenants: {grown or 'none'}")


def time_lookups(webs: list[HTTPConnection], headers: dict[str, str], tenants: int) -> None:
    numbers = random.Random(1).choices(range(tenants), k=LOOKUPS)
    times = [
        milliseconds(webs[turn % 2], f"/api/v1/tenants/shop{number}/lookup/", headers)
        for turn, number in enumerate(numbers)
    ]
    cuts = quantiles(times, n=100)
    print(f"Lookup, ms: p50 {cuts[49]:.2f}, p95 {cuts[94]:.2f}, p99 {cuts[98]:.2f}")


def add_shared_database(stack: Stack, name: str) -> None:
    stack.tenants.sql(f"CREATE DATABASE {name}")
    url = stack.tenants.url(database=name) + "?mode=schema"
    add = ("servers", "add", name, "--url", url, "--password-env", "PASSWORD")
    stack.xolo(*add, PASSWORD=stack.tenants.password)


@contextmanager
def crowded(tenants: int, log_rows: int) -> Iterator[tuple[Stack, Any]]:
    """The production set-up, and what `seed` printed."""
    with Stack(XOLO_TENANT_APPS="tests.support.notes") as stack:
        stack.xolo("servers", "remove", "one")
        add_shared_database(stack, "crowd")
        stack.tenants.psql("".join(f"CREATE SCHEMA shop{n};" for n in range(tenants)), "crowd")
        yield stack, inside_django(stack, f"seed({str(stack.home)!r}, {tenants}, {log_rows})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=10_000)
    parser.add_argument("--log-rows", type=int, default=1_000_000)
    options = parser.parse_args()
    with crowded(options.tenants, options.log_rows) as (stack, seeded):
        visited = min(VISITED, options.tenants)
        most = inside_django(stack, f"visit({visited})")
        print(f"One process visits {visited:,} tenants, with at most {most} connections")

        token = {"Authorization": f"Bearer {seeded['token']}"}
        session = {"Cookie": f"sessionid={stack.session}"}
        hosts = [stack.xolo.serve(XOLO_HOME=str(stack.home / name)) for name in ("east", "west")]
        # Celery's processes are still starting.
        time.sleep(15)
        east, west = (HTTPConnection(host.url.removeprefix("http://")) for host in hosts)
        with closing(east), closing(west):
            time_pages([east, west], token | session, seeded)
            time_lookups([east, west], token, options.tenants)


if __name__ == "__main__":
    main()
