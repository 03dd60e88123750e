"""Where a tenant lives, for applications that do not use the router."""

from typing import TypedDict

from tenancy.engines import open_engine
from tenancy.engines.base import Login
from tenancy.models import Server, Tenant
from tenancy.tenants import get_tenant, note


class Connection(TypedDict):
    server: str
    engine: str
    host: str | None
    port: int | None
    # On SQLite, the file's path.
    database: str
    schema: str | None
    user: str | None
    # None where Xolo was never told it.
    password: str | None
    url: str


class Lookup(TypedDict):
    tenant: str
    status: str
    message: str
    # For the moment of a live move's cutover, in which the tenant stays active.
    paused: bool
    # None unless it is active, so that a client that ignores the status still stays out.
    connection: Connection | None


def connection_of(tenant: Tenant) -> Connection:
    """It holds the password. No server is contacted."""
    server, login = tenant.home, tenant.login
    with open_engine(server.address(admin=Login())) as engine:
        url = engine.connection_url(tenant.database, login)
    database, schema = tenant.database, None
    if server.engine == Server.Engines.POSTGRES_SCHEMA:
        database, schema = server.path, tenant.database
    elif server.engine == Server.Engines.SQLITE:
        database = url.removeprefix("sqlite:///")
    return Connection(
        server=server.name,
        engine=server.engine,
        host=server.host or None,
        port=server.port,
        database=database,
        schema=schema,
        user=login.user or None,
        password=login.password,
        url=url,
    )


def look_up(slug: str) -> Lookup:
    """Never from a cache: a client asks just after it has met a fence."""
    tenant = get_tenant(slug)
    return Lookup(
        tenant=slug,
        status=tenant.status,
        message=tenant.message,
        paused=tenant.cutover == Tenant.Cutover.PAUSED,
        connection=connection_of(tenant) if tenant.status == Tenant.Status.ACTIVE else None,
    )


def reveal(tenant: Tenant, actor: str) -> Connection:
    """For a person, and so on the record."""
    connection = connection_of(tenant)
    note(tenant.slug, "tenant.reveal", "Revealed the connection and its password.", actor)
    return connection
