"""Cutting a large table into ranges of its key, so that several sessions can work on it."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.connection import Session
from tenancy.engines.mysql.values import INTEGERS

# From here on a table is worth cutting up, and indexing after its rows have arrived.
LARGE_ROWS = 20_000
PIECE_ROWS = 150_000
# With its two checksums, a table is about this much more work than its copy and its indexes.
WITH_CHECKSUMS = 1.25


@dataclass(frozen=True, eq=False)
class Piece:
    table: Table
    condition: str = "TRUE"


def is_large(session: Session, table: Table) -> bool:
    """The statistics are not asked, because they lag behind a table that has just been filled."""
    return bool(session.rows(f"SELECT 1 FROM {table.all_rows} LIMIT 1 OFFSET {LARGE_ROWS}"))


def cut(session: Session, table: Table) -> list[Piece]:
    """The first and the last range are open, so together they hold every row."""
    if table.engine != "InnoDB" or not table.key or table.key[0].type not in INTEGERS:
        return [Piece(table)]
    key = table.key[0].sql
    [(low, high)] = session.rows(f"SELECT MIN({key}), MAX({key}) FROM {table.all_rows}")
    count = max(2, table.estimate // PIECE_ROWS)
    bounds = sorted({low + (high - low) * n // count for n in range(1, count)})
    between = [f"{key} >= {start} AND {key} < {end}" for start, end in pairwise(bounds)]
    conditions = [f"{key} < {bounds[0]}", *between, f"{key} >= {bounds[-1]}"]
    return [Piece(table, condition) for condition in conditions]


def joined(pieces: Sequence[Piece], is_whole: Callable[[Table], bool]) -> list[Piece]:
    """The same rows, with some tables in one piece again. Those take longest, so they go first."""
    whole = {piece.table.name: piece.table for piece in pieces if is_whole(piece.table)}
    return [*map(Piece, whole.values()), *(p for p in pieces if p.table.name not in whole)]


def useful_workers(pieces: Sequence[Piece]) -> int:
    """The copy lasts as long as its largest piece, which further workers would only slow down."""
    counts = Counter(piece.table.name for piece in pieces)
    sizes = [(piece.table.size or 1) / counts[piece.table.name] for piece in pieces] or [1]
    return math.ceil(WITH_CHECKSUMS * sum(sizes) / max(sizes))
