"""The bus's events, for a reader outside Xolo who keeps a cursor."""

from typing import NamedTuple

from tenancy import bus
from tenancy.errors import CursorExpired
from tenancy.models import Event, Tenant

PUBLIC = (bus.TENANT_CHANGED, bus.DATABASE_MOVED, bus.SERVER_CHANGED)


class Stretch(NamedTuple):
    events: list[Event]
    cursor: int
    more: bool


def concerns(event: Event, tenant: Tenant) -> bool:
    if event.name == bus.SERVER_CHANGED:
        return bool(event.data["server"] == str(tenant.server))
    # An earlier one is about another tenant, which had the same slug.
    return event.tenant_slug == tenant.slug and event.at >= tenant.created_at


def read(after: int | None, limit: int, tenant: Tenant | None = None) -> Stretch:
    last = bus.last_number()
    if after is None:
        return Stretch([], last, False)
    cursor = min(last, after + limit)
    events = list(Event.objects.filter(number__gt=after, number__lte=cursor))
    # Numbers commit in order, so one that is missing has been deleted, or lost with a restored
    # control database. A cursor from the future makes this negative.
    if len(events) != cursor - after:
        raise CursorExpired(
            f"the events after {after} are no longer all kept. Ask without `after` for a new "
            "cursor, then look your tenants up again."
        )
    public = [e for e in events if e.name in PUBLIC and (not tenant or concerns(e, tenant))]
    return Stretch(public, cursor, cursor < last)
