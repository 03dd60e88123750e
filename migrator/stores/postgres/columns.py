"""What a column loses with its type: its default, sequence, storage and checks of its sign."""

from migrator.stores.catalog import Column, Form, Table, literal
from migrator.stores.postgres.catalog import TREE, Session, names, search_path
from migrator.stores.postgres.dependents import trimmings
from migrator.stores.shapes import Former

# Version 4 with the clock over its first 48 bits. `uuidv7()` came only with PostgreSQL 18.
VERSION_7 = """encode(set_bit(set_bit(overlay(uuid_send(gen_random_uuid()) PLACING
    substr(int8send(floor(date_part('epoch', clock_timestamp()) * 1000)::bigint), 3) FROM 1),
    52, 1), 53, 1), 'hex')::uuid"""
COLUMN = f"""{TREE}, col AS (
    SELECT depth, attrelid, attnum, attname, attidentity, atttypid, atttypmod, attcollation,
           attstorage, to_jsonb(a) ->> 'attcompression' AS compression,
           d.oid AS default_id, pg_get_expr(adbin, adrelid) AS value
    FROM tree JOIN pg_attribute a ON attrelid = tree.oid AND attname = $2
    LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum))"""
TYPE = f"""{COLUMN}
    SELECT format_type(atttypid, atttypmod) || CASE WHEN attcollation = typcollation THEN ''
           ELSE ' COLLATE ' || attcollation::regcollation END
    FROM col JOIN pg_type t ON t.oid = atttypid WHERE depth = 0"""
# The table's own spreads to its partitions, and then come those that differ from it.
DEFAULTS = f"""{COLUMN}
    SELECT format('ALTER TABLE IF EXISTS %s%s ALTER %I %s', CASE WHEN depth > 0 THEN 'ONLY ' END,
                  attrelid::regclass, attname, coalesce('SET DEFAULT ' || value, 'DROP DEFAULT'))
    FROM col WHERE depth = 0 AND value IS NOT NULL
                OR value IS DISTINCT FROM (SELECT value FROM col WHERE depth = 0)
    ORDER BY depth"""
STORAGE = f"""{COLUMN}
    SELECT format('ALTER TABLE IF EXISTS ONLY %s ALTER %I SET %s', attrelid::regclass, attname, how)
    FROM col JOIN pg_type t ON t.oid = atttypid, unnest(ARRAY[
        'STORAGE ' || CASE nullif(attstorage, typstorage) WHEN 'p' THEN 'PLAIN' WHEN 'm' THEN 'MAIN'
                           WHEN 'e' THEN 'EXTERNAL' WHEN 'x' THEN 'EXTENDED' END,
        'COMPRESSION ' || CASE compression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END]) AS how
    WHERE how IS NOT NULL"""
SEQUENCE = f"""{COLUMN}
    SELECT 'pg_class'::regclass::oid, seqrelid, seqrelid::regclass::text, attidentity::text,
           objid = seqrelid,
           format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %s', seqincrement, seqmin,
                  seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END)
    FROM col, pg_depend, pg_sequence
    WHERE depth = 0 AND refclassid = 'pg_class'::regclass AND (
        classid = 'pg_attrdef'::regclass AND objid = default_id AND refobjid = seqrelid
        OR classid = 'pg_class'::regclass AND objid = seqrelid
           AND (refobjid, refobjsubid) = (attrelid, attnum))
    ORDER BY 5 DESC LIMIT 1"""
SIGN_CHECKS = rf"""{COLUMN}
    SELECT conname, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; '
                  'COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L', conrelid::regclass, conname,
                  pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
    FROM col JOIN pg_constraint ON conrelid = attrelid AND conkey = ARRAY[attnum]
    WHERE contype = 'c' AND coninhcount = 0
      AND replace(pg_get_expr(conbin, conrelid), quote_ident(attname), '') ~ '^\( >=? 0\)$'"""


def uuid_default(form: Form, version: int) -> str:
    value = VERSION_7 if version == 7 else "gen_random_uuid()"
    return {"uuid": value, "text": f"{value}::text", "hex": f"replace({value}::text, '-', '')"}[
        form
    ]


def sign_checks(session: Session, table: Table, column: Column) -> list[tuple[str, str, str]]:
    """Each one's name, and the statements that drop it and add it."""
    return session.execute(SIGN_CHECKS, [*names([table]), column.name]).fetchall()


def full_type(session: Session, table: Table, column: Column) -> str:
    with search_path(session, ""):
        [(declared,)] = session.execute(TYPE, [*names([table]), column.name])
    return str(declared)


def storage(session: Session, table: Table, column: Column) -> list[str]:
    """The statements that set what even a change to the same type resets."""
    with search_path(session, ""):
        return [each for (each,) in session.execute(STORAGE, [*names([table]), column.name])]


def strip(session: Session, table: Table, column: Column) -> Former:
    """The former's `definition` is the statements that give it all back."""
    arguments, alter = [*names([table]), column.name], f"ALTER TABLE {table.sql} ALTER {column.sql}"
    restore, counter = storage(session, table, column), 0
    with search_path(session, ""):
        defaults = [statement for (statement,) in session.execute(DEFAULTS, arguments)]
        for catalogue, oid, name, identity, owned, options in session.execute(
            SEQUENCE, arguments
        ).fetchall():
            [(last, called)] = session.execute(f"SELECT last_value, is_called FROM {name}")
            counter = last if called else last - 1
            if identity:
                when = "ALWAYS" if identity == "a" else "BY DEFAULT"
                restore += [
                    f"{alter} ADD GENERATED {when} AS IDENTITY (SEQUENCE NAME {name} {options})",
                    f"SELECT setval({literal(name)}, {last}, {called})",
                    *trimmings(session, (catalogue, oid)),
                ]
                session.execute(f"{alter} DROP IDENTITY")
                continue
            # It stays, because others may use it. Someone may still drop it as a leftover.
            restore.append(f"CREATE SEQUENCE IF NOT EXISTS {name} {options}")
            if owned:
                restore.append(f"ALTER SEQUENCE {name} OWNED BY {table.sql}.{column.sql}")
                session.execute(f"ALTER SEQUENCE {name} OWNED BY NONE")
        session.execute(f"{alter} DROP DEFAULT")
        for _, drop, add in sign_checks(session, table, column):
            session.execute(drop)
            restore.append(add)
    declared = full_type(session, table, column)
    return Former(declared, column.kind, column.max_length, (*restore, *defaults), counter)


def catch_up(session: Session, table: Table, column: Column, highest: int) -> None:
    """Moves the column's sequence past the integers that a revert has handed out."""
    for _, _, name, *_ in session.execute(SEQUENCE, [*names([table]), column.name]).fetchall():
        query = f"SELECT FROM {name} WHERE last_value - (NOT is_called)::int < {highest}"
        if session.execute(query).rowcount:
            # Unlike `setval`, this is rolled back with the transaction.
            session.execute(f"ALTER SEQUENCE {name} RESTART WITH {highest + 1}")
