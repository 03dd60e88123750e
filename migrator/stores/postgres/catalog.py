"""Reading a PostgreSQL database's tables, foreign keys and clients."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import Connection

from migrator.stores.catalog import Catalog, Column, ForeignKey, Table, ident

APPLICATION = "xolo-migrate"
LOCK_KEY = 867530902
USER_RELATIONS = """
    pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    AND n.nspname <> 'information_schema' AND NOT starts_with(n.nspname, 'pg_')"""
# Of those, the ones that are not a neighbour's, where the tenant is one schema among many.
OURS = "coalesce(current_setting('xolo.schema', true), '') IN ('', n.nspname)"
# A neighbour's table matters only if a foreign key ties it to one of ours.
RELEVANT = f"""({OURS} OR c.oid IN (
    SELECT unnest(ARRAY[conrelid, confrelid]) FROM {USER_RELATIONS}
    JOIN pg_constraint ON c.oid IN (conrelid, confrelid) WHERE contype = 'f' AND {OURS}))"""
# The tables named in $1, with their partitions and heirs.
TREE = """
    WITH RECURSIVE tree (oid, depth) AS (
        SELECT unnest($1::text[])::regclass::oid, 0
        UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN tree ON inhparent = tree.oid)"""
# Of the type `t` or its elements. A domain has the output function of its base type.
KIND = """
    SELECT CASE WHEN e.typcategory = 'S' THEN 'text'
                WHEN e.typoutput::text IN ('int2out', 'int4out', 'int8out') THEN 'integer'
                WHEN e.typoutput::text = 'uuid_out' THEN 'uuid'
                WHEN e.typoutput::text IN ('json_out', 'jsonb_out') THEN 'json'
                ELSE 'other' END AS kind
    FROM pg_type e WHERE e.oid = CASE WHEN t.typelem <> 0 THEN t.typelem ELSE t.oid END"""

Session = Connection[Any]


def names(tables: Collection[Table]) -> list[list[str]]:
    return [sorted({table.sql for table in tables})]


def read_columns(session: Session) -> dict[int, dict[int, Column]]:
    columns: dict[int, dict[int, Column]] = defaultdict(dict)
    for table, number, *fields in session.execute(
        f"""SELECT c.oid, attnum, attname, format_type(atttypid, -1),
                typcategory = 'S',
                CASE WHEN kind = 'text' THEN nullif(greatest(atttypmod, typtypmod), -1) - 4 END,
                attgenerated <> '', kind, t.typcategory = 'A',
                coalesce((SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                          WHERE (adrelid, adnum) = (attrelid, attnum)), '')
            FROM {USER_RELATIONS} JOIN pg_attribute ON attrelid = c.oid
            JOIN pg_type t ON t.oid = atttypid, LATERAL ({KIND}) AS kinds
            WHERE relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped AND {RELEVANT}
            ORDER BY attnum"""
    ):
        columns[table][number] = Column(*fields)
    return columns


def read_catalog(session: Session) -> Catalog:
    columns, tables = read_columns(session), {}
    for oid, schema, name, is_current, has_heirs, readable, key in session.execute(
        f"""SELECT c.oid, nspname, relname, nspname = current_schema(),
                relkind = 'p' OR relhassubclass,
                has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
                    AND NOT row_security_active(c.oid) AND {OURS},
                (SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')
            FROM {USER_RELATIONS} WHERE relkind IN ('r', 'p') AND {RELEVANT}
            ORDER BY nspname, relname"""
    ):
        sql = f"{ident(schema)}.{ident(name)}"
        tables[oid] = Table(
            name if is_current else f"{schema}.{name}",
            sql,
            {column.name: column for column in columns[oid].values()},
            f"{sql}.tableoid::text || {sql}.ctid::text" if has_heirs else f"{sql}.ctid",
            readable,
            tuple(columns[oid][number].name for number in key or ()),
        )
    keys = [
        ForeignKey(
            name,
            tables[child],
            tables[parent],
            tuple(
                (columns[child][source], columns[parent][target])
                for source, target in zip(sources, targets, strict=True)
            ),
            validated,
        )
        for name, child, parent, sources, targets, validated in session.execute(
            """SELECT conname, conrelid, confrelid, conkey, confkey, convalidated FROM pg_constraint
               WHERE contype = 'f' AND conparentid = 0 ORDER BY oid"""
        )
        if child in tables and parent in tables
    ]
    parents = {
        tables[heir]: tables[parent]
        for heir, parent in session.execute("SELECT inhrelid, inhparent FROM pg_inherits")
        if heir in tables and parent in tables
    }
    named = {table.name: table for table in tables.values()}
    return Catalog(named, keys, has_uuid_type=True, parents=parents)


def problem_with(session: Session, query: str) -> psycopg.Error | None:
    try:
        with session.transaction():
            # With a binary result it goes as one prepared statement, which cannot hide a second.
            session.execute(f"EXPLAIN {query}", binary=True)
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError) as error:
        return error
    return None


@contextmanager
def search_path(session: Session, path: str) -> Iterator[None]:
    """After a failure it is the rollback that restores the earlier one."""
    [(earlier,)] = session.execute("SHOW search_path")
    session.execute("SELECT set_config('search_path', $1, true)", [path])
    yield
    session.execute("SELECT set_config('search_path', $1, true)", [earlier])


def is_empty(session: Session) -> bool:
    """What an extension brought does not count: a host may install some in every database."""
    return not session.execute(
        f"""SELECT FROM {USER_RELATIONS} WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
            AND {OURS} AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass
                                       AND objid = c.oid AND deptype = 'e') LIMIT 1"""
    ).rowcount


def other_clients(session: Session) -> list[str]:
    """Other migrations are left out: they wait for the lock, and then find nothing to do."""
    session.execute("SELECT pg_stat_clear_snapshot()")
    # An ordinary role sees neither the type nor the address of another role's session.
    clients = session.execute(
        """SELECT format('pid %s (user "%s", application "%s"%s)', pid, usename, application_name,
                         ', from ' || host(client_addr))
           FROM pg_stat_activity
           WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL
             AND application_name <> $1 AND coalesce(backend_type, '')
                 NOT IN ('autovacuum worker', 'parallel worker', 'walsender')
             AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'
                             AND classid = 0 AND objid = $2::bigint::oid AND NOT granted)
           UNION ALL SELECT format('prepared transaction %L', gid) FROM pg_prepared_xacts
           WHERE database = current_database()""",
        [APPLICATION, LOCK_KEY],
    )
    return [client for (client,) in clients]


def obstacles(session: Session, tables: Collection[Table]) -> list[str]:
    found = session.execute(
        f"""{TREE}
            SELECT format('permission: %s: role %s does not own it; connect as %s',
                          oid::regclass, current_user, relowner::regrole)
            FROM tree JOIN pg_class USING (oid) WHERE NOT pg_has_role(relowner, 'USAGE')
            UNION SELECT format('permission: %s: row-level security hides rows from role %s; '
                                'connect as one with BYPASSRLS', oid::regclass, current_user)
            FROM tree WHERE row_security_active(oid)
            UNION SELECT format('neighbour: %s: it is outside the tenant''s schema, and would have '
                                'to change too; untie it from the tenant', c.oid::regclass)
            FROM {USER_RELATIONS} JOIN tree ON tree.oid = c.oid WHERE NOT {OURS}
            UNION SELECT format('permission: schema %s: role %s cannot create in it; grant CREATE',
                                current_schema(), current_user)
            WHERE NOT has_schema_privilege(current_schema(), 'CREATE')
            UNION SELECT format('permission: database %s: role %s cannot create temporary '
                                'tables; grant TEMPORARY', current_database(), current_user)
            WHERE NOT has_database_privilege(current_database(), 'TEMPORARY')
            UNION SELECT format('replica identity: %s: it is published and has none, so it cannot '
                                'be updated; set one', c.oid::regclass)
            FROM {USER_RELATIONS} JOIN tree ON tree.oid = c.oid
            JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, relname)
            JOIN pg_publication USING (pubname)
            WHERE relkind = 'r' AND pubupdate AND relreplident <> 'f'
               AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid
                   AND (indisreplident OR (indisprimary AND relreplident = 'd')))""",
        names(tables),
    )
    return [line for (line,) in found]


def stale_copies(session: Session, tables: Collection[Table], remade: list[int]) -> list[str]:
    found = session.execute(
        """WITH RECURSIVE reader (oid) AS (
               SELECT unnest($1::text[])::regclass::oid
               UNION SELECT ev_class FROM reader
               JOIN pg_depend ON refobjid = reader.oid AND classid = 'pg_rewrite'::regclass
               JOIN pg_rewrite rule ON rule.oid = objid)
           SELECT oid::regclass::text FROM reader JOIN pg_class USING (oid)
           WHERE relkind = 'm' AND oid <> ALL($2::oid[])""",
        [*names(tables), remade],
    )
    return [f"materialized view: {name}: it keeps the old IDs until refreshed" for (name,) in found]
