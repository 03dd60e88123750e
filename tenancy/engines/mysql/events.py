"""Scheduled events stop on the source at the fence, and start on the target after the switch."""

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import dump, ledger, restore
from tenancy.engines.mysql.connection import Server

ENABLED = "AND status = 'ENABLED'"


def pause(server: Server, database: str) -> None:
    running = dump.read_events(server.admin, database, ENABLED)
    ledger.remember(server, "event", [event.name for event in running])
    for event in running:
        restore.switch_event(server.admin, database, event, "DISABLE")


def resume(server: Server, database: Artifact) -> None:
    """Enable the events that this job paused here, or brought here paused."""
    if paused := ledger.recall(server, database.token, "event"):
        for event in dump.read_events(server.admin, database.name, "AND status = 'DISABLED'"):
            if event.name in paused:
                restore.switch_event(server.admin, database.name, event, "ENABLE")
        ledger.forget(server, database.token, "event")
