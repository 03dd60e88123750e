"""The plan: its file, and the canonical form whose digest identifies it."""

import hashlib
import json
import operator
import os
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from migrator.errors import BadPlan

VERSION = 2
MAX_BYTES = 256 << 20
# The gateway's own encoder escapes these, and both tools must arrive at one digest.
ESCAPED = "<>&\u2028\u2029"

# Family, then old ID, then UUID.
Ids = dict[str, dict[str, str]]
# Table, row ID and column.
Cell = tuple[str, str, str]


def by_key(ids: dict[str, str]) -> dict[str, str]:
    is_sorted = all(map(operator.lt, ids, islice(ids, 1, None)))
    return ids if is_sorted else {old: ids[old] for old in sorted(ids)}


class Override(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    table: str = ""
    id: str = ""
    column: str = ""
    before: str = ""
    after: str = ""

    @property
    def cell(self) -> Cell:
        return self.table, self.id, self.column


class Plan(msgspec.Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    version: int = VERSION
    serialized_overrides: list[Override] | None = None
    ids: Ids = {}

    @property
    def overrides(self) -> list[Override]:
        return self.serialized_overrides or []

    def _document(self) -> dict[str, Any]:
        document: dict[str, Any] = {"version": self.version}
        if self.overrides:
            document["serialized_overrides"] = self.overrides
        # Code points sort as their UTF-8 bytes do.
        document["ids"] = {family: by_key(ids) for family, ids in sorted(self.ids.items())}
        return document

    def canonical(self) -> str:
        text = msgspec.json.encode(self._document()).decode()
        for character in ESCAPED:
            text = text.replace(character, f"\\u{ord(character):04x}")
        return text

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.canonical().encode()).hexdigest()

    def as_file(self) -> bytes:
        return indented(self._document())


class Versioned(msgspec.Struct):
    version: Any = None


def indented(document: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(document), indent=2) + b"\n"


def parse_plan(content: bytes, name: str = "the plan") -> Plan:
    try:
        text = content.decode("utf-8-sig")
        # The version first: an older plan's fields are unknown too, which is not the cause.
        version = msgspec.json.decode(text, type=Versioned).version
        if version != VERSION:
            found = "no version" if version is None else f"version {json.dumps(version)[:20]}"
            raise BadPlan(
                f"{name} has {found}, and only version {VERSION} is supported. Regenerate it with "
                "`xolo-migrate plan -out recovery-v2.json` on the stopped database, before the "
                "migration, and review each override. Do not change the number by hand."
            )
        return msgspec.json.decode(text, type=Plan)
    except UnicodeDecodeError as error:
        raise BadPlan(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise BadPlan(f"{name} is nested too deeply: a plan has three levels.") from error
    except msgspec.ValidationError as error:
        raise BadPlan(f"{name} is not a valid plan: {error}.") from error
    except msgspec.DecodeError as error:
        raise BadPlan(f"{name} is not one valid JSON object: {located(text) or error}.") from error


def located(text: str) -> str:
    """A person who edited the file needs the line, which only the standard parser gives."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""


def plan_from(file: IO[bytes], name: str) -> Plan:
    if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise BadPlan(f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    return parse_plan(content, name)


def read_plan(path: Path) -> Plan:
    try:
        with path.open("rb") as file:
            return plan_from(file, f"the plan {path}")
    except OSError as error:
        raise BadPlan(f"cannot read the plan {path}: {error.strerror}.") from error


def drafts_path(plan: Path) -> Path:
    return plan.with_name(f"{plan.name.removesuffix('.json')}.overrides.json")


def already_exists(path: Path) -> BadPlan:
    return BadPlan(f"{path} already exists and is never overwritten. Choose another name for -out.")


def save_plan(path: Path, plan: Plan, drafts: list[Override]) -> None:
    files = {path: plan.as_file()}
    if drafts:
        files[drafts_path(path)] = indented({"serialized_overrides": drafts})
    save_files(files)


def save_files(files: dict[Path, bytes]) -> None:
    """All of them or none, and never over another."""
    created = []
    try:
        for path, content in files.items():
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            created.append(path)
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
    except BaseException as error:
        for partial in created:
            partial.unlink()
        if isinstance(error, FileExistsError):
            raise already_exists(path) from error
        if isinstance(error, OSError):
            raise BadPlan(f"cannot write {path}: {error.strerror}. Nothing was saved.") from error
        raise
