"""The contract between the control plane and a database engine."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self
from urllib.parse import quote, urlencode, urlsplit

from tenancy.engines.portable import Source, Target
from tenancy.engines.spares import Spares
from tenancy.errors import PreflightFailed, XoloError

# Databases that a job has set aside carry this prefix and the job's token.
RESERVED_PREFIX = "xolo-job-"
# A replication slot's name cannot have a hyphen.
TOKEN_IN_NAME = re.compile(r"xolo[-_]job[-_]([0-9a-f]{16})")

EntryKind = Literal["fence", "database", "role", "replication"]


@dataclass(frozen=True)
class Login:
    """An account. `password` is None where Xolo was never told it."""

    user: str = ""
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Address:
    name: str
    engine: str
    host: str = ""
    port: int | None = None
    admin: Login = Login()
    # The database that the admin connects to; for SQLite, the folder.
    path: str = ""
    tls: Mapping[str, str] = field(default_factory=dict, hash=False)
    # HOST or HOST:PORT, where other servers reach this one by another address than Xolo does.
    replication: str = ""

    @property
    def for_replication(self) -> tuple[str, int | None]:
        given = urlsplit(f"//{self.replication}")
        return given.hostname or self.host, given.port or self.port

    def url(self, scheme: str, database: str, login: Login, options: Mapping[str, object]) -> str:
        host = f"[{self.host}]" if ":" in self.host else quote(self.host, safe="")
        account = ":".join(quote(part or "", safe="") for part in (login.user, login.password))
        query = urlencode(options, quote_via=quote)
        path = quote(database, safe="")
        return f"{scheme}://{account}@{host}:{self.port}/{path}?{query}".removesuffix("?")


@dataclass(frozen=True)
class ServerInfo:
    version: str
    # Equal for one server under two addresses, but also for a server and its physical copy.
    fingerprint: str


@dataclass(frozen=True)
class DatabaseInfo:
    owner: str
    notes: list[str]


@dataclass(frozen=True)
class Artifact:
    """Something that a job created or fenced, with the proof that it was this job."""

    token: str
    name: str
    # The engine's own number for the object. It is recorded before the object gets `name`.
    identity: int | None = None


@dataclass(frozen=True)
class Blocker:
    message: str
    error: type[XoloError] = PreflightFailed


@dataclass
class Findings:
    size: int | None = None
    tables: int | None = None
    blockers: list[Blocker] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def block(self, message: str, error: type[XoloError] = PreflightFailed) -> None:
        self.blockers.append(Blocker(message, error))


@dataclass(frozen=True)
class CloneRequest:
    database: str
    login: Login
    parallelism: int = 4
    # Other tenants' accounts on the source. Sharing a group with this tenant does not move them.
    neighbour_users: Collection[str] = ()
    # Accounts on the target that belong to other tenants, with each one's slug.
    foreign_users: Mapping[str, str] = field(default_factory=dict)


@dataclass
class TableProgress:
    name: str
    estimate: int
    rows: int = 0
    state: Literal["waiting", "copying", "copied"] = "waiting"


class Supervisor:
    """The job that an engine works for. This one is no job: it allows reading only."""

    token = ""
    attempt = ""
    spares: Spares | None = None

    def check(self) -> None:
        """Raise unless the job still holds its lease."""

    def record(self, server: str, kind: EntryKind, name: str, identity: int | None = None) -> None:
        """Write to the journal, durably, what is about to be done."""
        raise RuntimeError("Only a job may change a server.")


class Observer(Protocol):
    def tick(self, tables: Collection[TableProgress]) -> None:
        """Called several times a second, on the job's own thread. Raises to stop the work."""

    def warn(self, message: str) -> None: ...


class Clone(ABC):
    """One copy of a fenced database. The methods are called once each, in this order."""

    @abstractmethod
    def read_source(self) -> None: ...

    @abstractmethod
    def create_target(self) -> None:
        """Create the accounts, and the database under a name that only this job knows."""

    @abstractmethod
    def copy_schema(self) -> None: ...

    @abstractmethod
    def copy_rows(self) -> None:
        """Copy every row, then build what comes after the data: indexes, constraints, grants."""

    @abstractmethod
    def copy_sequences(self) -> int: ...

    @abstractmethod
    def verify(self) -> dict[str, int]:
        """Prove that both sides are equal, and return each table's row count."""

    @abstractmethod
    def publish(self) -> None:
        """Make the copy durable under its real name, and confirm that the fence held."""

    @abstractmethod
    def close(self) -> None:
        """Stop whatever is still running. Called at any point, before the engines are closed."""


class Engine(ABC):
    """One server. Whatever undoes or finishes an artifact is safe to repeat."""

    # False where `connection_settings` needs no password.
    has_accounts: bool
    # Django's name for the vendor. Engines of one dialect have the same column types.
    dialect: str

    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        self.address = address
        self.supervisor = supervisor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """From any thread: make whatever is running fail at once."""

    @abstractmethod
    def end_earlier_sessions(self) -> None:
        """End the sessions of this job's earlier attempts, so that a stalled one cannot act."""

    @abstractmethod
    def describe(self) -> ServerInfo: ...

    @abstractmethod
    def is_same_server(self, other: Self) -> bool: ...

    @abstractmethod
    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        """Whether `query`, which runs SQL and returns one value, runs in this very database."""

    @abstractmethod
    def exists(self, database: str) -> bool: ...

    @abstractmethod
    def databases(self) -> list[str]:
        """All but the server's own. Those that a job has set aside are among them."""

    @abstractmethod
    def size(self, database: str) -> int | None:
        """In bytes. None if it is gone, or cannot be measured now."""

    @abstractmethod
    def fenced_databases(self) -> set[str]: ...

    def idle_slots(self) -> list[str]:
        """Replication slots that nothing reads."""
        return []

    def may_have_clients(self, database: str) -> bool:
        return True

    @abstractmethod
    def inspect(self, database: str, login: Login) -> DatabaseInfo:
        """Look at an existing database without changing it. Raise if it cannot be a tenant."""

    @abstractmethod
    def connection_settings(self, database: str, login: Login) -> dict[str, Any]:
        """An entry for Django's DATABASES."""

    def migration_settings(self, database: str, login: Login) -> dict[str, Any]:
        return self.connection_settings(database, login)

    @abstractmethod
    def migration_url(self, database: str, login: Login) -> str:
        """The same for another tool. It holds the password."""

    def connection_url(self, database: str, login: Login) -> str:
        """The same for an application. It contacts no server."""
        return self.migration_url(database, login)

    @abstractmethod
    def database_name(self, slug: str) -> str: ...

    @abstractmethod
    def create_database(self, database: str, login: Login) -> None: ...

    @abstractmethod
    def keep_database(self, created: Artifact) -> None: ...

    @abstractmethod
    def discard_database(self, created: Artifact) -> None: ...

    @abstractmethod
    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        """Drop the roles that nothing depends on and that are not `in_use`. Returns the others."""

    @abstractmethod
    def fence(self, database: str) -> Artifact:
        """Stop every writer, now and after a restart, or raise."""

    @abstractmethod
    def lift_fence(self, fenced: Artifact) -> None: ...

    @abstractmethod
    def keep_fenced(self, fenced: Artifact) -> None: ...

    @abstractmethod
    def drop_fenced(self, fenced: Artifact) -> None:
        """Drop the database if it is still behind this very fence; raise if it was reopened."""

    @abstractmethod
    def preflight(self, target: Self, request: CloneRequest, findings: Findings) -> None: ...

    @abstractmethod
    def clone(
        self, target: Self, fenced: Artifact, request: CloneRequest, observer: Observer
    ) -> Clone: ...

    @abstractmethod
    def check_rebuild_from(self, database: str, findings: Findings) -> set[str]:
        """The preflight of a rebuild's source. Returns what `Tables.objects` would."""

    @abstractmethod
    def check_rebuild_to(self, login: Login, findings: Findings) -> None: ...

    @abstractmethod
    def open_rows(self, fenced: Artifact) -> Source: ...

    @abstractmethod
    def new_rows(self, database: str, login: Login) -> Target: ...
