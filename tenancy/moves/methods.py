"""What differs between the methods: where the tenant arrives, and who copies it."""

from collections.abc import Collection
from dataclasses import dataclass

from tenancy import tenant_schema
from tenancy.encryption import encrypt
from tenancy.engines.base import Artifact, Clone, Engine, Findings
from tenancy.engines.live import LiveClone, LiveEngine, LiveLimits
from tenancy.engines.verification import some
from tenancy.jobs.run import Run
from tenancy.models import Server, Tenant
from tenancy.moves.options import MoveOptions
from tenancy.moves.roles import clone_request
from tenancy.provisioning import new_login


@dataclass
class Method:
    """A clone: the tenant keeps its database's name and its login."""

    tenant: Tenant
    server: Server
    source: Engine
    target: Engine
    options: MoveOptions

    def __post_init__(self) -> None:
        self.request = clone_request(self.tenant, self.server, self.options)
        self.database, self.login = self.request.database, self.request.login

    @property
    def changes_engine(self) -> bool:
        return self.server.engine != self.tenant.home.engine

    def check(self, findings: Findings) -> None:
        if self.changes_engine:
            findings.block(
                f'server "{self.server}" runs {self.server.get_engine_display()}, and a clone '
                "needs the source's engine. Choose another server or, to take the schema from "
                "the tenant's migrations, move with --rebuild."
            )
        else:
            self.source.preflight(self.target, self.request, findings)

    def copier(self, fence: Artifact, run: Run) -> Clone:
        return self.source.clone(self.target, fence, self.request, run)

    def arrival(self) -> dict[str, object]:
        """The tenant's fields after the switch."""
        return {"server": self.server}


class LiveMethod(Method):
    @property
    def limits(self) -> LiveLimits:
        return LiveLimits(self.options.max_pause_ms, self.options.max_wal_mb)

    def check(self, findings: Findings) -> None:
        super().check(findings)
        if not isinstance(self.source, LiveEngine):
            engine = self.tenant.home.get_engine_display()
            findings.block(f"{engine} has no replication for a live move. Move without --live.")
        elif not self.changes_engine:
            assert isinstance(self.target, LiveEngine)
            self.source.check_live(self.target, self.database, self.limits, findings)

    def live_copier(self, run: Run) -> LiveClone:
        assert isinstance(self.source, LiveEngine)
        assert isinstance(self.target, LiveEngine)
        return self.source.live_clone(self.target, self.request, self.limits, run)


class RebuildMethod(Method):
    def __post_init__(self) -> None:
        super().__post_init__()
        slug = self.tenant.slug
        # A file's name and a database's are not spelled alike.
        if self.source.has_accounts != self.target.has_accounts:
            self.database = self.target.database_name(slug)
        if self.changes_engine and not (self.target.has_accounts and self.login.password):
            self.login = new_login(slug, self.target)

    def check(self, findings: Findings) -> None:
        if not tenant_schema.has_migrations():
            findings.block(
                "a rebuild takes the schema from the tenant's migrations, and none are set. "
                "Set XOLO_TENANT_APPS or XOLO_TENANT_MIGRATE_COMMAND."
            )
        if objects := self.source.check_rebuild_from(self.tenant.database, findings):
            findings.notes.append(
                f"The move is rolled back unless the migrations create {some(objects, 20)}."
            )
        if self.target.has_accounts and self.login.password is None:
            findings.block(
                "the migrations run as the tenant's user, and Xolo holds no password for it. "
                "Store one with `tenants credentials`."
            )
        elif owner := self.login.user and self.request.foreign_users.get(self.login.user):
            findings.block(
                f'user "{self.login.user}" on server "{self.server}" belongs to tenant "{owner}", '
                "who would gain access to this database. Choose another server."
            )
        else:
            self.target.check_rebuild_to(self.login, findings)
        findings.notes.append("Indexes, constraints and grants will be those of the migrations.")
        if self.login.user != self.tenant.username and self.target.has_accounts:
            findings.notes.append("The tenant gets a new user and password.")

    def copier(self, fence: Artifact, run: Run) -> Clone:
        # Imported here, so that other commands start without it.
        from tenancy.engines.rebuild import Rebuild

        def migrate(database: str, tables: Collection[str]) -> None:
            tenant_schema.migrate(run, self.target, database, self.login, tables)

        engines, arrival = (self.source, self.target), (self.database, self.login)
        return Rebuild(engines, fence, arrival, migrate, self.options.batch_size, run)

    def arrival(self) -> dict[str, object]:
        return super().arrival() | {
            "database": self.database,
            "username": self.login.user,
            "owner": self.login.user,
            "encrypted_password": encrypt(self.login.password),
        }


def choose(
    tenant: Tenant, server: Server, source: Engine, target: Engine, options: MoveOptions
) -> Method:
    kind = {"clone": Method, "live": LiveMethod, "rebuild": RebuildMethod}[options.method]
    return kind(tenant, server, source, target, options)
