"""Adopting every database whose name matches a pattern."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from tenancy import tenants
from tenancy.engines.base import RESERVED_PREFIX, Engine, Login
from tenancy.errors import InvalidInput, XoloError
from tenancy.models import Server, Tenant
from tenancy.servers import no_room, require_not_draining
from tenancy.validation import validate

FILE_SUFFIX = re.compile(r"\.(sqlite3?|db3?)\Z")


class Adoption(NamedTuple):
    database: str
    slug: str
    # "adopted" or, in a preview, "ready"; "skipped" where there is nothing to do; or "refused".
    outcome: str
    note: str = ""

    def as_dict(self) -> dict[str, object]:
        return self._asdict()


def slug_for(database: str) -> str:
    return re.sub(r"[^a-z0-9_-]+", "-", FILE_SUFFIX.sub("", database.lower())).strip("-_")


def adopt_matching(
    server: Server, pattern: str, login: Login, dry_run: bool, actor: str = ""
) -> list[Adoption]:
    """One refusal does not stop the rest, and repeating it is safe."""
    require_not_draining(server)
    tenants.check_login(login)
    with server.open() as engine:
        matching = [
            name
            for name in sorted(engine.databases())
            if fnmatchcase(name, pattern) and not name.startswith(RESERVED_PREFIX)
        ]
        if not matching:
            raise InvalidInput(
                f'no database on server "{server}" matches "{pattern}". In a pattern, * stands for '
                "any text and ? for one character, and letter case matters."
            )
        looked_at = list(look_at(server, engine, matching, login if dry_run else None))
        return [
            adopt(server, engine, each, login, actor)
            if each.outcome == "ready" and not dry_run
            else each
            for each in looked_at
        ]


def look_at(
    server: Server, engine: Engine, databases: list[str], login: Login | None
) -> Iterator[Adoption]:
    """Without a login, what adopting checks by itself is left to it."""
    registered = list(
        Tenant.objects.exclude(status=Tenant.Status.FAILED).values_list(
            "slug", "server", "database"
        )
    )
    slugs = {slug for slug, _, _ in registered}
    owners = {database: slug for slug, home, database in registered if home == server.pk}
    copies = server.journal.filter(kind="fence", state="kept").values_list("name", flat=True)
    kept = set(copies) & engine.fenced_databases() if copies else set()
    # Only these names could be spoken for in some other way.
    known = {database for *_, database in registered} | tenants.control_database_names()
    known |= set(Server.objects.values_list("path", flat=True))
    load = Server.objects.with_load().get(pk=server.pk).load
    for database in databases:
        slug = slug_for(database)
        if database in owners:
            yield Adoption(database, owners[database], "skipped", "It is already a tenant.")
            continue
        if database in kept:
            yield Adoption(database, "", "skipped", "It is a copy that a move kept.")
            continue
        try:
            validate(Tenant(slug=slug, status=Tenant.Status.ACTIVE))
            if slug in slugs:
                raise tenants.slug_taken(slug)
            if server.max_tenants is not None and load >= server.max_tenants:
                raise no_room(server)
            if database in known:
                tenants.require_unclaimed(engine, server, database)
                tenants.require_not_control_database(engine, database)
            if login:
                engine.inspect(database, login)
        except XoloError as error:
            yield Adoption(database, slug, "refused", str(error))
        else:
            slugs.add(slug)
            load += 1
            yield Adoption(database, slug, "ready")


def adopt(server: Server, engine: Engine, ready: Adoption, login: Login, actor: str) -> Adoption:
    try:
        tenants.adopt_through(engine, ready.slug, server, ready.database, login, actor)
    except XoloError as error:
        return ready._replace(outcome="refused", note=str(error))
    return ready._replace(outcome="adopted")
