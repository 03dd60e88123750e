"""A table's checksum, computed by its server.

CHECKSUM TABLE will not do: it equates ('ab', 'c') with ('a', 'bc'), and depends on the row format.
"""

from tenancy.engines.mysql import values
from tenancy.engines.mysql.catalog import Column
from tenancy.engines.mysql.connection import Session
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.verification import Checksum

# CRC-32 is linear, so swapping values between two rows could leave a plain sum unchanged. The
# remainder of this prime is not.
PRIME = 2**63 - 25
# A wider value is hashed by itself, because CONCAT returns NULL past max_allowed_packet.
INLINE_BYTES = 1024


def float_parts(name: str) -> list[str]:
    """As whole numbers, so that a digit which the copy lost in print is not lost here too."""
    # The offset keeps round values away from where two servers' logarithms might disagree.
    exponent = f"GREATEST(FLOOR(LOG2(ABS({name})) - 0.3183e0), -1022)"
    mantissa = f"{name} / POW(2, {exponent}) * {2**52}e0"
    return [
        f"CAST({exponent} AS SIGNED)",
        f"CAST(IF({name} = 0, SIGN(ATAN2({name}, -1)), {mantissa}) AS SIGNED)",
    ]


def terms(column: Column) -> list[str]:
    """CONCAT_WS skips a NULL, and a string may hold the separator, so each says which it is."""
    value = values.raw(column)
    if values.is_string(column):
        length = values.length(column)
        inline = values.most_bytes(column) <= INLINE_BYTES
        return [
            f"IFNULL({length}, -1)" if column.nullable else length,
            value if inline else f"CRC32({value})",
        ]
    found = [f"ISNULL({column.sql})"] if column.nullable else []
    found += float_parts(column.sql) if column.type in values.FLOATS else [value]
    if column.type in ("enum", "set"):
        # The copy goes by number, and would not notice a label that had changed.
        found.append(f"CRC32({column.sql})")
    return found


def checksum(session: Session, piece: Piece) -> Checksum:
    table = piece.table
    row = ", ".join(term for column in table.columns if column.stored for term in terms(column))
    [(rows, digest)] = session.rows(
        f"SELECT COUNT(*), SUM({PRIME} % (CRC32(CONCAT_WS(',', {row or 0})) + 4294967296)) "
        f"FROM {table.all_rows} WHERE {piece.condition}",
        f"checking {table.name}",
    )
    return Checksum(rows, int(digest or 0))


def by_table(sums: dict[Piece, Checksum]) -> dict[str, Checksum]:
    totals: dict[str, Checksum] = {}
    for piece, part in sums.items():
        rows, digest = totals.get(piece.table.name, (0, 0))
        totals[piece.table.name] = Checksum(rows + part.rows, digest + part.digest)
    return totals
