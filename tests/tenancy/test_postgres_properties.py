import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from psycopg import sql

from tenancy.engines.postgres import catalog, dump
from tenancy.engines.postgres.checksum import checksum
from tenancy.engines.postgres.connection import ident, literal
from tests.support.sites import PostgresSite

quick = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
NOISE = st.lists(
    st.sampled_from(
        ["\n-- Name: x; Type: TABLE; Schema: y", "\nSET a = b;", "\n\\connect", "'", '"', "$$", ";"]
    ),
    min_size=1,
).map("".join)


@quick
@given(st.lists(st.tuples(NOISE, NOISE, NOISE), min_size=1, max_size=4))
def test_quoted_text_is_never_taken_for_a_line_of_the_dump(objects):
    statements = [
        f"CREATE {ident(name)} {literal(text)} AS $_${body}.$_$;" for name, text, body in objects
    ]
    script = "".join(
        f"--\n-- Name: n; Type: THING; Schema: s\n--\n\n{each}\n\n" for each in statements
    )
    assert [entry.sql for entry in dump.split(script)] == statements


# Within a type every value is stored differently, though many compare or hash as equal.
VALUES = {
    "bigint": ["0", "1", "-1", "-2", "4294967296", "4294967297", "-4294967296"],
    "integer": ["0", "1", "-1"],
    "smallint": ["0", "1"],
    "boolean": ["true", "false"],
    "numeric": ["1", "1.0", "1.00", "-1", "10000", "0", "0.0", "NaN"],
    "numeric(9, 2)": ["1", "-1", "0.01", "100", "0", "NaN"],
    "float8": ["0", "-0", "0.3", "0.30000000000000004"],
    "text": ["", "a", "A", "a ", "ab"],
    "varchar(9)": ["", "a", "a "],
    "bpchar": ["a", "a "],
    "bytea": ["", "\\x00", "\\x0000"],
    "uuid": ["00000000-0000-0000-0000-000000000000", "00000000-0000-0000-0000-000000000001"],
    "date": ["2000-01-01", "2000-01-02", "infinity"],
    "timestamptz": ["2000-01-01 0:0Z", "2000-01-01 01:11:34.967297Z", "infinity"],
    "interval": ["1 day", "24 hours"],
    "json": ['{"a":1}', '{"a": 1}'],
    "jsonb": ["[1.0]", "[1.00]", "null"],
    "int[]": ["{}", "{1}", "[0:0]={1}", "{NULL}"],
    "citext": ["a", "A"],
    "point": ["(0,0)", "(0,-0)"],
}


@pytest.fixture
def measure(control, pg_one, unique):
    site = PostgresSite("one", pg_one)
    pg_one.sql(f"CREATE DATABASE {unique}")
    with site.server.open() as engine:
        session = engine.server.connect(unique)
        session.run("CREATE EXTENSION citext SCHEMA pg_catalog")

        def measured(types, rows):
            columns = ", ".join(f"c{n} {name}" for n, name in enumerate(types))
            values = ", ".join(f"({', '.join(map(sql.quote, row))})" for row in rows)
            session.run(
                f"DROP TABLE IF EXISTS public.t; CREATE TABLE public.t ({columns});"
                f"INSERT INTO public.t VALUES {values}"
            )
            return checksum(session, catalog.read_contents(session).tables[0])

        yield measured


def test_every_value_of_a_type_has_its_own_checksum(measure):
    for name, values in VALUES.items():
        sums = {measure([name], [[value]]) for value in [None, *values]}
        assert len(sums) == len(values) + 1, name


@st.composite
def two_tables(draw):
    types = draw(st.lists(st.sampled_from(sorted(VALUES)), min_size=1, max_size=2)) * 2
    row = st.tuples(*(st.sampled_from([None, *VALUES[name]]) for name in types))
    rows = draw(st.lists(row, min_size=2, max_size=3))
    # The same values in other places: what a sum of per-value hashes would miss.
    column, half = draw(st.integers(0, len(types) - 1)), len(types) // 2
    first, second = list(rows[0]), list(rows[1])
    if draw(st.booleans()):
        first[column], second[column] = second[column], first[column]
    else:
        first = first[half:] + first[:half]
    return types, rows, [*rows[2:], tuple(second), tuple(first)]


@quick
@given(two_tables())
@example((["text", "text"], [("ab", "c")], [("a", "bc")]))
def test_checksums_are_equal_exactly_when_the_rows_are(measure, tables):
    types, rows, others = tables
    same = sorted(rows, key=repr) == sorted(others, key=repr)
    assert (measure(types, rows) == measure(types, others)) == same
