"""A profile names a schema's ID families, its references and its serialized columns."""

import tomllib
from pathlib import Path
from typing import IO, Annotated, Literal

import msgspec

from migrator.errors import BadProfile

BUILT_IN = Path(__file__).with_name("gateway.toml")
MAX_BYTES = 1 << 20

Name = Annotated[str, msgspec.Meta(min_length=1)]
Format = Literal["eventql", "graph", "attributes"]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Family(Section, frozen=True):
    table: Name
    column: Name = "id"
    # The JSON keys and query fields whose values are IDs of this family.
    keys: tuple[Name, ...] = ()


class Reference(Section, frozen=True):
    tables: tuple[Name, ...]
    column: Name
    family: Name
    # An SQL condition on the row. Diagnostics quote it as written.
    where: str = ""
    prefix: str = ""
    # A historical value may outlive its row. Any other without a row is an orphan, and blocks.
    historical: bool = False


class Serialized(Section, frozen=True):
    tables: tuple[Name, ...]
    column: Name
    format: Format
    # The column by which overrides and diagnostics name a row.
    row_id: Name = "id"


class Graph(Section, frozen=True):
    """The topology is `topology_keys` in objects under `topology_parents`: never IDs of ours."""

    topology_parents: frozenset[str] = frozenset()
    topology_keys: frozenset[str] = frozenset()
    # Keys whose whole value may be an ID of any family.
    value_keys: frozenset[str] = frozenset()


class Check(Section, frozen=True):
    """A query for the values that would make a migration fail."""

    category: Name
    location: Name
    query: Name


class Migration(Section, frozen=True):
    """One that may still be pending, and then runs first, in the same transaction."""

    marker: Name
    tables: tuple[Name, ...]
    checks: tuple[Check, ...] = ()
    # By engine, or under "all".
    statements: dict[Literal["all", "sqlite", "postgres"], tuple[str, ...]] = {}


class History(Section, frozen=True):
    """The application's own record of its migrations."""

    table: Name
    # The conversion's.
    marker: Name
    column: Name = "id"
    required: tuple[Name, ...] = ()
    migrations: tuple[Migration, ...] = ()
    # Written only into a database that was created from nothing.
    creation_marker: str = ""

    @property
    def markers(self) -> list[str]:
        return [*self.required, *(each.marker for each in self.migrations), self.marker]


class Profile(Section, frozen=True):
    families: Annotated[dict[Name, Family], msgspec.Meta(min_length=1)]
    references: tuple[Reference, ...] = ()
    serialized: tuple[Serialized, ...] = ()
    graph: Graph = Graph()
    history: History | None = None
    # Off unless asked for, because a misspelt name would leave a column with its old IDs.
    skip_missing: bool = False
    checkpoint_table: Name = "common_recoveries"
    # The script that creates a new database, with $names for what differs between engines.
    schema: str = ""

    def __post_init__(self) -> None:
        for number, reference in enumerate(self.references):
            if reference.family not in self.families:
                raise ValueError(
                    f'`$.references[{number}].family` is "{reference.family}", '
                    f"which is not one of {', '.join(self.families)}"
                )
        keys = [key for family in self.families.values() for key in family.keys]
        if repeated := {key for key in keys if keys.count(key) > 1}:
            raise ValueError(f'key "{min(repeated)}" is listed twice in `$.families`')

    @property
    def formats(self) -> dict[tuple[str, str], Format]:
        """By table and column."""
        return {(table, of.column): of.format for of in self.serialized for table in of.tables}

    @property
    def family_of_key(self) -> dict[str, str]:
        return {key: name for name, family in self.families.items() for key in family.keys}


def profile_text(file: IO[bytes], name: str) -> str:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise BadProfile(f"{name} is larger than the limit of 1 MiB.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadProfile(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    if not text:
        raise BadProfile(f"{name} is empty.")
    return text


def read_profile(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return profile_text(file, f"the profile {path}")
    except OSError as error:
        raise BadProfile(f"cannot read the profile {path}: {error.strerror}.") from error


def load_profile(text: str = "") -> Profile:
    """The built-in profile, unless given another's text."""
    try:
        fields = tomllib.loads(text or read_profile(BUILT_IN))
        if not text:
            fields["schema"] = read_profile(BUILT_IN.with_suffix(".sql"))
        return msgspec.convert(fields, Profile)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise BadProfile(f"the profile is not valid: {error}.") from error
