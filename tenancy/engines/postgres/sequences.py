"""Sequences are copied exactly, not set from the largest key: a deleted row's number stays used."""

from tenancy.engines.postgres.connection import Session, literal

# Each sequence takes a lock until its statement ends, and the server has room for a few thousand.
BATCH = 200


def read_sequences(
    session: Session, names: list[str], often: bool = False
) -> dict[str, tuple[int, bool]]:
    values = {}
    for start in range(0, len(names), BATCH):
        query = " UNION ALL ".join(
            f"SELECT {literal(name)} AS name, last_value, is_called FROM {name}"
            for name in names[start : start + BATCH]
        )
        for row in session.rows(
            session.planned(query) if often else query, doing="reading sequences"
        ):
            values[row.name] = (row.last_value, row.is_called)
    return values


def write_sequences(session: Session, values: dict[str, tuple[int, bool]]) -> None:
    calls = [
        f"SELECT setval({literal(name)}, {value}, {called});"
        for name, (value, called) in values.items()
    ]
    for start in range(0, len(calls), BATCH):
        session.run("".join(calls[start : start + BATCH]), "setting sequences")
