"""What cannot survive the new types, found without writing.

A WITH clause stands in for each table, with the types that it will have, and the server is asked
to make sense of each view and expression under it.
"""

import re
from collections.abc import Collection, Iterator

from migrator.stores.catalog import Column, ident
from migrator.stores.change import Change
from migrator.stores.postgres import columns
from migrator.stores.postgres.catalog import (
    OURS,
    TREE,
    Session,
    names,
    problem_with,
    search_path,
)
from migrator.stores.postgres.dependents import Dependent, dependents
from migrator.stores.postgres.reshape import new_type, publications, touched
from migrator.stores.suspects import calculates_with, casts_from_json, declares, mentions

# A stand-in has no primary key to group by, and no system columns.
STAND_IN_ERRORS = {"42803", "42703"}
CHANGING = f"""{TREE}, col AS (
    SELECT attrelid, attnum, attname FROM tree JOIN pg_attribute ON attrelid = tree.oid
    WHERE attname = ANY($2::text[])),
    uses AS (SELECT DISTINCT classid, objid, objsubid, attrelid, attnum, attname FROM col
             JOIN pg_depend ON refclassid = 'pg_class'::regclass
                           AND (refobjid, refobjsubid) = (attrelid, attnum))"""
EXPRESSIONS = f"""{CHANGING}
    SELECT 'constraint', conname, pg_get_expr(conbin, conrelid) FROM uses
    JOIN pg_constraint ON classid = 'pg_constraint'::regclass AND oid = objid AND contype = 'c'
    UNION SELECT 'index', indexrelid::regclass::name,
                 concat_ws(', ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid))
    FROM tree JOIN pg_index ON indrelid = tree.oid WHERE num_nonnulls(indexprs, indpred) > 0"""
IMMOVABLE = f"""{CHANGING}
    SELECT format('partition key: %s.%s: PostgreSQL cannot change its type; partition the table by '
                  'another column first', attrelid::regclass, attname)
    FROM col JOIN pg_depend ON classid = 'pg_class'::regclass AND deptype = 'i'
                           AND (objid, objsubid, refobjid) = (attrelid, attnum, attrelid)
    UNION SELECT format('generated column: %s.%s: it is made from %s, whose type changes; drop it, '
                        'and add it again afterwards',
                        a.attrelid::regclass, a.attname, uses.attname)
    FROM uses LEFT JOIN pg_attrdef d ON classid = 'pg_attrdef'::regclass AND d.oid = objid
    JOIN pg_attribute a ON a.attrelid = uses.attrelid AND a.attgenerated <> ''
     AND a.attnum = coalesce(adnum, CASE WHEN objid = uses.attrelid THEN objsubid END)
    UNION SELECT format('row type: %s.%s: it stores rows of %s; change its type',
                        attrelid::regclass, attname, c.oid::regclass)
    FROM tree JOIN pg_class c USING (oid) JOIN pg_type t ON t.oid = reltype
    JOIN pg_attribute ON atttypid IN (t.oid, typarray)
    JOIN pg_class holder ON holder.oid = attrelid AND holder.relkind IN ('r', 'p', 'm')"""
RELATIONS = f"""{TREE} SELECT relname, relnamespace::regnamespace::text
                FROM tree JOIN pg_class USING (oid)"""
FUNCTIONS = f"""
    SELECT p.oid, p.oid::regprocedure::text, pg_get_functiondef(p.oid),
           ARRAY(SELECT relname FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
                 WHERE tgfoid = p.oid)
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
    JOIN pg_language l ON l.oid = prolang AND lanname NOT IN ('c', 'internal')
    WHERE prokind IN ('f', 'p') AND nspname NOT IN ('pg_catalog', 'information_schema') AND {OURS}
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass
                      AND objid = p.oid AND deptype = 'e')"""
WAY_OUT = "drop or rewrite it"


def retyped(change: Change) -> dict[Column, str]:
    return {each: new_type(each, retype) for each, retype in change.retypes.items() if retype.form}


class StandIns:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.queries: dict[str, str] = {}

    def problem(self, query: str) -> str:
        used = ", ".join(f"{ident(name)} AS ({sql})" for name, sql in self.queries.items())
        error = problem_with(self.session, f"WITH {used} SELECT FROM ({query}) AS tried")
        if not error or error.sqlstate in STAND_IN_ERRORS:
            return ""
        return str(error.diag.message_primary)

    def add_view(self, oid: int) -> str:
        query = "SELECT relname, rtrim(pg_get_viewdef(oid), ';') FROM pg_class WHERE oid = $1::oid"
        [(name, definition)] = self.session.execute(query, [oid])
        earlier = dict(self.queries)
        self.queries.setdefault(name, definition)
        # One that cannot be read here is left as it is for the views that use it.
        used = ", ".join(f"{ident(name)} AS ({sql})" for name, sql in self.queries.items())
        if problem_with(self.session, f"WITH {used} SELECT"):
            self.queries = earlier
            return self.problem(definition)
        return ""

    def problem_of(self, dependent: Dependent) -> str:
        if dependent.kind.endswith("view"):
            return self.add_view(dependent.oid)
        if dependent.kind == "policy":
            [(query,)] = self.session.execute(
                """SELECT format('SELECT %s FROM %s', concat_ws(', ',
                       pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)),
                       polrelid::regclass) FROM pg_policy WHERE oid = $1::oid""",
                [dependent.oid],
            )
            return self.problem(query)
        when = re.search(r" WHEN (\(.*\)) EXECUTE ", dependent.definition, re.DOTALL)
        if dependent.kind == "trigger" and when:
            query = "SELECT tgrelid::regclass::text FROM pg_trigger WHERE oid = $1::oid"
            [(table,)] = self.session.execute(query, [dependent.oid])
            return self.problem(f"SELECT {when[1]} FROM {table} AS old, {table} AS new")
        return "" if dependent.definition else "it cannot be made again"


def of_table(session: Session, change: Change, stand_ins: StandIns, name: str) -> Iterator[str]:
    table = change.table
    arguments = [*names([table]), [column.name for column in touched(change)]]
    yield from (line for (line,) in session.execute(IMMOVABLE, arguments).fetchall())
    for publication in publications(session, table):
        yield (
            f"publication: {publication}: its subscribers would keep the old IDs of {table.name}; "
            "take the table out of it, and copy it again afterwards"
        )
    dropped = {
        row[0] for each in retyped(change) for row in columns.sign_checks(session, table, each)
    }
    for kind, identity, expression in session.execute(EXPRESSIONS, arguments).fetchall():
        query = f"SELECT {expression} FROM {ident(name)}"
        if identity not in dropped and (cause := stand_ins.problem(query)):
            yield f"{kind}: {identity}: it cannot survive the new type ({cause}); {WAY_OUT}"
    for column in (each for each in touched(change) if each.array):
        odd = f"array_ndims({column.sql}) > 1 OR array_lower({column.sql}, 1) <> 1"
        if session.execute(f"SELECT FROM {table.sql} WHERE {odd} LIMIT 1").rowcount:
            yield (
                f"array: {table.name}.{column.name}: a value has several dimensions, or does not "
                "start at 1; flatten it"
            )


def suspect_functions(session: Session, changes: Collection[Change]) -> Iterator[tuple[int, str]]:
    """The server keeps most bodies as text, and finds a wrong type only when one runs."""
    for oid, name, source, fired_by in session.execute(FUNCTIONS).fetchall():
        places = [
            f"{change.table.name}.{column.name}"
            for change in changes
            if (table := change.table.name.rpartition(".")[2]) in fired_by
            or mentions(source, table)
            for column, kind in retyped(change).items()
            if (column.kind, kind) != ("text", "text")
            and mentions(source, column.name)
            and (declares(source, column.kind) or calculates_with(source, column.name))
        ]
        if places:
            yield oid, f"function: {name}: it seems to expect the old type of {', '.join(places)}"


def suspect_casts(session: Session, changes: Collection[Change]) -> Iterator[str]:
    if documents := {each.table: list(each.integer_keys) for each in changes if each.integer_keys}:
        objects = {(of.kind, of.identity): of.definition for of in dependents(session, documents)}
        objects |= {("function", name): sql for _, name, sql, _ in session.execute(FUNCTIONS)}
        for (kind, name), sql in objects.items():
            yield from casts_from_json(kind, name, sql, changes)


def casualties(session: Session, changes: Collection[Change]) -> tuple[list[str], list[str]]:
    found = dependents(session, {each.table: touched(each) for each in changes})
    issues, notices = [], []
    for oid, line in suspect_functions(session, changes):
        # A body in standard SQL is checked when the function is made again.
        if any(each.oid == oid for each in found):
            issues.append(f"{line}; {WAY_OUT}")
        else:
            notices.append(f"{line}; it is left as it is, so rewrite it")

    stand_ins = StandIns(session)
    own_names: list[str] = []
    schemas = [each.identity.rpartition(".")[0] for each in found if each.kind.endswith("view")]
    for change in changes:
        types = retyped(change)
        nulls = ", ".join(
            f"NULL::{types.get(each, each.type)} AS {each.sql}"
            for each in change.table.columns.values()
        )
        relations = session.execute(RELATIONS, names([change.table])).fetchall()
        own_names.append(f"xolo table {len(own_names)}")
        for name in (own_names[-1], *(name for name, _ in relations)):
            stand_ins.queries.setdefault(name, f"SELECT {nulls}")
        schemas = [*(schema for _, schema in relations), *schemas]
        notices += [
            f"constraint: {name}: a UUID has no sign, so it is dropped until a revert"
            for each in types
            for name, _, _ in columns.sign_checks(session, change.table, each)
        ]
    # Only a name that is not qualified can mean a stand-in.
    with search_path(session, ", ".join(dict.fromkeys(reversed(schemas)))):
        for change, name in zip(changes, own_names, strict=True):
            issues += of_table(session, change, stand_ins, name)
        issues += [
            f"{each.kind}: {each.identity}: it cannot survive the new type ({cause}); {WAY_OUT}"
            for each in found
            if (cause := stand_ins.problem_of(each))
        ]
    return issues, notices
