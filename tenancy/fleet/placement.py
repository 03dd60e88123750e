"""Where each tenant of a server would go. Planning changes nothing."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Q, Sum

from tenancy.engines.verification import some
from tenancy.errors import InvalidInput, NoServerAvailable
from tenancy.models import KeptCopy, Server, Tenant
from tenancy.models.tenants import arriving_at
from tenancy.servers import closed_servers, require_not_draining

# For the sizes that no health check has recorded yet.
MEASURING_SECONDS = 2


class Placement(NamedTuple):
    tenant_id: int
    slug: str
    size: int | None
    target: Server | None
    # Why it has no target.
    problem: str = ""

    def as_dict(self) -> dict[str, object]:
        return {
            "tenant": self.slug,
            "to": self.target and self.target.name,
            "size_bytes": self.size,
            "problem": self.problem,
        }


@dataclass
class Destination:
    server: Server
    # Both grow as tenants are placed.
    load: int
    size: int
    taken_names: set[str] = field(default_factory=set)

    @property
    def has_room(self) -> bool:
        return self.server.max_tenants is None or self.load < self.server.max_tenants


class Share(NamedTuple):
    server: Server
    tenants: int
    size: int


@dataclass
class Plan:
    server: Server
    # Largest first, which balances best and leaves no long move for the end.
    placements: list[Placement]

    @property
    def unplaced(self) -> list[Placement]:
        return [each for each in self.placements if not each.target]

    @property
    def shortfall(self) -> str:
        if not (unplaced := self.unplaced):
            return ""
        return f"No place for {some([each.slug for each in unplaced])}: {unplaced[0].problem}"

    @property
    def shares(self) -> list[Share]:
        counts: Counter[Server] = Counter()
        sizes: Counter[Server] = Counter()
        for each in self.placements:
            if each.target:
                counts[each.target] += 1
                sizes[each.target] += each.size or 0
        return [Share(server, count, sizes[server]) for server, count in counts.most_common()]

    def as_dict(self) -> dict[str, object]:
        return {"server": self.server.name, "plan": [each.as_dict() for each in self.placements]}


def mismatch(source: Server, target: Server) -> str:
    """From what each said when it was last reached. Each move's preflight asks again."""
    ours, theirs = (re.match(r"(\w+) (\d+)", each.version) for each in (source, target))
    if source.engine != target.engine or (ours and theirs and ours[1] != theirs[1]):
        return "runs another engine, and a drain never changes a tenant's engine"
    if ours and theirs and ours[1] == "PostgreSQL" and int(theirs[2]) < int(ours[2]):
        return f"runs {target.version}, which is older than {source.version}"
    return ""


def destinations(source: Server, wanted: Server | None) -> list[Destination]:
    others = Server.objects.with_load().exclude(pk=source.pk)
    if wanted == source:
        raise InvalidInput(f'server "{source}" cannot be drained into itself.')
    if wanted and (reason := mismatch(source, wanted)):
        raise NoServerAvailable(f'server "{wanted}" {reason}. Choose another server.')
    if wanted:
        require_not_draining(wanted)
        servers = list(others.filter(pk=wanted.pk))
    else:
        usable = others.exclude(pk__in=closed_servers()).exclude(health__reachable=False)
        servers = [server for server in usable if not mismatch(source, server)]
    housed = Tenant.objects.filter(server__in=servers).order_by()
    sizes = dict(housed.values_list("server").annotate(Sum("size__bytes")))
    names = defaultdict(set)
    for server_id, name in [
        *housed.filter(database__in=source.tenants.values("database")).values_list(
            "server", "database"
        ),
        *KeptCopy.objects.filter(server__in=servers).values_list("server", "name"),
    ]:
        names[server_id].add(name)
    return [
        Destination(server, server.load, sizes.get(server.pk) or 0, names[server.pk])
        for server in servers
    ]


def measure_unknown(server: Server) -> dict[str, int]:
    """By database. It also shows that the server answers."""
    sizes, deadline = {}, time.monotonic() + MEASURING_SECONDS
    with server.open() as engine:
        engine.describe()
        for database in server.tenants.filter(size=None).values_list("database", flat=True):
            if time.monotonic() > deadline:
                break
            if (size := engine.size(database)) is not None:
                sizes[database] = size
    return sizes


def make_plan(
    server: Server,
    wanted: Server | None,
    measured: Mapping[str, int],
    leaving: Collection[int] = (),
) -> Plan:
    """Each tenant goes where there are the fewest bytes. `leaving` are already on their way."""
    options = destinations(server, wanted)
    staying = Tenant.objects.filter(Q(server=server) | arriving_at(server)).exclude(pk__in=leaving)
    tenants = [
        (pk, slug, database, measured.get(database, size))
        for pk, slug, database, size in staying.values_list("pk", "slug", "database", "size__bytes")
    ]
    known = [size for *_, size in tenants if size]
    typical = sum(known) // len(known) if known else 1
    for option in options:
        option.size = option.size or option.load * typical
    placements = []
    for pk, slug, database, size in sorted(tenants, key=lambda each: -(each[3] or typical)):
        roomy = [option for option in options if option.has_room]
        if fitting := [option for option in roomy if database not in option.taken_names]:
            chosen = min(fitting, key=lambda option: (option.size, option.load))
            chosen.load += 1
            chosen.size += size or typical
            placements.append(Placement(pk, slug, size, chosen.server))
        else:
            problem = why_unplaced(database, bool(options), bool(roomy))
            placements.append(Placement(pk, slug, size, None, problem))
    return Plan(server, placements)


def why_unplaced(database: str, any_suitable: bool, any_with_room: bool) -> str:
    if any_with_room:
        return (
            f'every server with room already has a database or a kept copy named "{database}". '
            "Drop that copy, or add a server."
        )
    if any_suitable:
        return "no suitable server has a free slot. Add a server, or raise a server's limit."
    return "no other server of the same engine is open and reachable. Add one."
