"""Reading a SQLite file's tables and foreign keys."""

from collections.abc import Iterator
from itertools import groupby
from sqlite3 import Connection

from migrator.stores.catalog import Catalog, Column, ForeignKey, Kind, Table, ident
from tenancy.engines.sqlite.catalog import user_tables

ROWID_NAMES = ("rowid", "_rowid_", "oid")


def primary_key(connection: Connection, table: str) -> list[str]:
    query = "SELECT name FROM pragma_table_info(?, 'main') WHERE pk ORDER BY pk"
    return [name for (name,) in connection.execute(query, [table])]


def kind_of(declared: str) -> Kind:
    """By SQLite's rules of affinity."""
    declared = declared.upper()
    if "INT" in declared:
        return "integer"
    if any(word in declared for word in ("CHAR", "CLOB", "TEXT")):
        return "text"
    return "json" if "JSON" in declared else "other"


def read_table(connection: Connection, name: str) -> Table:
    sql = f"main.{ident(name)}"
    columns = {
        # Any column takes text, except the one that stands for the rowid.
        column: Column(
            column, declared, not is_rowid, None, bool(hidden), kind_of(declared), default=default
        )
        for column, declared, hidden, default, is_rowid in connection.execute(
            """SELECT name, type, hidden, coalesce(dflt_value, ''), pk AND NOT EXISTS (
                   SELECT 1 FROM pragma_index_list(:table, 'main') WHERE origin = 'pk')
               FROM pragma_table_xinfo(:table, 'main')""",
            {"table": name},
        )
    }
    key = tuple(primary_key(connection, name))
    # Only a table WITHOUT ROWID is itself an index.
    if connection.execute("SELECT 1 FROM pragma_index_info(?, 'main')", [name]).fetchall():
        parts = (f"quote({sql}.{ident(part)})" for part in key)
        return Table(name, sql, columns, " || ',' || ".join(parts), primary_key=key)
    free = [alias for alias in ROWID_NAMES if alias not in map(str.lower, columns)]
    return Table(name, sql, columns, f"{sql}.{free[0]}", primary_key=key)


def read_foreign_keys(
    connection: Connection, catalog: Catalog, child: Table
) -> Iterator[ForeignKey]:
    rows = connection.execute(
        """SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?, 'main')
           ORDER BY id, seq""",
        [child.name],
    ).fetchall()
    for (number, name), group in groupby(rows, lambda row: row[:2]):
        _, _, sources, targets = zip(*group, strict=True)
        # SQLite accepts a key to a table or a column that does not exist.
        parent = catalog.table(name) or Table(name, ident(name), {}, "")
        implied = primary_key(connection, name) or sources
        pairs = tuple(
            (
                catalog.column(child, source) or Column(source),
                catalog.column(parent, target) or Column(target),
            )
            for source, target in zip(sources, targets if targets[0] else implied, strict=False)
        )
        yield ForeignKey(str(number), child, parent, pairs)


def read_catalog(connection: Connection) -> Catalog:
    tables = {name: read_table(connection, name) for name in user_tables(connection)}
    catalog = Catalog(tables, ignores_case=True)
    for table in tables.values():
        catalog.foreign_keys += read_foreign_keys(connection, catalog, table)
    return catalog


def dangling(connection: Connection, catalog: Catalog) -> Iterator[tuple[ForeignKey, str]]:
    broken = connection.execute(
        """SELECT DISTINCT "table", CAST(fkid AS text) FROM pragma_foreign_key_check"""
    ).fetchall()
    for key in catalog.foreign_keys:
        if (key.child.name, key.name) not in broken:
            continue
        values = " || ', ' || ".join(source.text for source, _ in key.pairs)
        matches = " AND ".join(f"p.{target.sql} = c.{source.sql}" for source, target in key.pairs)
        query = f"SELECT DISTINCT {values} FROM {key.child.sql} AS c WHERE {values} IS NOT NULL"
        if key.parent.columns:
            query += f" AND NOT EXISTS (SELECT 1 FROM {key.parent.sql} AS p WHERE {matches})"
        for (value,) in connection.execute(query):
            yield key, value
