"""SQL that makes the source print a value as a literal that the target reads back bit for bit.

The target reads these with `binary` as the connection's character set, so a string is never
converted, and in UTC like the source.
"""

from tenancy.engines.mysql.catalog import Column

INTEGERS = {"tinyint", "smallint", "mediumint", "int", "bigint"}
PRINTED_EXACTLY = INTEGERS | {"decimal", "year"}
TIMES = {"date", "time", "datetime", "timestamp"}
# By number, because a label may be empty, repeated, or look like a number.
NUMBERED = {"bit", "enum", "set"}
FLOATS = {"float", "double"}
SHORT = {"inet4", "inet6", "uuid"}


def is_string(column: Column) -> bool:
    return column.type not in PRINTED_EXACTLY | TIMES | NUMBERED | FLOATS


def is_quoted(column: Column) -> bool:
    return is_string(column) or column.type in TIMES


def most_bytes(column: Column) -> int:
    if not is_string(column) or column.type in SHORT:
        return 80
    # The catalog gives no width for JSON or geometry.
    return column.width or 2**32


def is_negative_zero(column: Column) -> str:
    return f"{column.sql} = 0 AND ATAN2({column.sql}, -1) < 0"


def raw(column: Column, same_type: bool = True) -> str:
    """The bytes of a string, or the exact text of anything else."""
    name = column.sql
    if column.type in FLOATS:
        # A FLOAT is printed to six digits unless it is widened. MySQL then cuts the text at 22
        # characters, except in JSON; MariaDB skips these comments, and prints no sign on zero.
        printed = f"CONCAT(/*!80000 CAST(*/ {name} * 1e0 /*!80000 AS JSON)*/)"
        # MariaDB stores a negative zero only where a number is too small for a FLOAT.
        zero = "-1e-300" if same_type and column.type == "float" else "-0e0"
        return f"IF({is_negative_zero(column)}, '{zero}', {printed})"
    if column.type in NUMBERED:
        return f"CAST({name} AS UNSIGNED)"
    if column.type in SHORT or column.type == "json":
        return f"CAST({name} AS BINARY)"
    # CAST would return NULL for a value longer than max_allowed_packet.
    return f"CONVERT({name} USING binary)" if is_string(column) else name


def as_bytes(column: Column, same_type: bool = True) -> str:
    """The driver would otherwise make a number of it."""
    return raw(column) if is_string(column) else f"CONCAT({raw(column, same_type)})"


def length(column: Column) -> str:
    return f"LENGTH({column.sql})"


def wrapping(column: Column) -> tuple[str, str]:
    """What goes round a string on the target. MySQL makes no JSON out of binary."""
    return ("CONVERT(", " USING utf8mb4)") if column.type == "json" else ("", "")


def as_literal(column: Column) -> str:
    if column.type == "json":
        before, after = wrapping(column)
        return f"CONCAT('{before}', QUOTE({raw(column)}), '{after}')"
    if is_quoted(column):
        return f"QUOTE({raw(column)})"
    return f"IFNULL(CONCAT({raw(column)}), 'NULL')" if column.nullable else raw(column)
