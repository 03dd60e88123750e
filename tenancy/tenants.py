"""Adopting tenants, changing their status, and unregistering them. No database is changed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.db import IntegrityError, connection, transaction
from django.db.models import F

from tenancy import bus
from tenancy.encryption import encrypt
from tenancy.engines.base import RESERVED_PREFIX, Engine, Login
from tenancy.errors import AlreadyRegistered, InvalidInput, TenantLocked, TenantNotFound, WrongState
from tenancy.models import JournalEntry, KeptCopy, LogEntry, Server, Tenant
from tenancy.models.tenants import DEFAULT_MESSAGE
from tenancy.servers import is_same_server, take_slot
from tenancy.validation import validate

# Other apps add theirs. Each says whether the tenant has work that only the control database holds.
HAS_OWN_RECORDS: list[Callable[[Tenant], bool]] = []


def not_found(slug: str) -> TenantNotFound:
    return TenantNotFound(f'no tenant is named "{slug}". `tenants list` shows those registered.')


def get_tenant(slug: str) -> Tenant:
    if tenant := Tenant.objects.select_related("server", "held_by").filter(slug=slug).first():
        return tenant
    raise not_found(slug)


def note(slug: str, operation: str, message: str, actor: str, level: str = "info") -> None:
    LogEntry.objects.create(
        tenant_slug=slug, operation=operation, message=message, actor=actor, level=level
    )


def lock_free_tenant(slug: str, even_fenced: bool = False) -> Tenant:
    """Call inside a transaction. No job holds the tenant, and none can until it ends."""
    # An update, because SQLite has no SELECT FOR UPDATE.
    Tenant.objects.filter(slug=slug).update(status=F("status"))
    tenant = get_tenant(slug)
    if tenant.held_by:
        raise locked(tenant)
    if not tenant.server:
        return tenant
    if entry := tenant.server.unfinished_work_on(tenant.database):
        raise TenantLocked(
            f'{entry.job} has not finished with the database of tenant "{tenant}". '
            "Run `recover` once its server is reachable."
        )
    if not even_fenced and (fence := tenant.held_fences.first()):
        raise WrongState(f'tenant "{tenant}" has been fenced since {fence.job}. Activate it first.')
    return tenant


def locked(tenant: Tenant) -> TenantLocked:
    job = tenant.held_by
    assert job
    if job.ended:
        return TenantLocked(f'tenant "{tenant}" is held by {job}, which {job.state}. {job.advice}')
    return TenantLocked(
        f'tenant "{tenant}" is held by {job} ({job.step or job.state}). Wait for it or cancel it. '
        "If its process has died, `recover` frees the tenant once the lease has run out."
    )


def require_unclaimed(engine: Engine, server: Server, database: str, by: int | None = None) -> None:
    """Raise if the database belongs to a tenant other than `by`, under any address."""
    others = Tenant.objects.filter(database=database, server__isnull=False).exclude(pk=by or 0)
    fingerprint = engine.describe().fingerprint
    if shared := Server.objects.filter(
        path=database, fingerprint__startswith=f"{fingerprint}/"
    ).first():
        raise AlreadyRegistered(
            f'database "{database}" on server "{server}" holds the schemas of server "{shared}".'
        )
    for other in others.select_related("server"):
        if other.server == server or is_same_server(engine, fingerprint, other.home):
            raise AlreadyRegistered(
                f'database "{database}" on server "{server}" is the database of tenant "{other}"'
                + (
                    "."
                    if other.server == server
                    else f', whose server "{other.server}" is the same one.'
                )
            )


def ask_control_database(sql: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0]


def is_control_database(engine: Engine, database: str) -> bool:
    return connection.vendor == engine.dialect and engine.is_database(
        database, ask_control_database
    )


def control_database_names() -> set[str]:
    """The only names for which `is_control_database` is worth asking."""
    if connection.vendor == "postgresql":
        return set(ask_control_database("SELECT ARRAY[current_database(), current_schema()]"))
    return {Path(connection.settings_dict["NAME"]).name}


def require_not_control_database(engine: Engine, database: str) -> None:
    if is_control_database(engine, database):
        raise InvalidInput(f'"{database}" is Xolo\'s own control database, and cannot be a tenant.')


def slug_taken(slug: str) -> AlreadyRegistered:
    return AlreadyRegistered(f'a tenant is already named "{slug}". Choose another slug.')


def check_login(login: Login) -> None:
    if login.password is not None and not login.user:
        raise InvalidInput("a password needs the user that it belongs to.")


def adopt_tenant(
    slug: str, server: Server, database: str, login: Login | None = None, actor: str = ""
) -> tuple[Tenant, list[str]]:
    """Register an existing database. Returns the tenant, and anything worth telling about it."""
    with server.open() as engine:
        return adopt_through(engine, slug, server, database, login or Login(), actor)


def adopt_through(
    engine: Engine, slug: str, server: Server, database: str, login: Login, actor: str
) -> tuple[Tenant, list[str]]:
    tenant = Tenant(
        slug=slug,
        status=Tenant.Status.ACTIVE,
        server=server,
        database=database,
        username=login.user,
        encrypted_password=encrypt(login.password),
        adopted=True,
    )
    validate(tenant)
    # One that has no database takes this one, and keeps its host name and its settings.
    earlier = Tenant.objects.filter(slug=slug).first()
    if earlier and earlier.status != Tenant.Status.FAILED:
        raise slug_taken(slug)
    check_login(login)
    require_unclaimed(engine, server, database)
    info = engine.inspect(database, login)
    require_not_control_database(engine, database)
    tenant.owner, tenant.username = info.owner, login.user or info.owner
    try:
        with transaction.atomic():
            if earlier:
                if lock_free_tenant(slug).server:
                    raise slug_taken(slug)
                tenant.pk, tenant.hostname = earlier.pk, earlier.hostname
                tenant.created_at = earlier.created_at
            take_slot(server)
            # Under the server's lock: a job publishes its copy a moment before the switch.
            if database.startswith(RESERVED_PREFIX) or server.unfinished_work_on(database):
                raise WrongState(
                    f'database "{database}" on server "{server}" belongs to an unfinished job. '
                    "Wait for it, or run `recover`."
                )
            tenant.save()
            # It was reopened by hand, and is a copy no longer.
            KeptCopy.objects.filter(server=server, name=database).update(
                state=JournalEntry.State.GONE
            )
            note(slug, "tenant.adopt", f'Adopted database "{database}" on "{server}".', actor)
            for text in info.notes:
                note(slug, "tenant.adopt", text, actor, LogEntry.Level.WARNING)
            bus.publish(bus.TENANT_CHANGED, slug, status=tenant.status)
    except IntegrityError:
        raise AlreadyRegistered(
            f'tenant "{slug}" or database "{database}" was registered a moment ago.'
        ) from None
    return tenant, info.notes


def write_status(tenant: Tenant, status: str, message: str = "") -> None:
    """Call inside a transaction, with the tenant locked or held."""
    tenant.status, tenant.message, tenant.cutover = status, message, ""
    tenant.save(update_fields=["status", "message", "cutover"])
    bus.publish(bus.TENANT_CHANGED, tenant.slug, status=status)


def write_maintenance(tenant: Tenant, message: str = "") -> None:
    """A suspended tenant is already closed, and its users must keep getting that answer."""
    if tenant.status != Tenant.Status.SUSPENDED:
        message = message or tenant.message or DEFAULT_MESSAGE
        write_status(tenant, Tenant.Status.MAINTENANCE, message)


def lift_held_fences(tenant: Tenant, actor: str) -> None:
    # Under the tenant's lock: a late second lift could open the fence of the next job.
    for fence in tenant.held_fences:
        with fence.server.open() as engine:
            engine.lift_fence(fence.artifact)
        fence.state = JournalEntry.State.GONE
        fence.save(update_fields=["state"])
        note(tenant.slug, "tenant.unfence", f"Lifted the fence of {fence.job}.", actor)


def set_status(slug: str, status: Tenant.Status, message: str = "", actor: str = "") -> Tenant:
    with transaction.atomic():
        tenant = lock_free_tenant(slug, even_fenced=True)
        tenant.home  # noqa: B018  Raises for a tenant that has no database.
        message = (message or DEFAULT_MESSAGE) if status == Tenant.Status.MAINTENANCE else ""
        was, tenant.message = tenant.status, message
        validate(tenant)
        if status == Tenant.Status.ACTIVE:
            lift_held_fences(tenant, actor)
        write_status(tenant, status, message)
        note(slug, "tenant.status", f"Status changed from {was} to {status}.", actor)
    return tenant


def set_credentials(slug: str, login: Login, actor: str = "") -> None:
    """Store the login that the tenant already has on its server. The role itself is not changed."""
    tenant = get_tenant(slug)
    with tenant.home.open() as engine:
        engine.inspect(tenant.database, login)
    with transaction.atomic():
        tenant = lock_free_tenant(slug)
        tenant.username, tenant.encrypted_password = login.user, encrypt(login.password)
        validate(tenant)
        tenant.save(update_fields=["username", "encrypted_password"])
        note(slug, "tenant.credentials", f'Stored the credentials of "{login.user}".', actor)
        bus.publish(bus.TENANT_CHANGED, slug, status=tenant.status)


def set_hostname(slug: str, hostname: str, actor: str = "") -> None:
    with transaction.atomic():
        tenant = lock_free_tenant(slug)
        tenant.hostname = hostname.strip().lower().removesuffix(".") or None
        validate(tenant)
        others = Tenant.objects.exclude(pk=tenant.pk)
        if tenant.hostname and (other := others.filter(hostname=tenant.hostname).first()):
            raise AlreadyRegistered(f'{tenant.hostname} is the host name of tenant "{other}".')
        tenant.save(update_fields=["hostname"])
        note(slug, "tenant.hostname", f"Host name set to {tenant.hostname or 'none'}.", actor)
        bus.publish(bus.TENANT_CHANGED, slug, status=tenant.status)


def unregister(tenant: Tenant) -> None:
    bus.publish(bus.TENANT_CHANGED, tenant.slug, status=None)
    tenant.delete()


def has_own_records(tenant: Tenant) -> bool:
    return any(has(tenant) for has in HAS_OWN_RECORDS)


def remove_tenant(slug: str, actor: str = "", typed: str = "") -> None:
    with transaction.atomic():
        tenant = lock_free_tenant(slug)
        if typed != slug and has_own_records(tenant):
            raise InvalidInput(
                f'nothing was removed. Tenant "{slug}" would lose its benefits, their history and '
                "its resolver keys for good. Export them first, then confirm with its slug."
            )
        kept = f' Database "{tenant.database}" stays on "{tenant.server}".' if tenant.server else ""
        note(slug, "tenant.remove", f"Unregistered.{kept}", actor)
        unregister(tenant)
