"""Matching the source's tables to those that the migrations made, and putting them in order."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from tenancy.engines.portable import Column, Kind, Shape, Tables
from tenancy.engines.verification import some
from tenancy.errors import SchemaMismatch

# A target that takes a batch as one INSERT has a limit on its parameters.
MOST_PARAMETERS = 60_000
# An engine that lacks a type keeps its values in one of these. The vaguest comes first.
STAND_INS: list[Kind] = ["text", "integer", "decimal", "float"]
# Each tool's history table, and the columns that name a migration.
HISTORIES = {
    "django_migrations": ["app", "name"],
    "alembic_version": ["version_num"],
    "schema_migrations": ["version"],
    "_prisma_migrations": ["migration_name"],
}


@dataclass(frozen=True)
class Pair:
    source: Shape
    target: Shape
    # The same columns as each side has them, with the kind that the two agree on.
    read: list[Column]
    written: list[Column]

    def batch_rows(self, wanted: int) -> int:
        return max(1, min(wanted, MOST_PARAMETERS // len(self.read)))


def agree(source: Column, target: Column, same_engine: bool) -> Kind:
    if same_engine and source.type == target.type:
        return "verbatim"
    kinds = ["float" if target.kind == "single" else target.kind, source.kind]
    agreed = max(kinds, key=lambda kind: [*STAND_INS, kind].index(kind))
    # Compared as floats, an exact number would equal its own rounding.
    return "decimal" if agreed == "float" and source.kind != "float" else agreed


def places(column: Column) -> float:
    declared = re.search(r"\(\d+(?:, *(\d+))?\)", column.type)
    return int(declared[1] or 0) if declared and column.kind == "decimal" else math.inf


def pair(source: Shape, target: Shape, same_engine: bool) -> Pair:
    theirs = {column.name: column for column in target.columns}
    read, written = [], []
    for column in source.columns:
        other = theirs[column.name]
        # Two engines may compute a generated column differently, and neither is data.
        if not (column.generated and other.generated):
            kind = agree(column, other, same_engine)
            read.append(replace(column, kind=kind, places=places(other)))
            written.append(replace(other, kind=kind))
    if all(column.generated for column in written):
        raise SchemaMismatch(f"table {source.name} has no column to copy. Move it by clone.")
    return Pair(source, target, read, written)


def parts(shapes: Mapping[str, Shape], shared: Iterable[str]) -> set[str]:
    columns = {f"column {name}.{each.name}" for name in shared for each in shapes[name].columns}
    return columns | {f"table {name}" for name in shapes}


def applied(side: Tables, shapes: Mapping[str, Shape]) -> set[str]:
    found: set[str] = set()
    for name in HISTORIES.keys() & shapes.keys():
        columns = [each for each in shapes[name].columns if each.name in HISTORIES[name]]
        for batch in side.read(shapes[name], columns, 1000, ordered=False) if columns else ():
            found.update(f"migration {'.'.join(map(str, row))}" for row in zip(*batch, strict=True))
    return found


def parents_first(shapes: Mapping[str, Shape]) -> list[str]:
    graph = {name: shape.parents - {name} for name, shape in shapes.items()}
    while True:
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle: list[str] = error.args[1]
        for parent, child in pairwise(cycle):
            if parent not in shapes[child].strict_parents:
                graph[child].remove(parent)
                break
        else:
            raise SchemaMismatch(
                f"the foreign keys of {some(set(cycle))} form a cycle that the target cannot "
                "defer. Make one of them DEFERRABLE in the migrations, or move by clone."
            )


def plan(source: Tables, target: Tables, same_engine: bool) -> list[Pair]:
    ours, theirs = source.shapes(), target.shapes()
    shared = ours.keys() & theirs.keys()
    held, made = parts(ours, shared), parts(theirs, shared)
    if lost := (held - made) | (source.objects() - target.objects()):
        raise SchemaMismatch(
            f"the migrations do not create {some(lost, 10)}, which the source has and a rebuild "
            "would lose. Add that to the migrations, drop it from the source, or move by clone."
        )
    # The source's history is copied too, and would then deny what the schema already has.
    if ahead := (made - held) | (applied(target, theirs) - applied(source, ours)):
        raise SchemaMismatch(
            f"the source lacks {some(ahead, 10)}. Run the tenant's migrations on the source first."
        )
    return [pair(ours[name], theirs[name], same_engine) for name in parents_first(theirs)]
