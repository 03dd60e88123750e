"""Where a schema ends: what it needs from outside, and what outside needs it."""

import re
from dataclasses import dataclass
from typing import Any

from tenancy.engines.base import RESERVED_PREFIX
from tenancy.engines.postgres.connection import Session

# The schema, what lives in it, and their parts: columns, indexes, triggers, rules and so on.
INSIDE = """
    WITH RECURSIVE inside(classid, objid) AS (
        SELECT 'pg_namespace'::regclass::oid, %(schema)s::oid
        UNION SELECT d.classid, d.objid FROM inside i
        JOIN pg_depend d ON (d.refclassid, d.refobjid) = (i.classid, i.objid)
        WHERE d.deptype <> 'n' OR d.refclassid = 'pg_namespace'::regclass
    )
"""
# Objects below OID 16384 come with PostgreSQL.
OUTWARD = f"""
    {INSIDE}
    SELECT DISTINCT pg_describe_object(d.classid, d.objid, 0) AS needer,
           pg_describe_object(d.refclassid, d.refobjid, 0) AS needed,
           (SELECT extname FROM pg_extension e WHERE e.oid = d.refobjid
                   AND d.refclassid = 'pg_extension'::regclass
               OR e.oid IN (SELECT refobjid FROM pg_depend m WHERE m.deptype = 'e'
                            AND (m.classid, m.objid) = (d.refclassid, d.refobjid))) AS extension
    FROM pg_depend d JOIN inside USING (classid, objid)
    WHERE (d.refobjid >= 16384 OR d.refclassid = 'pg_namespace'::regclass)
      AND (d.refclassid, d.refobjid) NOT IN (TABLE inside)
"""
INWARD = f"""
    {INSIDE}
    SELECT DISTINCT pg_describe_object(d.classid, d.objid, 0) AS needer,
           pg_describe_object(d.refclassid, d.refobjid, 0) AS needed
    FROM pg_depend d JOIN inside i ON (d.refclassid, d.refobjid) = (i.classid, i.objid)
    WHERE (d.classid, d.objid) NOT IN (TABLE inside)
"""
ROLES = f"""
    {INSIDE}
    SELECT DISTINCT pg_get_userbyid(refobjid) FROM pg_shdepend JOIN inside USING (classid, objid)
    WHERE refclassid = 'pg_authid'::regclass AND classid <> 'pg_extension'::regclass
      AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
LARGE_OBJECT_COLUMNS = """
    SELECT format('column %%s.%%I', attrelid::regclass, attname) FROM pg_attribute
    JOIN pg_class c ON c.oid = attrelid JOIN pg_type t ON t.oid = atttypid
    WHERE relnamespace = %(schema)s AND relkind IN ('r', 'p') AND attnum > 0
      AND 'oid'::regtype IN (t.oid, typbasetype) AND EXISTS (SELECT FROM pg_largeobject_metadata)
"""
BODIES = """
    SELECT 'function ' || oid::regprocedure, prosrc FROM pg_proc p WHERE pronamespace = %(schema)s
      AND NOT EXISTS (SELECT FROM pg_depend
                      WHERE (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e'))
"""
# What a body may mean by `schema.name`, or by a bare name that the tenant's schema lacks.
NAMED = """
    WITH named AS (
        SELECT 'pg_class'::regclass AS classid, oid, relnamespace AS space, relname AS name
        FROM pg_class WHERE lower(relname) = ANY(%(words)s)
        UNION ALL SELECT 'pg_proc'::regclass, oid, pronamespace, proname
        FROM pg_proc WHERE lower(proname) = ANY(%(words)s)
    )
    SELECT lower(nspname) AS schema, lower(name) AS name, classid = 'pg_proc'::regclass AS callable,
           pg_describe_object(classid, named.oid, 0) AS needed,
           nspname = 'public' AND name NOT IN (
               SELECT name FROM named WHERE space IN (%(schema)s, 'pg_catalog'::regnamespace)
           ) AS bare,
           (SELECT extname FROM pg_depend d JOIN pg_extension e ON e.oid = refobjid
            WHERE (d.classid, objid, deptype) = (named.classid, named.oid, 'e')) AS extension
    FROM named JOIN pg_namespace n ON n.oid = space
    WHERE space <> %(schema)s AND nspname !~ '^pg_' AND nspname <> 'information_schema'
"""
EXTENSIONS = """
    WITH RECURSIVE needed(oid, depth) AS (
        SELECT oid, 0 FROM pg_extension
        WHERE extname = ANY(%(names)s) OR extnamespace = %(schema)s
        UNION SELECT refobjid, depth + 1 FROM needed JOIN pg_depend ON objid = oid
        WHERE classid = 'pg_extension'::regclass AND refclassid = classid
    )
    SELECT extname AS name, nspname AS schema FROM needed JOIN pg_extension e USING (oid)
    JOIN pg_namespace n ON n.oid = extnamespace GROUP BY 1, 2 ORDER BY max(depth) DESC, 1
"""
# A row of the catalogue gets a new xmin whenever DDL touches it.
VERSIONS = """
    WITH relations AS (SELECT oid FROM pg_class WHERE relnamespace = %(schema)s)
    SELECT count(*), sum(hashtextextended(version, 0)) FROM (
        SELECT concat(xmin, nspname) FROM pg_namespace WHERE oid = %(schema)s
        UNION ALL SELECT concat(objid, classid) FROM pg_depend
            WHERE refclassid = 'pg_namespace'::regclass AND refobjid = %(schema)s
               OR refclassid = 'pg_class'::regclass AND refobjid IN (TABLE relations)
        UNION ALL SELECT concat(oid, xmin) FROM pg_class WHERE relnamespace = %(schema)s
        UNION ALL SELECT concat(oid, xmin) FROM pg_proc WHERE pronamespace = %(schema)s
        UNION ALL SELECT concat(oid, xmin) FROM pg_trigger WHERE tgrelid IN (TABLE relations)
    ) rows(version)
"""


@dataclass
class Borders:
    # Those that others need come first.
    extensions: list[Any]
    # What else it needs, such as "view a depends on table b".
    outward: list[str]


def named_in_bodies(session: Session, schema: int) -> list[tuple[str, str, str | None]]:
    """PostgreSQL does not track what a function's body uses, so its words are looked up."""
    bodies = {
        name: re.sub(r'--.*|"', "", body).lower()
        for name, body in session.rows(BODIES, {"schema": schema})
    }
    words = list({word for body in bodies.values() for word in re.findall(r"\w+", body)})
    found = []
    for each in session.rows(NAMED, {"schema": schema, "words": words}):
        name = re.escape(each.name)
        bare = (
            rf"(?<![\w.]){name}\s*\("
            if each.callable
            else rf"\b(?:from|join|into|update)\s+{name}\b"
        )
        uses = re.compile(
            rf"\b{re.escape(each.schema)}\.{name}\b" + (f"|{bare}" if each.bare else "")
        )
        found += [
            (function, each.needed, each.extension)
            for function, body in bodies.items()
            if uses.search(body)
        ]
    return found


def dependants(session: Session, schema: int) -> list[str]:
    """What dropping the schema would take from its neighbours."""
    parameters = {"schema": schema}
    # A partition or a sequence in another schema counts as a part, and needs that schema.
    strays = [row for row in session.rows(OUTWARD, parameters) if row.needed.startswith("schema ")]
    return [f"{row.needer} depends on {row.needed}" for row in session.rows(INWARD, parameters)] + [
        f"{row.needer} is tied to this schema" for row in strays
    ]


def read_borders(session: Session, schema: int) -> Borders:
    parameters = {"schema": schema}
    needs = [*session.rows(OUTWARD, parameters), *named_in_bodies(session, schema)]
    names = [extension for _, _, extension in needs if extension]
    outward = [
        f"{needer} depends on {needed}"
        for needer, needed, extension in needs
        if not extension and RESERVED_PREFIX not in needed
    ]
    extensions = session.rows(EXTENSIONS, {"schema": schema, "names": names})
    return Borders(extensions, outward)


def referenced_roles(session: Session, schema: int) -> list[str]:
    return session.column(ROLES, {"schema": schema})


def version(session: Session, schema: int) -> object:
    """Changes with any DDL that could change rows or lift the fence, even if it was undone."""
    return tuple(session.row(VERSIONS, {"schema": schema}))
