"""Whose each account is, on the two servers of a move."""

from django.db.models import Q

from tenancy.engines.base import CloneRequest
from tenancy.models import JournalEntry, Server, Tenant
from tenancy.models.tenants import arriving_at
from tenancy.moves.options import MoveOptions


def clone_request(tenant: Tenant, target: Server, options: MoveOptions) -> CloneRequest:
    others = Tenant.objects.exclude(pk=tenant.pk)
    arriving = arriving_at(target) & ~Q(server=tenant.server)
    # Shared databases of one PostgreSQL instance are servers of their own, with the same roles.
    alongside = Q(server__fingerprint__startswith=target.instance) & ~Q(server=tenant.server)
    on_target = Q(server=target) | alongside if target.instance else Q(server=target)
    foreign = {
        role: slug
        for slug, *roles in others.filter(on_target | arriving).values_list(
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
