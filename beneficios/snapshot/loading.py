"""Reading what a snapshot holds from the control database."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from beneficios.models import Program, ResolverKey, Revision
from beneficios.snapshot.state import NEVER, Expiries, Facts
from tenancy.models import Tenant
from tenancy.models.tokens import ApiToken

DOCUMENTS_PER_QUERY = 50


def expiry(moment: datetime | None) -> float:
    return moment.timestamp() if moment else NEVER


def read_tenants(slug: str | None) -> list[tuple[Facts, int | None]]:
    """One tenant or all, each with the id of its revision."""
    chosen = {} if slug is None else {"tenant__slug": slug}
    keys: defaultdict[int, Expiries] = defaultdict(dict)
    unrevoked = ResolverKey.objects.filter(revoked_at=None, **chosen)
    for tenant_id, digest, expires_at in unrevoked.values_list("tenant_id", "digest", "expires_at"):
        keys[tenant_id][digest] = expiry(expires_at)
    programs = Program.objects.filter(enabled=True, **chosen).values_list(
        "pk", "tenant__slug", "tenant__status", "revision", "revision__version", "revision__digest"
    )
    suspended = Tenant.Status.SUSPENDED.value
    return [
        (Facts(pk, name, status == suspended, keys[pk], version or 0, digest or ""), revision_id)
        for pk, name, status, revision_id, version, digest in programs
    ]


def read_documents(revision_ids: Sequence[int]) -> Iterator[tuple[str, bytes]]:
    """Each with its digest."""
    for start in range(0, len(revision_ids), DOCUMENTS_PER_QUERY):
        some = Revision.objects.filter(pk__in=revision_ids[start : start + DOCUMENTS_PER_QUERY])
        for digest, document in some.values_list("digest", "document"):
            yield digest, bytes(document)


def read_metrics_tokens() -> Expiries:
    tokens = ApiToken.objects.filter(revoked_at=None, tenant=None)
    return {
        digest: expiry(expires_at)
        for digest, expires_at, scopes in tokens.values_list("digest", "expires_at", "scopes")
        if "metrics:read" in scopes
    }
