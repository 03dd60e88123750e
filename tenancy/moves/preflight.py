"""What a move would do and what would stop it. A dry run and a real move share this."""

from contextlib import ExitStack
from dataclasses import dataclass

from django.db.models import Q
from django.template.defaultfilters import filesizeformat

from tenancy.engines.base import CloneRequest, Engine, Findings
from tenancy.errors import (
    AlreadyRegistered,
    EngineError,
    MoveFailed,
    NoServerAvailable,
    PreflightFailed,
    TenantLocked,
    XoloError,
)
from tenancy.models import JournalEntry, KeptCopy, Server, Tenant
from tenancy.moves.options import MoveOptions
from tenancy.servers import no_room
from tenancy.tenants import locked, require_unclaimed


@dataclass
class Report:
    tenant: Tenant
    target: Server
    findings: Findings
    method = "clone"

    @property
    def headline(self) -> str:
        size, tables = self.findings.size, self.findings.tables
        measured = "" if size is None else f" {filesizeformat(size)} in {tables} tables."
        route = f'from "{self.tenant.server}" to "{self.target}"'
        return f'Move "{self.tenant}" {route} by {self.method}.{measured}'.replace("\xa0", " ")

    def as_dict(self) -> dict[str, object]:
        return {
            "tenant": self.tenant.slug,
            "from": self.tenant.home.name,
            "to": self.target.name,
            "method": self.method,
            "size_bytes": self.findings.size,
            "tables": self.findings.tables,
            "blockers": [
                {"code": blocker.error.code, "message": blocker.message}
                for blocker in self.findings.blockers
            ],
            "notes": self.findings.notes,
        }

    def refusal(self) -> XoloError | None:
        """One error that names every blocker, under their own code if they all have the same."""
        if not (blockers := self.findings.blockers):
            return None
        kinds = {blocker.error for blocker in blockers}
        error = kinds.pop() if len(kinds) == 1 else PreflightFailed
        return error("\n".join(blocker.message for blocker in blockers))


def preview(tenant: Tenant, target: Server, options: MoveOptions | None = None) -> Report:
    """The dry run. It also reports the lock and the slot, which a real move simply takes."""
    with ExitStack() as stack:
        source, destination = (stack.enter_context(each.open()) for each in (tenant.home, target))
        request = clone_request(tenant, target, options or MoveOptions())
        report = examine(tenant, target, source, destination, request)
    if tenant.held_by:
        report.findings.block(locked(tenant).message, TenantLocked)
    elif target != tenant.server and not Server.objects.with_load().get(pk=target.pk).has_room:
        report.findings.block(no_room(target).message, NoServerAvailable)
    return report


def examine(
    tenant: Tenant, target: Server, source: Engine, destination: Engine, request: CloneRequest
) -> Report:
    report = Report(tenant, target, Findings())
    findings = report.findings
    if target == tenant.server:
        findings.block(f'tenant "{tenant}" is already on server "{target}".')
    elif target.engine != tenant.home.engine:
        findings.block(
            f'server "{target}" runs {target.get_engine_display()}, and a clone needs the same '
            f"engine as the source. Choose a {tenant.home.get_engine_display()} server."
        )
    else:
        try:
            destination.describe()
            require_unclaimed(source, tenant.home, tenant.database, by=tenant.pk)
            if source.is_same_server(destination):
                findings.block(
                    f'"{tenant.server}" and "{target}" are one server under two addresses. '
                    "Correct the address of one of them."
                )
            else:
                check_name_is_free(tenant.database, target, destination, findings)
                source.preflight(destination, request, findings)
        except (EngineError, AlreadyRegistered) as error:
            findings.block(error.message)
    return report


def check_name_is_free(database: str, target: Server, engine: Engine, findings: Findings) -> None:
    unfinished = target.journal.filter(name=database, state=JournalEntry.State.OPEN)
    if entry := unfinished.exclude(kind="role").first():
        findings.block(
            f'{entry.job} has unfinished work on database "{database}" on server "{target}". '
            "Wait for it, or run `recover`."
        )
    elif engine.exists(database):
        kept = KeptCopy.objects.filter(server=target, name=database).last()
        findings.block(
            f'database "{database}" already exists on server "{target}", so nothing was created. '
            + (
                f"It is the copy left by {kept.job}. Drop it from the tenant's page or with "
                f"`copies drop {kept.pk}`, or choose another server."
                if kept
                else "Xolo never touches an existing database. Choose another server."
            ),
            MoveFailed,
        )
    elif other := Tenant.objects.filter(server=target, database=database).first():
        findings.block(
            f'tenant "{other}" is registered with database "{database}" on server "{target}", '
            "although it is missing there. Restore or remove that tenant first."
        )


def clone_request(tenant: Tenant, target: Server, options: MoveOptions) -> CloneRequest:
    others = Tenant.objects.exclude(pk=tenant.pk)
    arriving = Q(held_by__slot=target, held_by__committed=False) & ~Q(server=tenant.server)
    foreign = {
        role: slug
        for slug, *roles in others.filter(Q(server=target) | arriving).values_list(
            "slug", "username", "owner"
        )
        for role in roles
    }
    for role in shared_roles(tenant.home, target) & foreign.keys():
        del foreign[role]
    neighbours = set(others.filter(server=tenant.server).values_list("username", flat=True))
    return CloneRequest(tenant.database, tenant.login, options.jobs, neighbours, foreign)


def shared_roles(source: Server, target: Server) -> set[str]:
    """Roles that are one account on both servers, because moves carried them there."""
    links: dict[str, list[set[int]]] = {}
    carried = JournalEntry.objects.filter(kind="role", job__source__isnull=False)
    for name, *ends in carried.exclude(state=JournalEntry.State.GONE).values_list(
        "name", "job__source", "server"
    ):
        links.setdefault(name, []).append(set(ends))

    def reaches_target(pairs: list[set[int]]) -> bool:
        reached = {source.pk}
        while further := {server for pair in pairs if pair & reached for server in pair} - reached:
            reached |= further
        return target.pk in reached

    return {name for name, pairs in links.items() if reaches_target(pairs)}
