"""The resolver's state in one web process."""

import atexit
import os
import threading

from beneficios.audit.outbox import Outbox
from beneficios.errors import NotReady
from beneficios.files import state_folder
from beneficios.snapshot.copy import DiskCopy
from beneficios.snapshot.holder import Holder
from beneficios.snapshot.state import Snapshot
from tenancy import bus
from tenancy.models import Event

FLUSH_SECONDS = 12


class Service:
    def __init__(self) -> None:
        self.outbox = Outbox(state_folder("counters"))
        self.holder = Holder(DiskCopy(state_folder("snapshot")), self._publish_versions)

    def _publish_versions(self, snapshot: Snapshot) -> None:
        served = snapshot.tenants.items()
        self.outbox.tally.serves({slug: each.facts.version for slug, each in served})

    def snapshot(self) -> Snapshot:
        if snapshot := self.holder.snapshot:
            return snapshot
        raise NotReady("the configuration has not loaded: the control database is out of reach.")


_service: Service | None = None
_ready: Service | None = None
_starting = threading.Lock()


def running() -> Service:
    """Started on first use, and so after any fork. A web server calls it before it accepts."""
    global _service, _ready
    if _ready:
        return _ready
    with _starting:
        if not _ready:
            _service = Service()
            _service.outbox.start()
            _service.holder.start()
            _ready = _service
        return _ready


@atexit.register
def stop() -> Service | None:
    """Flush the audit. Call once no more requests will be answered."""
    global _service, _ready
    stopped, _service, _ready = _service, None, None
    if stopped:
        stopped.holder.stop(0.5)
        stopped.outbox.stop(FLUSH_SECONDS)
    return stopped


def _forget() -> None:
    global _service, _ready
    _service = _ready = None


def _notice(event: Event) -> None:
    if service := _service:
        service.holder.notice(event)


os.register_at_fork(after_in_child=_forget)
bus.follower.subscribe(_notice)
