"""MariaDB's sequences. A table's AUTO_INCREMENT is part of its definition."""

from collections.abc import Collection, Iterable, Mapping

from tenancy.engines.mysql.connection import Session, ident
from tenancy.engines.verification import some
from tenancy.errors import VerificationFailed

ATTEMPTS = 3

# The first value that the server has not yet cached, and how many times it has cycled.
Position = tuple[int, int]


def read_sequences(session: Session, names: Iterable[str]) -> dict[str, Position]:
    return {
        name: session.rows(f"SELECT next_not_cached_value, cycle_count FROM {ident(name)}")[0]
        for name in names
    }


def copy_sequences(reader: Session, writer: Session, names: Iterable[str]) -> dict[str, Position]:
    """A sequence is a table of one row, which an INSERT replaces: exact, even when exhausted."""
    positions = {}
    for name in names:
        [row] = reader.rows(f"SELECT * FROM {ident(name)}")
        writer.run(f"INSERT INTO {ident(name)} VALUES ({', '.join(map(str, row))})")
        positions[name] = (row[0], row[-1])
    return positions


def last_value(session: Session, name: str) -> int:
    """The furthest value that the server may have given out."""
    [(following, step)] = session.rows(
        f"SELECT next_not_cached_value, increment FROM {ident(name)}"
    )
    return int(following - (step or 1))


def used_since(session: Session, positions: Mapping[str, Position]) -> list[str]:
    """NEXTVAL passes the fence, even in a refused INSERT."""
    now = read_sequences(session, positions)
    return [name for name, position in positions.items() if now[name] != position]


def catch_up(reader: Session, writer: Session, positions: dict[str, Position]) -> None:
    """No value may be given out twice."""
    for _ in range(ATTEMPTS):
        if not (used := used_since(reader, positions)):
            return
        positions |= copy_sequences(reader, writer, used)
    raise in_use(used)


def in_use(names: Collection[str]) -> VerificationFailed:
    return VerificationFailed(
        f"something keeps drawing values from sequence {some(names)} on the source, which the "
        "fence cannot stop. Stop it, and move the tenant again."
    )


def as_inventory(positions: Mapping[str, Position]) -> dict[str, object]:
    return {f"the value of sequence {name}": value for name, value in positions.items()}
