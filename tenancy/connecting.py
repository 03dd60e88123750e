"""Where a tenant lives, for applications that do not use the router."""

from functools import cache
from typing import TypedDict

from django.db import connection as control

from tenancy.engines import open_engine
from tenancy.engines.base import Login
from tenancy.models import Server, Tenant
from tenancy.models.servers import TLS_OPTIONS
from tenancy.tenants import not_found, note

# What a lookup reads.
OF_TENANT = ("slug", "status", "message", "cutover", "database", "username", "encrypted_password")
OF_SERVER = ("id", "name", "engine", "host", "port", "path", *TLS_OPTIONS)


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


@cache
def lookup_sql() -> str:
    """Built once: the ORM takes several times longer to write it than the database to answer."""
    columns = [*OF_TENANT, *(f"server__{name}" for name in OF_SERVER)]
    rows = Tenant.objects.filter(slug="?").order_by().values_list(*columns)
    return rows.query.sql_with_params()[0]


def read_tenant(slug: str) -> Tenant:
    with control.cursor() as cursor:
        cursor.execute(lookup_sql(), [slug])
        if not (row := cursor.fetchone()):
            raise not_found(slug)
    server = Server(**dict(zip(OF_SERVER, row[len(OF_TENANT) :], strict=True)))
    return Tenant(**dict(zip(OF_TENANT, row, strict=False)), server=server if server.pk else None)


def look_up(slug: str) -> Lookup:
    """Never from a cache: a client asks just after it has met a fence."""
    tenant = read_tenant(slug)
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
