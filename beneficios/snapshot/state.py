import math
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from beneficios.rules.catalog import Catalog

# When each credential expires, as a Unix time, by its digest.
Expiries = dict[str, float]
NEVER = math.inf


class Facts(Struct, frozen=True, gc=False):
    """A tenant, without its configuration, which `digest` names."""

    id: int
    slug: str
    suspended: bool
    keys: Expiries
    version: int
    digest: str


class Served(NamedTuple):
    facts: Facts
    # None for a tenant that has never had a sound configuration.
    catalog: Catalog | None


class Snapshot:
    """Never changed once built. A request takes one as it enters, and sees no other."""

    def __init__(self, tenants: Mapping[str, Served], metrics_tokens: Expiries) -> None:
        self.tenants = tenants
        self.metrics_tokens = metrics_tokens
        self.by_key = {
            digest: served for served in tenants.values() for digest in served.facts.keys
        }
