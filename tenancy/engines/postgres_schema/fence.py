"""The fence: a trigger on every table, which stops superusers too.

Renaming the schema or revoking its use would not do: a client's next INSERT would go to a table of
that name in `public`. Triggers cannot stop DDL or `nextval`, so `Guard` looks for those.
"""

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.postgres import catalog, sequences
from tenancy.engines.postgres.connection import Server, Session, ident
from tenancy.engines.postgres.inventory import read_inventory
from tenancy.engines.postgres_schema import connection, provision
from tenancy.engines.postgres_schema.catalog import version
from tenancy.errors import EngineError, VerificationFailed

REFUSAL = """BEGIN RAISE read_only_sql_transaction
             USING MESSAGE = 'this schema is fenced: its tenant is moving or has moved'; END"""
UNFENCED = """
    SELECT oid::regclass::text FROM pg_class c WHERE relnamespace = %s AND relkind IN ('r', 'p')
      AND NOT EXISTS (SELECT FROM pg_trigger
                      WHERE tgrelid = c.oid AND tgname = %s AND tgenabled = 'A')
"""
FENCED = """
    SELECT tgrelid::regclass::text FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    WHERE relnamespace = %s AND starts_with(tgname, %s)
"""
FENCED_SCHEMAS = """
    SELECT DISTINCT nspname FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    JOIN pg_namespace n ON n.oid = relnamespace WHERE starts_with(tgname, %s)
"""


def fence_name(fence: Artifact) -> str:
    """Of the triggers, and of the schema that keeps their function out of the tenant's."""
    return f"{RESERVED_PREFIX}{fence.token}-fence"


def is_fenced(server: Server, oid: int) -> bool:
    return bool(server.admin.column(FENCED, [oid, RESERVED_PREFIX]))


def unfenced(server: Server, fence: Artifact) -> list[str]:
    return server.admin.column(UNFENCED, [fence.identity, fence_name(fence)])


def raise_fence(server: Server, fence: Artifact) -> None:
    assert fence.identity
    name = ident(fence_name(fence))
    server.admin.run(
        f"CREATE SCHEMA {name};"
        f"CREATE FUNCTION {name}.refuse() RETURNS trigger LANGUAGE plpgsql AS $${REFUSAL}$$"
    )
    # A table at a time, so that no deadlock is possible. Each waits for that table's writers, and
    # one that goes on to a fenced table fails whole.
    for table in unfenced(server, fence):
        connection.insist(
            server,
            fence.identity,
            f"""SET LOCAL synchronous_commit = off;
                CREATE TRIGGER {name} BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}
                EXECUTE FUNCTION {name}.refuse();
                ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}""",
        )
    # This commit waits for the disk, and so do all the asynchronous ones before it.
    server.admin.run(f"COMMENT ON SCHEMA {name} IS 'Fences the copy that a move left.'")


def remove_function(server: Server, fence: Artifact) -> None:
    server.admin.run(f"DROP SCHEMA IF EXISTS {ident(fence_name(fence))} CASCADE")


def lift(server: Server, fence: Artifact) -> None:
    assert fence.identity
    name = fence_name(fence)
    for table in server.admin.column(FENCED, [fence.identity, name]):
        statement = f"DROP TRIGGER IF EXISTS {ident(name)} ON {table}"
        connection.insist(server, fence.identity, statement, readers_too=True)
    remove_function(server, fence)


def drop(server: Server, fence: Artifact) -> None:
    if unfenced(server, fence):
        raise EngineError(
            f'schema "{fence.name}" on server "{server.name}" has changed since it was fenced and '
            "may be in use, so it was not dropped. Drop it by hand if you are sure."
        )
    provision.drop(server, fence)
    remove_function(server, fence)


class Guard:
    """Notices what the triggers let through. Make it before reading anything else."""

    def __init__(self, server: Server, fence: Artifact, reader: Session) -> None:
        assert fence.identity
        self.server, self.fence, self.reader, self.oid = server, fence, reader, fence.identity
        self.sequences = catalog.read_contents(reader, with_sizes=False).sequences
        self.before = self._state()

    def _state(self) -> object:
        counters = sequences.read_sequences(self.reader, self.sequences)
        return version(self.reader, self.oid), read_inventory(self.reader), counters

    def confirm(self) -> None:
        # DDL that has begun would otherwise commit to the old copy.
        connection.end_holders(self.server, self.oid, readers_too=False)
        if unfenced(self.server, self.fence) or self._state() != self.before:
            raise VerificationFailed(
                f'another program changed schema "{self.fence.name}" or used one of its sequences '
                "during the move. Move it again once that has finished."
            )
