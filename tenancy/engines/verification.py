"""Deciding that two databases are equal, from what an engine measured on each."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tenancy.errors import VerificationFailed


class Checksum(NamedTuple):
    rows: int
    digest: int


def some(items: Collection[str], limit: int = 5, separator: str = ", ") -> str:
    """A list short enough for a message."""
    shown = separator.join(sorted(items)[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit} more"


def cannot_hold(place: str, cause: str) -> VerificationFailed:
    return VerificationFailed(
        f"the target cannot hold a value of {place}: {cause}. Widen the column in the migrations, "
        "or correct the value on the source."
    )


def require_equal_rows(source: Mapping[str, Checksum], target: Mapping[str, Checksum]) -> None:
    differences = [
        f"{table} has the same number of rows but a different checksum"
        if expected.rows == target[table].rows
        else f"{table} has {expected.rows} rows on the source and {target[table].rows} in the copy"
        for table, expected in source.items()
        if expected != target[table]
    ]
    if differences:
        raise VerificationFailed(
            f"the copy differs from the source: {some(differences, separator='; ')}."
        )


def require_equal_schemas(source: Mapping[str, object], target: Mapping[str, object]) -> None:
    differences = [
        *(f"{name} is missing" for name in source.keys() - target.keys()),
        *(f"{name} is only in the copy" for name in target.keys() - source.keys()),
        *(
            f"{name} differs"
            for name in source.keys() & target.keys()
            if source[name] != target[name]
        ),
    ]
    if differences:
        raise VerificationFailed(
            f"the copy's schema differs from the source's: {some(differences, separator='; ')}."
        )
