"""Comparing the two snapshots that the cutover took."""

from collections.abc import Mapping, Sequence

from tenancy.engines.live import Verdict, judge
from tenancy.engines.mysql import dump
from tenancy.engines.mysql.checksum import by_table, checksum
from tenancy.engines.mysql.connection import INTERRUPTED, Session, code_of
from tenancy.engines.mysql.live import drift
from tenancy.engines.mysql.live.gate import release_tables
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.verification import Checksum
from tenancy.errors import EngineError


class Side:
    def __init__(self) -> None:
        self.sums: dict[Piece, Checksum] = {}
        self.unreadable: set[str] = set()
        self.busy: set[Session] = set()

    def measure(self, session: Session, piece: Piece) -> None:
        self.busy.add(session)
        try:
            self.sums[piece] = checksum(session, piece)
        except EngineError as error:
            if not (drift.was_altered(error) or code_of(error) == INTERRUPTED):
                raise
            self.unreadable.add(piece.table.name)
        self.busy.remove(session)
        release_tables(session)


def traded_rows(here: Mapping[str, Checksum], there: Mapping[str, Checksum]) -> set[str]:
    """Tables that differ one by one but not together. They swapped names or a partition, which
    leaves every definition as it was."""
    differing = {table for table in here.keys() & there.keys() if here[table] != there[table]}

    def together(sums: Mapping[str, Checksum]) -> tuple[int, int]:
        parts = [sums[table] for table in differing]
        return sum(each.rows for each in parts), sum(each.digest for each in parts)

    return differing if together(here) == together(there) else set()


def verdicts(
    tables: Sequence[str],
    source: Side,
    target: Side,
    shapes: dict[str, str],
    now: Session,
    name: str,
) -> dict[str, Verdict]:
    """`shapes` are the target's definitions before the switch."""
    here, there = by_table(source.sums), by_table(target.sums)

    swapped = traded_rows(here, there)

    def verdict(table: str) -> Verdict:
        label, lost = f"table {table}", table in source.unreadable | target.unreadable
        return judge(
            here.get(table, Checksum(0, 0)),
            None if lost or table in swapped else there[table],
            lambda: drift.shapes(dump.read_definitions(now, name)).get(label) != shapes[label],
        )

    return {table: verdict(table) for table in tables}
