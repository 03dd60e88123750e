"""Each object's definition, in the server's own words, with the settings that it was made under."""

from dataclasses import dataclass, field
from typing import Any

from tenancy.engines.mysql import catalog, labels
from tenancy.engines.mysql.connection import Session, ident
from tenancy.errors import EngineError

INVALID_VIEW = 1356


@dataclass(frozen=True)
class Definition:
    # As it is written after CREATE: TABLE, SEQUENCE, VIEW, FUNCTION, TRIGGER, EVENT...
    kind: str
    name: str
    sql: str
    # As the catalog writes it: user@host.
    definer: str = ""
    # Session variables that the object remembers, or that decide how its text is read.
    settings: dict[str, str] = field(default_factory=dict, hash=False)
    database_collation: str = ""
    # For an event: when it was created, in seconds since 1970.
    created: int = 0
    # A view whose tables are gone. The server keeps it, but would not create it.
    broken: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind.lower()} {self.name}"


def show(session: Session, database: str, kind: str, name: str, **known: Any) -> Definition:
    doing = f"reading {kind.lower()} {name}"
    [row] = session.records(f"SHOW CREATE {kind} {ident(database, name)}", doing)
    fields = vars(row)
    sql = next(fields[key] for key in fields if key.startswith(("create_", "sql_original")))
    if not sql:
        raise EngineError(
            f'the admin of server "{session.server}" may not read the text of {kind.lower()} '
            f"{name}. Grant it {'SELECT ON mysql.*' if session.is_mariadb else 'SHOW_ROUTINE'}."
        )
    if kind == "TABLE":
        sql = labels.restore_emoji(session, database, name, sql)
    remembered = ("sql_mode", "time_zone", "character_set_client", "collation_connection")
    return Definition(
        kind,
        name,
        sql,
        settings={key: fields[key] for key in remembered if key in fields},
        database_collation=fields.get("database_collation", ""),
        broken=kind == "VIEW"
        and any(n == INVALID_VIEW for _, n, _ in session.rows("SHOW WARNINGS")),
        **known,
    )


def read_events(session: Session, database: str, condition: str = "") -> list[Definition]:
    columns = "event_name, definer, FLOOR(UNIX_TIMESTAMP(created)) AS made"
    events = catalog.listing(session, "events", database, columns, f"{condition} ORDER BY 1")
    return [
        show(session, database, "EVENT", e.event_name, definer=e.definer, created=int(e.made))
        for e in events
    ]


def read_code(session: Session, database: str) -> list[Definition]:
    """Routines, views, triggers and events. Triggers come in the order in which they fire."""
    found: list[Any] = []
    for view, columns, order in (
        ("routines", "routine_type AS kind, routine_name AS name", "1, 2"),
        ("views", "'VIEW' AS kind, table_name AS name", "2"),
        ("triggers", "'TRIGGER' AS kind, trigger_name AS name", "action_order, 2"),
    ):
        found += catalog.listing(
            session, view, database, f"{columns}, definer", f"ORDER BY {order}"
        )
    return [
        show(session, database, each.kind, each.name, definer=each.definer)
        for each in found
        if not catalog.is_reserved(each.name)
    ] + read_events(session, database)


def read_definitions(session: Session, database: str) -> list[Definition]:
    kinds = {"SEQUENCE": "SEQUENCE", "BASE TABLE": "TABLE", "SYSTEM VERSIONED": "TABLE"}
    stored = sorted(
        (kinds[kind], name)
        for name, kind in session.rows(f"SHOW FULL TABLES FROM {ident(database)}")
        if kind in kinds
    )
    return [show(session, database, *each) for each in stored] + read_code(session, database)
