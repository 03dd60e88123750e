"""Creating a file so that a crash at any moment leaves proof of who made it.

It is born under a name that holds the job's token, and takes its real name as a second hard link,
which fails if that name is taken. The first link is the proof, and goes when the job has ended.
"""

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.sqlite.connection import Server, remove


def staging_name(token: str) -> str:
    return f"{RESERVED_PREFIX}{token}-target"


def stage(server: Server, database: str) -> str:
    staging = staging_name(server.supervisor.token)
    server.supervisor.record(server.name, "database", database)
    with server.translated(database):
        server.path(staging).touch(mode=0o600, exist_ok=False)
    try:
        server.supervisor.check()
    except BaseException:
        # Recovery may have come and gone while this process was stalled.
        remove(server.path(staging))
        raise
    return staging


def stage_empty(server: Server, database: str) -> str:
    staging = stage(server, database)
    with server.open(staging) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    return staging


def publish(server: Server, database: str) -> None:
    staged = server.path(staging_name(server.supervisor.token))
    with server.translated(database):
        server.sync(staged)
        server.path(database).hardlink_to(staged)
        server.sync(server.folder)


def keep(server: Server, created: Artifact) -> None:
    with server.translated(created.name):
        remove(server.path(staging_name(created.token)))


def discard(server: Server, created: Artifact) -> None:
    staged, published = server.path(staging_name(created.token)), server.path(created.name)
    doomed = staged.with_name(f"{staged.name}-discarded")
    with server.translated(created.name):
        # Renamed first, so that a stalled mover can no longer link to it.
        if staged.exists():
            staged.rename(doomed)
        if doomed.exists() and published.exists() and published.samefile(doomed):
            remove(published)
        remove(staged)
        remove(doomed)
