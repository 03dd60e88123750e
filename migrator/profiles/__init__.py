"""A profile names a schema's ID families, its references and its serialized columns."""

import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Annotated, Any, Literal, get_args

import msgspec

from migrator.errors import BadProfile
from migrator.profiles.lines import Route, index, place

BUILT_IN = Path(__file__).with_name("gateway.toml")
MAX_BYTES = 1 << 20

Name = Annotated[str, msgspec.Meta(min_length=1)]
Format = Literal["eventql", "graph", "attributes", "json"]
Form = Literal["uuid", "text", "hex"]
Version = Literal[4, 7]
Decision = Literal["convert", "dismiss", "undecided"]
CHOICES = {"format": Format, "type": Form, "decision": Decision, "version": Version}
DECISION = re.compile(r"""(\bdecision\s*=\s*)["']\w+["']""")


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Family(Section, frozen=True):
    table: Name
    column: Name = "id"
    # The JSON keys and query fields whose values are IDs of this family.
    keys: tuple[Name, ...] = ()
    # Unset, text columns stay as they are and integers get the engine's best type.
    type: Form | None = None
    version: Version = 4
    # The name of a new column for the old IDs.
    keep_old: str = ""


class Decided(Section, frozen=True, kw_only=True):
    decision: Decision = "convert"
    # Why `discover` proposed it.
    evidence: str = ""


class Reference(Decided, frozen=True):
    tables: tuple[Name, ...]
    column: Name
    family: Name
    # An SQL condition on the row. Diagnostics quote it as written.
    where: str = ""
    prefix: str = ""
    # A historical value may outlive its row. Any other without a row is an orphan, and blocks.
    historical: bool = False
    type: Form | None = None

    def __str__(self) -> str:
        where = self.where and f"; {self.where}"
        return f"{', '.join(self.tables)}.{self.column} [references {self.family}{where}]"


class Serialized(Decided, frozen=True):
    tables: tuple[Name, ...]
    column: Name
    format: Format
    # The column by which overrides and diagnostics name a row.
    row_id: Name = "id"
    # For `json`: a key that holds this family's IDs, in this column alone.
    key: str = ""
    family: str = ""

    def __str__(self) -> str:
        key = self.key and f' [references {self.family}; key "{self.key}"]'
        return f"{', '.join(self.tables)}.{self.column}{key}"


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


class Profile(Section, frozen=True, dict=True):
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
    # What it was read from. Empty for the built-in one.
    text: str = ""

    @cached_property
    def lines(self) -> dict[Route, int]:
        return index(self.text or read_profile(BUILT_IN))

    def place(self, *route: str | int) -> str:
        return place(self.lines, route)

    def entries(self) -> Iterator[tuple[Route, Reference | Serialized]]:
        yield from ((("references", n), each) for n, each in enumerate(self.references))
        yield from ((("serialized", n), each) for n, each in enumerate(self.serialized))

    @property
    def candidates(self) -> dict[Route, Reference | Serialized]:
        """The entries that have a written decision."""
        return {route: each for route, each in self.entries() if (*route, "decision") in self.lines}

    def mistakes(self) -> Iterator[str]:
        for route, each in self.entries():
            if isinstance(each, Serialized) and not (each.key or each.family):
                if each.format == "json" and not self.family_of_key:
                    yield f"{self.place(*route, 'key')} is missing, and no family has `keys`"
            elif each.family not in self.families:
                known = ", ".join(self.families)
                yield f'{self.place(*route, "family")} is "{each.family}", not one of {known}'
            elif isinstance(each, Serialized) and not (each.key and each.format == "json"):
                yield f'{self.place(*route, "family")} needs a `key` and format = "json"'
        seen: set[str | tuple[str, str]] = set()
        for name, family in self.families.items():
            if (family.table, family.column) in seen:
                yield f"{self.place('families', name, 'table')} is another family's too"
            seen.add((family.table, family.column))
            for key in family.keys:
                if key in seen:
                    yield f'{self.place("families", name, "keys")}: key "{key}" is listed twice'
                seen.add(key)

    @property
    def key_columns(self) -> list[str]:
        """What tells one conversion of a database from another."""
        return sorted(f"{each.table}.{each.column}".lower() for each in self.families.values())

    @property
    def formats(self) -> dict[tuple[str, str], Format]:
        """By table and column."""
        chosen = [each for each in self.serialized if each.decision == "convert"]
        return {(table, of.column): of.format for of in chosen for table in of.tables}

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


def invalid(cause: str) -> BadProfile:
    return BadProfile(f"the profile is not valid: {cause}.")


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise invalid("it is nested too deeply") from error
    except ValueError as error:
        written = text.rstrip().split("\n")
        found = re.search(r"at line (\d+)", str(error))
        line = min(int(found[1]), len(written)) if found else len(written)
        raise invalid(f"line {line}, `{written[line - 1].strip()[:60]}`: {error}") from error


def require_shape(text: str, fields: object, kind: Any, *start: str) -> Any:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `")
        steps = re.findall(r"\w+", path) + re.findall(r"field `(.*)`", cause)
        route = (*start, *(int(step) if step.isdecimal() else step for step in steps))
        if cause.startswith("Invalid enum") and (choices := CHOICES.get(str(route[-1]))):
            cause += f"; use one of {', '.join(map(repr, get_args(choices)))}"
        raise invalid(f"{place(index(text), route)}: {cause}") from error


def load_profile(text: str = "") -> Profile:
    """The built-in profile, unless given another's text."""
    fields = parse_toml(text or read_profile(BUILT_IN))
    if not text:
        fields["schema"] = read_profile(BUILT_IN.with_suffix(".sql"))
    # One by one, because msgspec's errors leave a dictionary's keys out.
    if isinstance(families := fields.get("families"), dict):
        for name, family in families.items():
            require_shape(text, family, Family, "families", name)
    profile: Profile = require_shape(text, fields | {"text": text}, Profile)
    for mistake in profile.mistakes():
        raise invalid(mistake)
    return profile


def decide(profile: Profile, decisions: dict[Route, str]) -> str:
    """The profile's text, with these entries' written decisions replaced."""
    written = profile.text.split("\n")
    for route, decision in decisions.items():
        at = profile.lines[(*route, "decision")] - 1
        written[at] = DECISION.sub(rf'\1"{decision}"', written[at], count=1)
    return "\n".join(written)
