"""Looking into many tenants' databases. Nearly all of the time goes on logging in to each."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from tenancy.models import Tenant

# As many connections as a move takes by default, so every server has room for them.
AT_ONCE = 4

Seen = TypeVar("Seen")


def visit(tenants: Iterable[Tenant], look: Callable[[Tenant], Seen]) -> Iterator[Seen]:
    """In their order. `look` runs on other threads, and must not use the control database."""
    with ThreadPoolExecutor(AT_ONCE, thread_name_prefix="xolo-visit") as threads:
        yield from threads.map(look, tenants)
