"""The one search box: tenants, servers and jobs, as far as the user may see them."""

from typing import Any

from django.db.models import Case, Q, When
from django.http import HttpRequest

from tenancy.jobs.kinds import KINDS
from tenancy.models import Job, Server, Tenant
from tenancy.wording import word

SHOWN = 20
# A host name, the longest of what is searched.
LONGEST = 255


def containing(text: str, *fields: str) -> Q:
    return Q(*((f"{field}__icontains", text) for field in fields), _connector=Q.OR)


def exact_first(field: str, value: object) -> Case:
    return Case(When(Q((field, value)), then=0), default=1)


def job_number(text: str) -> int:
    """Of "14", "#14" or "move 14", in either language. 0 for any other text."""
    kind, _, number = text.lower().rpartition(" ")
    number = number.removeprefix("#")
    names = {"", "job", word("job"), *map(word, KINDS), *(name.replace("_", " ") for name in KINDS)}
    is_number = number.isdecimal() and len(number) < 10
    return int(number) if is_number and kind in map(str.lower, names) else 0


def find(request: HttpRequest, text: str) -> dict[str, Any]:
    if not text or len(text) > LONGEST or not text.isprintable():
        return {}
    number = job_number(text)
    tenants = Tenant.objects.filter(containing(text, "slug", "database", "hostname"))
    servers = Server.objects.with_load().filter(containing(text, "name", "host"))
    jobs = Job.objects.filter(Q(pk=number) | containing(text, "tenant_slug"))
    everything = {
        "tenant": tenants.select_related("server").order_by(exact_first("slug", text), "slug"),
        "server": servers.order_by(exact_first("name", text), "name"),
        "job": jobs.brief().order_by(exact_first("pk", number), "-pk"),
    }
    found: dict[str, Any] = {}
    for name, rows in everything.items():
        if request.user.has_perm(f"tenancy.view_{name}"):
            first = list(rows[: SHOWN + 1])
            found |= {f"{name}s": first[:SHOWN], f"more_{name}s": len(first) > SHOWN}
    return found
