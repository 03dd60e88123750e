"""A database's tables and columns. Whatever a job put there is left out."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from tenancy.engines.base import RESERVED_PREFIX
from tenancy.engines.mysql.connection import Session, ident, literal, named

STORING_ENGINES = {"InnoDB", "MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE", "ROCKSDB"}
# Their tables only point at rows that are stored elsewhere. An engine in neither set blocks a move.
POINTING_ENGINES = {"FEDERATED", "MRG_MyISAM", "MRG_MYISAM", "BLACKHOLE", "SPIDER", "SPHINX"}
TABLES = ("BASE TABLE", "SYSTEM VERSIONED")
PERIOD = ("ROW START", "ROW END")


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    nullable: bool = False
    # The most bytes that a string column can hold.
    width: int = 0
    # The server computes a generated column. Only a stored one has a value of its own.
    generated: bool = False
    stored: bool = True
    counts: bool = False
    # The type in full, as in "decimal(8,2) unsigned".
    declared: str = ""
    charset: str = ""

    @property
    def sql(self) -> str:
        return ident(self.name)


@dataclass(frozen=True)
class Table:
    name: str
    engine: str
    estimate: int
    size: int
    columns: tuple[Column, ...]
    key: tuple[Column, ...]
    partitioned: bool
    # The two columns that date each version of a row, in a system-versioned table.
    period: tuple[Column, ...]

    @property
    def sql(self) -> str:
        return ident(self.name)

    @property
    def all_rows(self) -> str:
        """For a FROM clause."""
        return f"{self.sql} FOR SYSTEM_TIME ALL" if self.period else self.sql

    @property
    def holds_rows(self) -> bool:
        return self.engine in STORING_ENGINES

    @property
    def written(self) -> list[Column]:
        return [column for column in self.columns if not column.generated]

    def columns_named(self, names: Iterable[str]) -> list[Column]:
        by_name = {column.name: column for column in self.columns}
        return [by_name[name] for name in names]


def is_reserved(name: str) -> bool:
    return name.startswith(RESERVED_PREFIX)


def listing(
    session: Session, view: str, database: str, columns: str = "*", rest: str = ""
) -> list[Any]:
    """The rows of a view of information_schema that are about one database."""
    owner = {
        "triggers": "event_object_schema",
        "routines": "routine_schema",
        "events": "event_schema",
        "referential_constraints": "constraint_schema",
        "check_constraints": "constraint_schema",
    }.get(view, "table_schema")
    return session.records(
        f"SELECT {columns} FROM information_schema.{view} WHERE {named(owner, database)} {rest}"
    )


def table_names(session: Session, database: str, kinds: Collection[str] = TABLES) -> list[str]:
    rows = session.rows(f"SHOW FULL TABLES FROM {ident(database)}")
    return [name for name, kind in rows if kind in kinds]


def read_tables(session: Session, database: str) -> list[Table]:
    """The largest first."""
    described = defaultdict(list)
    for row in listing(session, "columns", database, rest="ORDER BY ordinal_position"):
        described[row.table_name].append(row)
    keys = defaultdict(list)
    primary = "AND index_name = 'PRIMARY' ORDER BY seq_in_index"
    for row in listing(session, "statistics", database, "table_name, column_name", primary):
        keys[row.table_name].append(row.column_name)

    tables = []
    real = "AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
    for row in listing(session, "tables", database, rest=real):
        columns = {each.column_name: column_of(each) for each in described[row.table_name]}
        period = [
            columns[each.column_name]
            for each in described[row.table_name]
            if each.generation_expression in PERIOD
        ]
        if row.table_type == "SYSTEM VERSIONED" and not period:
            # Unless they were declared, the catalog does not list them.
            period = [Column("row_start", "timestamp"), Column("row_end", "timestamp")]
            columns |= {column.name: column for column in period}
        tables.append(
            Table(
                name=row.table_name,
                engine=row.engine or "",
                estimate=row.table_rows or 0,
                size=(row.data_length or 0) + (row.index_length or 0),
                columns=tuple(columns.values()),
                key=tuple(columns[name] for name in keys[row.table_name] if name in columns),
                partitioned="partitioned" in (row.create_options or ""),
                period=tuple(period),
            )
        )
    return sorted(tables, key=lambda table: (-table.size, table.name))


def column_of(row: Any) -> Column:
    generated = bool(row.generation_expression) and row.generation_expression not in PERIOD
    return Column(
        name=row.column_name,
        type=row.data_type,
        nullable=row.is_nullable == "YES",
        width=row.character_octet_length or 0,
        generated=generated,
        stored=not generated or "STORED" in row.extra,
        counts="auto_increment" in row.extra,
        declared=row.column_type,
        charset=row.character_set_name or "",
    )


def outside_children(session: Session, database: str) -> list[str]:
    """Other databases' tables with a foreign key into this one. On MariaDB it takes PROCESS."""
    if not session.is_mariadb:
        return session.column(
            "SELECT CONCAT(constraint_schema, '.', table_name) "
            "FROM information_schema.referential_constraints "
            f"WHERE {named('unique_constraint_schema', database)} "
            "AND constraint_schema <> unique_constraint_schema"
        )
    # The standard view would open every table on the server. InnoDB's names are those of files.
    folder = f"CONVERT(CONVERT({literal(database)} USING filename) USING binary)"
    return session.column(
        "SELECT REPLACE(for_name, '/', '.') FROM information_schema.innodb_sys_foreign "
        f"WHERE SUBSTRING_INDEX(ref_name, '/', 1) = {folder} "
        f"AND SUBSTRING_INDEX(for_name, '/', 1) <> {folder}"
    )


def read_references(session: Session, database: str) -> list[Any]:
    """One row for each column of each foreign key."""
    return listing(
        session, "key_column_usage", database, rest="AND referenced_table_name IS NOT NULL"
    )
