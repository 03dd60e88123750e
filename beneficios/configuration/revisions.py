"""Turning a tenant's committed rows into its next revision."""

import hashlib
import logging
import threading
import zlib
from datetime import timedelta
from functools import partial

import msgspec
from django.db import OperationalError, connection, transaction
from django.db.models import F
from django.db.models.functions import Now

from beneficios.configuration import tables
from beneficios.configuration.fingerprints import fingerprints
from beneficios.errors import InvalidConfiguration, RecordNotFound
from beneficios.models import Program, Revision, Scan
from beneficios.rules.records import Configuration
from tenancy import bus
from tenancy.models import LogEntry, Tenant
from tenancy.tenants import note

BENEFITS_CHANGED = "benefits.changed"
SERIALIZATION_FAILURE = "40001"
TENANTS_PER_QUERY = 50

logger = logging.getLogger(__name__)
_decode = msgspec.json.Decoder(Configuration).decode


def unpack(document: bytes | memoryview) -> Configuration:
    return _decode(zlib.decompress(document))


def current(tenant: Tenant) -> tuple[int, Configuration]:
    """What the resolver serves, and its version."""
    program = Program.objects.select_related("revision").filter(tenant=tenant).first()
    if program and program.revision:
        return program.revision.version, unpack(program.revision.document)
    return 0, Configuration()


def get_revision(tenant: Tenant, version: int) -> Revision:
    if revision := Revision.objects.filter(tenant=tenant, version=version).first():
        return revision
    raise RecordNotFound(f'tenant "{tenant}" has no version {version}. Its history lists them.')


def lock_program(tenant_id: int) -> Program:
    """Call inside a transaction. An update, because SQLite has no SELECT FOR UPDATE."""
    program = Program.objects.filter(tenant_id=tenant_id)
    if not program.update(enabled=F("enabled")):
        Program.objects.bulk_create([Program(tenant_id=tenant_id)], ignore_conflicts=True)
        program.update(enabled=F("enabled"))
    return program.get()


class _Unpublished(threading.local):
    def __init__(self) -> None:
        self.tenant_ids: set[int] = set()


_unpublished = _Unpublished()


def publish_on_commit(tenant_id: int, actor: str = "", summary: str = "Changed by code.") -> None:
    """Once for each tenant and transaction, with the first caller's words."""
    _unpublished.tenant_ids.add(tenant_id)
    # Every call leaves a callback, because a savepoint's rollback discards those made inside it.
    transaction.on_commit(partial(_publish_once, tenant_id, actor, summary))


def _publish_once(tenant_id: int, actor: str, summary: str) -> None:
    if tenant_id in _unpublished.tenant_ids:
        _unpublished.tenant_ids.remove(tenant_id)
        publish(tenant_id, actor, summary)


def publish(tenant_id: int, actor: str, summary: str) -> None:
    while True:
        try:
            changed = _record(tenant_id, actor, summary)
            break
        except OperationalError as error:
            # Another process has just edited or published this tenant, so read it again.
            if getattr(error.__cause__, "sqlstate", None) != SERIALIZATION_FAILURE:
                raise
    if changed:
        bus.publish(BENEFITS_CHANGED, changed.tenant.slug, version=changed.version)


@transaction.atomic(durable=True)
def _record(tenant_id: int, actor: str, summary: str) -> Revision | None:
    if connection.vendor == "postgresql":
        # Six tables as of one instant, or half of somebody's edit could become a revision.
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    if not (tenant := Tenant.objects.filter(pk=tenant_id).first()):
        return None
    program = lock_program(tenant_id)
    program.fingerprint = fingerprints(tenant_id, tenant_id)[tenant_id]
    created = None
    try:
        document = msgspec.json.encode(tables.as_configuration(tables.read(tenant_id)))
    except InvalidConfiguration as error:
        if error.message != program.problem:
            message = f"The resolver keeps the last good version, because of:\n{error.message}"
            logger.error('Benefits of "%s": %s', tenant, message)
            note(tenant.slug, "benefits.publish", message, actor, LogEntry.Level.ERROR)
        program.problem = error.message
    else:
        program.problem, digest = "", hashlib.sha256(document).hexdigest()
        last = Revision.objects.filter(tenant=tenant).defer("document").order_by("version").last()
        if not last or last.digest != digest:
            created = program.revision = Revision.objects.create(
                tenant=tenant,
                version=last.version + 1 if last else 1,
                document=zlib.compress(document),
                digest=digest,
                summary=summary[:300],
                actor=actor,
            )
            note(tenant.slug, "benefits.change", f"Version {created.version}: {summary}", actor)
    program.save(update_fields=["fingerprint", "problem", "revision"])
    return created


def claim_scan(unless_within_seconds: float) -> bool:
    """One process scans for them all. Conditional, so that of two that try only one does."""
    since = Now() - timedelta(seconds=unless_within_seconds)
    if Scan.objects.filter(started_at__gt=since).exists():
        return False
    claimed = Scan.objects.filter(started_at__lte=since).update(started_at=Now())
    return bool(claimed) or Scan.objects.get_or_create(pk=1, defaults={"started_at": Now()})[1]


def publish_unsignalled() -> None:
    """For `update()`, raw SQL, and a process that died between its commit and its revision."""
    known = list(Tenant.objects.order_by("pk").values_list("pk", "benefit_program__fingerprint"))
    for start in range(0, len(known), TENANTS_PER_QUERY):
        some = known[start : start + TENANTS_PER_QUERY]
        found = fingerprints(some[0][0], some[-1][0])
        for tenant_id, fingerprint in some:
            if found[tenant_id] == (fingerprint or ""):
                continue
            try:
                publish(tenant_id, "", "Changed directly in the database.")
            except Exception:
                # One tenant's trouble must not hide the others' changes.
                logger.exception("Cannot publish the benefits of tenant %s", tenant_id)
