"""The way out when a server is gone for good. It changes only the control database."""

from django.db import transaction
from django.db.models import Q

from tenancy.errors import EngineError, InvalidInput, WrongState
from tenancy.models import Job, LogEntry, Server, Tenant
from tenancy.servers import lock_servers
from tenancy.tenants import note, write_status


def forget_server(server: Server, typed: str, actor: str = "") -> list[str]:
    """Returns the slugs of the tenants that are left without a database."""
    if typed != server.name:
        raise InvalidInput(f'nothing was changed. To forget it, type its name: "{server}".')
    require_unreachable(server)
    with transaction.atomic():
        lock_servers(server)
        jobs = Job.objects.filter(Q(source=server) | Q(target=server), settled=False)
        for job in jobs.select_for_update():
            if not job.ended:
                raise WrongState(f"{job} is using that server. Cancel it, or run `recover`.")
            # Recovery starts these steps again, with what is left of the journal.
            job.settling = {step: cause for step, cause in job.settling.items() if not cause}
            job.lease_holder = ""
            job.save(update_fields=["settling", "lease_holder"])
        Job.objects.filter(slot=server).update(slot=None)
        orphans = list(server.tenants.all())
        server.tenants.update(server=None, held_by=None)
        for tenant in orphans:
            write_status(tenant, Tenant.Status.FAILED)
            message = f'Server "{server}" was forgotten. Adopt a restored database under this slug.'
            note(tenant.slug, "server.forget", message, actor, LogEntry.Level.WARNING)
        note("", "server.forget", f'Forgot server "{server}".', actor, LogEntry.Level.WARNING)
        server.delete()
    return [tenant.slug for tenant in orphans]


def require_unreachable(server: Server) -> None:
    try:
        with server.open() as engine:
            same = engine.describe().fingerprint == server.fingerprint
    except EngineError:
        return
    if same:
        raise WrongState(f'server "{server}" answers, so it is not lost. Empty it and remove it.')
