"""Registering database servers, and sharing out their slots."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from tenancy import bus
from tenancy.encryption import encrypt
from tenancy.engines.base import Engine
from tenancy.errors import (
    AlreadyRegistered,
    EngineError,
    InvalidInput,
    NoServerAvailable,
    ServerNotFound,
    WrongState,
)
from tenancy.models import Batch, JournalEntry, KeptCopy, LogEntry, Server
from tenancy.models.servers import TLS_OPTIONS
from tenancy.validation import validate

URL_FORMS = (
    "Use postgres://user@host:port/postgres, mysql://user@host:port or sqlite:////absolute/folder."
)
SCHEMES = {"postgresql": "postgres", "mariadb": "mysql"}
THIS_MACHINE = re.compile(r"localhost|127[.\d]+|::1|/.*")


def get_server(name: str) -> Server:
    if server := Server.objects.filter(name=name).first():
        return server
    raise ServerNotFound(f'no server is named "{name}". `servers list` shows those registered.')


def from_url(name: str, url: str) -> Server:
    """No error repeats the URL, in case a password was typed into it."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise InvalidInput(f"the URL's host or port is malformed. {URL_FORMS}") from None
    options = dict(parse_qsl(parts.query))
    if parts.password is not None or "password" in options:
        raise InvalidInput(
            "the URL holds a password, which others could read in the process list. "
            "Put it in an environment variable and name that with --password-env."
        )
    mode = options.pop("mode", "")
    if options.keys() - TLS_OPTIONS:
        raise InvalidInput(f"the URL's only options are mode=schema, {', '.join(TLS_OPTIONS)}.")
    engine = SCHEMES.get(parts.scheme, parts.scheme) + (mode and f"_{mode}")
    if engine not in Server.Engines.values or (engine == Server.Engines.SQLITE and parts.netloc):
        raise InvalidInput(f"the URL is not of a kind that Xolo knows. {URL_FORMS}")
    return Server(
        name=name,
        engine=engine,
        host=unquote(parts.hostname or ""),
        port=port,
        admin_user=unquote(parts.username or ""),
        path=unquote(parts.path.removeprefix("/")),
        **options,
    )


def complete_address(server: Server) -> None:
    if server.engine == Server.Engines.SQLITE:
        if not Path(server.path).is_absolute():
            raise InvalidInput(
                "a SQLite server is the absolute path of a folder. In a URL that takes four "
                "slashes: sqlite:////absolute/folder."
            )
        return
    if not (server.host and server.admin_user):
        raise InvalidInput("the server needs a host and an admin user. In a URL: user@host.")
    if server.engine == Server.Engines.POSTGRES_SCHEMA and not server.path:
        raise InvalidInput("name the database that the tenants' schemas share.")
    if server.engine == Server.Engines.MYSQL:
        # Its admin connects to no database.
        server.port, server.path = server.port or 3306, ""
    else:
        server.port, server.path = server.port or 5432, server.path or "postgres"
    server.sslmode = server.sslmode or (
        "prefer" if THIS_MACHINE.fullmatch(server.host) else "require"
    )


def is_same_server(engine: Engine, fingerprint: str, other: Server) -> bool:
    """When `other` cannot be asked, an equal fingerprint has to count as yes."""
    if other.engine != engine.address.engine:
        return False
    try:
        with other.open() as opened:
            return engine.is_same_server(opened)
    except EngineError:
        return other.fingerprint == fingerprint


def examine(server: Server) -> None:
    """The connection test. Fills in what the server says of itself, and saves nothing."""
    with server.open() as engine:
        info = engine.describe()
        for other in Server.objects.filter(fingerprint=info.fingerprint).exclude(pk=server.pk):
            if is_same_server(engine, info.fingerprint, other):
                raise AlreadyRegistered(
                    f'"{server}" is the same server as "{other}", under another address. '
                    f'Use "{other}", or change its address.'
                )
    server.version, server.fingerprint = info.version, info.fingerprint
    server.checked_at = timezone.now()


def prepare(server: Server, password: str | None) -> None:
    """Check a new or edited server. A `password` of None keeps the stored one."""
    if password is not None:
        server.encrypted_password = encrypt(password)
    validate(server)
    complete_address(server)
    if server.pk is None and server.engine == Server.Engines.SQLITE:
        create_folder(server)
    known = server.fingerprint
    examine(server)
    # A job finds what it made, and lifts its fence, through the stored address.
    if server.pk and server.fingerprint != known and has_open_work(server):
        raise WrongState(
            f'a job has unfinished work on server "{server}", and this address leads to another '
            "server. Wait for that job, or run `recover`."
        )


def has_open_work(server: Server) -> bool:
    return server.journal.filter(state=JournalEntry.State.OPEN).exists()


def create_folder(server: Server) -> None:
    try:
        Path(server.path).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidInput(f'cannot create the folder of server "{server}": {error}.') from error


def log(operation: str, message: str) -> None:
    LogEntry.objects.create(operation=f"server.{operation}", message=message)


def save(server: Server) -> None:
    try:
        with transaction.atomic():
            operation, done = ("update", "Updated") if server.pk else ("add", "Added")
            server.save()
            limit = "" if server.max_tenants is None else f", for {server.max_tenants} tenants"
            log(operation, f'{done} server "{server}": {server.url}{limit}.')
            bus.publish(bus.SERVER_CHANGED, server=server.name)
    except IntegrityError:
        raise name_taken(server.name) from None


def name_taken(name: str) -> AlreadyRegistered:
    return AlreadyRegistered(f'a server is already named "{name}". Choose another name.')


def add_server(
    name: str,
    url: str,
    password: str | None = None,
    max_tenants: int | None = None,
    replication_address: str = "",
) -> Server:
    if Server.objects.filter(name=name).exists():
        raise name_taken(name)
    server = from_url(name, url)
    server.max_tenants, server.replication_address = max_tenants, replication_address
    prepare(server, password)
    save(server)
    return server


def update_server(
    name: str,
    url: str | None,
    password: str | None,
    max_tenants: int | None,
    replication_address: str | None = None,
) -> Server:
    server = get_server(name)
    if url is not None:
        moved = from_url(name, url)
        if moved.engine != server.engine:
            raise InvalidInput("a server cannot change engine. Add another server instead.")
        for field in ("host", "port", "admin_user", "path", *TLS_OPTIONS):
            setattr(server, field, getattr(moved, field))
    if max_tenants is not None:
        server.max_tenants = max_tenants
    if replication_address is not None:
        server.replication_address = replication_address
    validate(server)
    if url is not None or password is not None:
        prepare(server, password)
    save(server)
    return server


def check_connection(server: Server) -> None:
    examine(server)
    server.save(update_fields=["version", "fingerprint", "checked_at"])


def remove_server(server: Server) -> None:
    with transaction.atomic():
        if lock_servers(server)[0].load or has_open_work(server):
            raise WrongState(
                f'server "{server}" has tenants or unfinished jobs. Move or remove them first.'
            )
        if drain := unfinished_drain(server):
            raise WrongState(f'server "{server}" is being drained. Let {drain} end, or cancel it.')
        if KeptCopy.objects.filter(server=server).exists():
            raise WrongState(
                f'server "{server}" still holds kept copies. Drop them first or, if it is gone '
                "for good, run `servers forget`."
            )
        log("remove", f'Unregistered server "{server}".')
        server.delete()


def lock_servers(only: Server | None = None) -> list[Server]:
    """Call inside a transaction. Until it ends, nobody else can take a slot on these servers."""
    servers = Server.objects.filter(pk=only.pk) if only else Server.objects.all()
    for pk in servers.order_by("pk").values_list("pk", flat=True):
        # An update, because SQLite has no SELECT FOR UPDATE. In key order, against deadlocks.
        Server.objects.filter(pk=pk).update(max_tenants=F("max_tenants"))
    return list(servers.with_load())


def no_room(server: Server) -> NoServerAvailable:
    return NoServerAvailable(
        f'server "{server}" is full: it takes {server.max_tenants} tenants. '
        "Raise its limit, or choose another server."
    )


def unfinished_drain(server: Server) -> Batch | None:
    return server.drains.filter(state__in=Batch.UNFINISHED).first()


def require_not_draining(server: Server) -> None:
    if drain := unfinished_drain(server):
        raise NoServerAvailable(
            f'server "{server}" is being drained, so it takes no new tenants. '
            f"Choose another server, or run `batches cancel {drain.pk}`."
        )


def closed_servers() -> set[int]:
    """Those that have been drained. Xolo never chooses one by itself."""
    closing = Batch.objects.filter(closes_server=True, server__isnull=False)
    return set(closing.values_list("server", flat=True))


def intake(server: Server) -> str:
    if unfinished_drain(server):
        return "draining"
    return "drained" if server.pk in closed_servers() else "open"


def take_slot(wanted: Server | None) -> Server:
    """The wanted server, or the least loaded. Use the slot before the transaction ends."""
    servers = lock_servers(wanted)
    if wanted:
        require_not_draining(wanted)
    closed = set() if wanted else closed_servers()
    if candidates := [each for each in servers if each.has_room and each.pk not in closed]:
        return min(candidates, key=lambda server: (server.load, server.pk))
    if wanted:
        raise no_room(wanted)
    way_out = ", or reopen a drained one with `servers reopen`" if closed else ""
    raise NoServerAvailable(
        f"no server has a free slot. Add a server, or raise a server's limit{way_out}."
    )
