"""Where a tenant lives, for applications that do not use the router."""

from typing import TypedDict

from tenancy.engines import open_engine
from tenancy.engines.base import Login
from tenancy.models import Server, Tenant
from tenancy.tenants import note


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


def reveal(tenant: Tenant, actor: str) -> Connection:
    """For a person, and so on the record."""
    connection = connection_of(tenant)
    note(tenant.slug, "tenant.reveal", "Revealed the connection and its password.", actor)
    return connection
