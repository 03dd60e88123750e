"""This process's snapshot, and what keeps it current."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from django.db import connection
from msgspec.structs import replace

from beneficios.conf import conf
from beneficios.configuration import revisions
from beneficios.rules.catalog import Catalog
from beneficios.snapshot import loading
from beneficios.snapshot.copy import DiskCopy
from beneficios.snapshot.state import Expiries, Facts, Served, Snapshot
from tenancy import bus
from tenancy.credentials import CREDENTIALS_CHANGED
from tenancy.models import Event

EVENTS = (revisions.BENEFITS_CHANGED, bus.TENANT_CHANGED, CREDENTIALS_CHANGED)
RETRY_SECONDS = 1
# How long a starting process waits for the database, with a copy from disk and without one.
WAIT_WITH_COPY, WAIT_WITHOUT = 2, 20

logger = logging.getLogger(__name__)


def compile_each(documents: Iterable[tuple[str, bytes]]) -> dict[str, Catalog]:
    catalogs = {}
    for digest, document in documents:
        try:
            catalogs[digest] = Catalog(revisions.unpack(document))
        except Exception:
            # Such as a time zone that this host lacks. The other tenants must still load.
            logger.exception("Cannot load configuration %s; its last good one stays", digest[:12])
    return catalogs


class Holder:
    def __init__(self, copy: DiskCopy, on_swap: Callable[[Snapshot], None]) -> None:
        self.snapshot: Snapshot | None = None
        self._copy, self._on_swap = copy, on_swap
        # No lock is held while reading, which may hang. A reader takes a ticket first instead,
        # and what it read never replaces what was read under a later one.
        self._tickets = itertools.count(1)
        self._read_under: dict[str, int] = {}
        self._all_read_under = 0
        self._swapping = threading.Lock()
        self._behind = True
        self._tried, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(
            target=self._keep_current, name="xolo-snapshot", daemon=True
        )

    def start(self) -> None:
        if index := self._copy.read_index():
            catalogs = compile_each(self._copy.read_documents({t.digest for t in index.tenants}))
            tenants = {t.slug: Served(t, catalogs.get(t.digest)) for t in index.tenants}
            self.snapshot = Snapshot(tenants, index.metrics_tokens)
            self._on_swap(self.snapshot)
        self._thread.start()
        self._tried.wait(WAIT_WITH_COPY if self.snapshot else WAIT_WITHOUT)

    def stop(self, seconds: float) -> None:
        self._stopping.set()
        self._thread.join(seconds)

    def notice(self, event: Event) -> None:
        """In the thread that committed the change, or in the one that follows the bus."""
        if event.name not in EVENTS:
            return
        try:
            self.reload(event.tenant_slug or None)
        except Exception:
            logger.exception("Cannot reload after %s; the last good snapshot stays", event)
            self._behind = True

    def reload(self, slug: str | None = None) -> None:
        """One tenant, or everything. Only configurations that have changed are built again."""
        ticket, before = next(self._tickets), self.snapshot
        if before is None:
            # A snapshot of one tenant would refuse the others' keys.
            slug = None
        known = before.tenants.values() if before else ()
        catalogs = {served.facts.digest: served.catalog for served in known if served.catalog}
        tenants = loading.read_tenants(slug)
        tokens = loading.read_metrics_tokens() if slug is None else None
        unknown = {facts.digest: pk for facts, pk in tenants if pk and facts.digest not in catalogs}
        catalogs |= compile_each(self._saving(loading.read_documents([*unknown.values()])))
        read = {facts.slug: Served(facts, catalogs.get(facts.digest)) for facts, _ in tenants}
        with self._swapping:
            if ticket > self._all_read_under:
                self._swap(ticket, slug, read, tokens)

    def _saving(self, documents: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        for digest, document in documents:
            self._copy.save_document(digest, document)
            yield digest, document

    def _swap(
        self, ticket: int, slug: str | None, read: dict[str, Served], tokens: Expiries | None
    ) -> None:
        before = self.snapshot or Snapshot({}, {})
        tenants = dict(before.tenants)
        for name in tenants.keys() | read.keys() if slug is None else [slug]:
            if self._read_under.get(name, 0) > ticket:
                continue
            self._read_under[name] = ticket
            if name in read:
                tenants[name] = last_good(read[name], tenants.get(name))
            else:
                tenants.pop(name, None)
        if slug is None:
            self._all_read_under = ticket
        tokens = before.metrics_tokens if tokens is None else tokens
        if self.snapshot and (tenants, tokens) == (before.tenants, before.metrics_tokens):
            return
        self.snapshot = Snapshot(tenants, tokens)
        self._copy.save(self.snapshot)
        self._on_swap(self.snapshot)

    def _keep_current(self) -> None:
        refreshed, failing = time.monotonic(), False
        while not self._stopping.is_set():
            # Twice in each period: whichever process scans, no change waits longer than one.
            half = conf.SNAPSHOT_REFRESH_SECONDS / 2
            try:
                if self._behind:
                    self._behind = False
                    bus.follower.start()
                    self.reload()
                elif time.monotonic() - refreshed >= half:
                    refreshed = time.monotonic()
                    self._refresh(half)
                failing = False
            except Exception:
                if not failing:
                    logger.exception("Cannot refresh the snapshot; the last good one stays")
                self._behind = failing = True
                connection.close()
            self._tried.set()
            self._stopping.wait(min(RETRY_SECONDS, half / 2))
        connection.close()

    def _refresh(self, seconds: float) -> None:
        self.reload()
        if revisions.claim_scan(seconds):
            revisions.publish_unsignalled()
            if self.snapshot:
                self._copy.tidy(self.snapshot)


def last_good(new: Served, old: Served | None) -> Served:
    """Keys and status always follow the database, even if the configuration could not."""
    if new.catalog or not old or old.facts.id != new.facts.id:
        return new
    facts: Facts = replace(new.facts, version=old.facts.version, digest=old.facts.digest)
    return Served(facts, old.catalog)
