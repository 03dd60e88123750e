"""What a move would do and what would stop it. A dry run and a real move share this."""

from contextlib import ExitStack
from dataclasses import dataclass

from django.template.defaultfilters import filesizeformat

from tenancy.engines.base import Engine, Findings
from tenancy.errors import (
    AlreadyRegistered,
    EngineError,
    MoveFailed,
    NoServerAvailable,
    PreflightFailed,
    TenantLocked,
    XoloError,
)
from tenancy.models import KeptCopy, Server, Tenant
from tenancy.moves import methods
from tenancy.moves.options import MoveOptions
from tenancy.servers import no_room, require_not_draining
from tenancy.tenants import locked, require_unclaimed


@dataclass
class Report:
    tenant: Tenant
    target: Server
    findings: Findings
    method: str

    @property
    def headline(self) -> str:
        size, tables = self.findings.size, self.findings.tables
        measured = "" if size is None else f" {filesizeformat(size)} in {tables} tables."
        route = f'from "{self.tenant.server}" to "{self.target}"'
        how = "live" if self.method == "live" else f"by {self.method}"
        return f'Move "{self.tenant}" {route} {how}.{measured}'.replace("\xa0", " ")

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
        report = examine(
            methods.choose(tenant, target, source, destination, options or MoveOptions())
        )
    if tenant.held_by:
        report.findings.block(locked(tenant).message, TenantLocked)
    elif target != tenant.server and not Server.objects.with_load().get(pk=target.pk).has_room:
        report.findings.block(no_room(target).message, NoServerAvailable)
    try:
        require_not_draining(target)
    except NoServerAvailable as error:
        report.findings.block(error.message, NoServerAvailable)
    return report


def examine(method: methods.Method) -> Report:
    tenant, target, source, destination = method.tenant, method.server, method.source, method.target
    report = Report(tenant, target, Findings(), method.options.method)
    findings = report.findings
    if target == tenant.server:
        findings.block(f'tenant "{tenant}" is already on server "{target}".')
    else:
        try:
            destination.describe()
            require_unclaimed(source, tenant.home, tenant.database, by=tenant.pk)
            if not method.changes_engine and source.is_same_server(destination):
                findings.block(
                    f'"{tenant.server}" and "{target}" are one server under two addresses. '
                    "Correct the address of one of them."
                )
            else:
                check_name_is_free(method.database, target, destination, findings)
                method.check(findings)
        except (EngineError, AlreadyRegistered) as error:
            findings.block(error.message)
    return report


def check_name_is_free(database: str, target: Server, engine: Engine, findings: Findings) -> None:
    if entry := target.unfinished_work_on(database):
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
