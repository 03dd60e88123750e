"""A column's change of type, and what it takes to undo one."""

from dataclasses import dataclass

import msgspec

from migrator.stores.catalog import Form


@dataclass(frozen=True)
class Retype:
    # None keeps the type and the default.
    form: Form | None
    # The version of the UUIDs that the column's default makes, if it is to make any.
    version: int = 0
    # Otherwise its default, in SQL.
    default: str = ""
    # The column to add for the old values.
    keep_old: str = ""


class Former(msgspec.Struct, frozen=True):
    """A column as it was. Checkpoints store this."""

    type: str
    kind: str
    max_length: int | None = None
    # The engine's own words for the rest of it: see its `reshape`.
    definition: tuple[str, ...] = ()
    # The highest integer that it had handed out.
    counter: int = 0
    keep_old: str = ""


class Reshaped(msgspec.Struct):
    # By `table.column`.
    formers: dict[str, Former] = {}
    # The definitions that the change left, each with the one that it found.
    originals: dict[str, str] = {}
