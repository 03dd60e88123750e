"""Queries, graphs and event attributes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from migrator.core import findings
from migrator.core.findings import Blocked
from migrator.core.mapping import Retired
from migrator.core.plan import Override
from migrator.core.serialized import eventql
from migrator.core.serialized.documents import Documents
from migrator.core.serialized.queries import Queries
from migrator.errors import Unparsable
from tests.migrator.stores import KEPT, PROFILE, O, U, plan, uuid_of

RETIRED = Retired(PROFILE, plan().ids)
HINT = "; add a serialized override"


def stored_query(db, query):
    db.add("alerts", id="a", query=query)
    db.apply(plan())
    return db.value("SELECT query FROM alerts")


def test_22_exact_comparisons_are_rewritten_with_their_family(db):
    query = '{user="u-mira", org!="o-lab"} | actor_id="u-mira" | org_id="u-mira"'
    assert stored_query(db, query) == (
        f'{{user="{U}", org!="{O}"}} | actor_id="{U}" | org_id="u-mira"'
    )


def test_23_line_filters_other_attributes_and_spacing_stay(db):
    query = '{ type="é😀",\u00a0user = "u-mira" } |= "u-mira" != "u-mira" |~ "u-" | email="u-mira"'
    assert stored_query(db, query) == query.replace("u-mira", U, 1)


def test_24_a_regexp_that_spells_an_id_blocks(db):
    queries = ['{user="u-mira-2"}', '{user=~".+"}', '{user=~"u-mira|x"}']
    db.add_all("alerts", [{"id": str(n), "query": query} for n, query in enumerate(queries)])
    assert db.diagnose(plan()).issues == [
        f'alerts[2].query: regexp on user contains legacy ID "u-mira"{HINT}'
    ]


@pytest.mark.parametrize(
    ("query", "blocks"),
    [
        ('{user=~"^u-"}', True),
        (r'{} | actor_id!~"u\-mira"', True),
        (r'{user=~"\Au-"}', True),
        ('{user=~"(?i)MIRA$"}', True),
        ('{user=~"^3333"}', True),
        ('{user=~"^.{6}$"}', True),
        ('{user=~"-"}', False),
        ('{user=~".*"}', False),
        ('{user=~"^$"}', False),
        (r'{user=~"a\s3"}', False),
        ('{org=~"^u-"}', False),
        ('{type=~"^u-"} | other=~"^u-" |~ "^u-"', False),
    ],
)
def test_a_regexp_blocks_when_it_would_match_other_rows(query, blocks):
    problems = Queries(RETIRED).examine(query).problems
    assert ["matches different IDs" in problem for problem in problems] == [True] * blocks


@pytest.mark.parametrize(
    "query",
    [
        *("{", "{org}", '{colour="x"}', '{type=~"["}', "{} |", "{} extra"),
        *('{user_id="x"}', '{org="a",}', "{org='a'}", '|= "x"', '{org= ~"a"}', '{org="a}'),
        *('{} |~ "(?=a)"', r'{} | a=~"(a)\1"', '{} | 1a="x"', '{} =~ "x"'),
    ],
)
def test_25_a_query_that_is_not_eventql_is_refused(query):
    with pytest.raises(Unparsable, match=r"eventql: .*position \d+"):
        eventql.parse(query)


def test_25_blank_text_and_an_empty_selector_are_valid():
    assert eventql.parse(" \n") == eventql.parse("{}") == []


def test_escapes_are_read_as_the_gateway_reads_them():
    tests = eventql.parse(r'{} | é.a-b:c="\"\\\n\d" != "a' + '\nb"')
    assert [(test.name, test.value) for test in tests] == [("é.a-b:c", '"\\\n\\d'), ("", "a\nb")]


def test_26_only_the_bytes_of_an_id_change_in_a_graph(db):
    graph = """{ "nodes" : [ {"type":"value", "id":"u-mira", "data":{"value": "%s",
        "big":18014398509481985, "n":[1.0, 1E+2, -0, 1e999], "s":"\\u003c\\/\\ud800é", "s":""}}],
      "edges":[[{"id":"u-mira","source":"u-mira","target":"u-mira","sourcePort":["u-mira"],
        "targetPort":{"user":"u-mira"}}]], "org\\u005fid":["%s"] }\n"""
    for table in ("virtual_models", "personal_virtual_models", "middlewares"):
        db.add(table, graph_json=graph % ("u-mira", "o\\u002dlab"))
    db.apply(plan())
    for table in ("virtual_models", "personal_virtual_models", "middlewares"):
        assert db.value(f"SELECT graph_json FROM {table}") == graph % (U, O)


def test_27_every_opaque_string_of_a_row_is_reported_with_its_path(db):
    odd = ["zoë&co.", "mira"]
    db.add_all("users", [{"id": id} for id in odd])
    graph = {
        "code": "allow(u-mira)",
        "who": "u-mira",
        "a/~": ["u-mira"],
        "accent": [0, {"x": "(zoë&co.)"}],
        "org_id": "mira",
        "nodes": [{"data": {"id": "u-mira"}}],
        "u-mira": 1,
    }
    db.add("middlewares", id="g", graph_json=json.dumps(graph))
    paths = ["/accent/1/x", "/a~1~0/0", "/code", "/nodes/0/data/id", "/org_id", "/who"]
    assert db.diagnose().issues == [
        f"middlewares[g].graph_json: opaque legacy reference at {path}{HINT}" for path in paths
    ]


def test_28_a_value_of_two_families_is_ambiguous_and_a_named_one_is_not(db):
    db.add("users", id="twin")
    db.add("organizations", id="twin")
    twins = plan(users={"twin": uuid_of(1)}, organizations={"twin": uuid_of(2)})
    db.add("virtual_models", id="g", graph_json='{"value":"twin"}')
    assert db.diagnose(twins).issues == [
        f"virtual_models[g].graph_json: ambiguous ID at /value{HINT}"
    ]
    db.sql("UPDATE virtual_models SET graph_json = ?", '{"user_id":"twin"}')
    db.apply(twins)
    assert db.value("SELECT graph_json FROM virtual_models") == f'{{"user_id":"{uuid_of(1)}"}}'


def test_29_a_graph_without_retired_ids_keeps_its_bytes_and_a_broken_one_blocks(db):
    db.add("users", id=KEPT)
    graphs = ['{ "b" : 1,\n "a" : [ ] }', f'{{ "user_id" : "{KEPT}" }}', "", None]
    db.add_all("virtual_models", [{"graph_json": graph} for graph in graphs])
    db.add("virtual_models", id="x", graph_json='{"nodes":[')
    db.add("events", id="e", attributes='{"a":NaN}')
    event, graph = db.diagnose().issues
    assert event.startswith("events[e].attributes: invalid JSON")
    assert graph.startswith("virtual_models[x].graph_json: invalid JSON")
    db.script("DELETE FROM virtual_models WHERE id = 'x'; DELETE FROM events")
    db.apply()
    assert db.column("SELECT graph_json FROM virtual_models ORDER BY id") == graphs


def test_30_an_unmapped_attribute_is_one_notice_across_pages(db, monkeypatch):
    monkeypatch.setattr(findings, "BATCH", 3)
    db.add("users", id=KEPT)
    shape = '{"actor_id":"%s","reviewer":"by u-mira %d","old":"u-left","new":"' + KEPT + '"}'
    db.add_all("events", [{"attributes": shape % ("u-mira", n % 8)} for n in range(1002)])
    examples = ", ".join(f'"by u-mira {n}"' for n in range(5))
    expected = [
        'unmapped event attribute: events.attributes [key "reviewer"]: 8 distinct values; '
        f"examples: {examples}; 3 omitted"
    ]
    report = db.diagnose()
    assert (report.issues, report.notices) == ([], expected)
    assert db.apply(plan(users={KEPT: KEPT})).report.notices == expected
    assert db.column("SELECT attributes FROM events ORDER BY id") == [
        shape % (U, n % 8) for n in range(1002)
    ]


@pytest.mark.parametrize("after", ['{"reviewer":"u-mira"}', f'{{"reviewer": "{U}"}}'])
def test_31_an_override_silences_its_events_notice(db, after):
    db.add("events", id="e", attributes='{"reviewer":"u-mira"}')
    corrected = plan(Override("events", "e", "attributes", '{"reviewer":"u-mira"}', after))
    assert db.diagnose(corrected).notices == []
    db.apply(corrected)
    assert db.value("SELECT attributes FROM events") == after


def test_an_override_that_keeps_a_retired_id_under_a_recognised_key_raises_a_notice(db):
    text, query = '{"actor_id":"u-mira","reviewer":"u-mira"}', '{org=~"o-lab"}'
    db.add("events", id="e", attributes=text)
    db.add("alerts", id="a", query=query)
    report = db.diagnose(
        plan(
            Override("events", "e", "attributes", text, text),
            Override("alerts", "a", "query", query, query),
        )
    )
    assert report.issues == []
    assert report.notices == [
        f'override keeps a retired ID: {where}: 1 distinct values; examples: "{id}"'
        for where, id in [
            ('alerts.query [key "org"]', "o-lab"),
            ('events.attributes [key "actor_id"]', "u-mira"),
        ]
    ]


def test_32_an_override_is_stale_once_its_row_is_edited(db):
    before, after = '{"code":"allow(u-mira)"}', f'{{ "code": "allow({U})" }}'
    db.add("virtual_models", id="g", graph_json=before)
    corrected = plan(Override("virtual_models", "g", "graph_json", before, after))
    assert db.diagnose(corrected).issues == []
    db.sql("UPDATE virtual_models SET graph_json = graph_json || ' '")
    with pytest.raises(
        Blocked, match=r"virtual_models\[g\].graph_json: serialized override is stale"
    ):
        db.apply(corrected)
    db.sql("UPDATE virtual_models SET graph_json = ?", before)
    db.apply(corrected)
    assert db.value("SELECT graph_json FROM virtual_models") == after


def test_faulty_overrides_are_each_reported(db):
    db.add_all("alerts", [{"id": id, "query": None} for id in "abc"])
    db.add("events", id="e", attributes="{}")
    issues = db.diagnose(
        plan(
            *[Override("alerts", "a", "query", "", "{}")] * 2,
            Override("alerts", "b", "query", "", "{"),
            Override("alerts", "c", "query", "", '{type="\0"}'),
            Override("alerts", "z", "query"),
            Override("alerts", "a", "name"),
            Override("events", "e", "attributes", "[]", ""),
        )
    ).issues
    starts = [
        "alerts[b].query: eventql:",
        "alerts[c].query: serialized override holds a NUL",
        "duplicate serialized override: alerts[a].query",
        "events[e].attributes: serialized override is stale",
        "events[e].attributes: serialized override must be valid JSON",
        "unknown serialized override target: alerts[a].name",
        "unknown serialized override target: alerts[z].query",
    ]
    assert [issue[: len(start)] for issue, start in zip(issues, starts, strict=True)] == starts


def test_an_override_can_fill_a_null_and_empty_a_query(db):
    db.add_all("alerts", [{"id": "a", "query": None}, {"id": "b", "query": "{"}])
    db.apply(
        plan(Override("alerts", "a", "query", "", "{}"), Override("alerts", "b", "query", "{"))
    )
    assert db.column("SELECT query FROM alerts ORDER BY id") == ["{}", ""]


def test_very_many_problems_are_counted_and_capped(sqlite):
    sqlite.add_all("events", [{"attributes": "{"}] * 1500)
    sqlite.add_all("events", [{"attributes": f'{{"k{n}":"u-mira"}}'} for n in range(1200)])
    report = sqlite.diagnose()
    assert (len(report.issues), len(report.drafts), len(report.notices)) == (1001, 1000, 1001)
    assert "too many problems: 1500 in serialized values, of which 500" in report.issues[-1]
    assert "too many groups: 200 more are not listed" in report.notices


def test_nesting_and_length_past_the_limits_get_a_clear_message(sqlite):
    sqlite.add("events", id="deep", attributes="[" * 1_000_000)
    sqlite.add("events", id="fine", attributes="[" * 255 + '{"user":"u-mira"}' + "]" * 255)
    sqlite.add("events", id="text", attributes=json.dumps({"a": "[" * 1000}))
    sqlite.add("alerts", id="deep", query='{user=~"' + "(" * 5000 + ")" * 5000 + '"}')
    sqlite.add("alerts", id="long", query="{}" + '|="a"' * 30_000)
    assert [issue.removesuffix(HINT) for issue in sqlite.diagnose().issues] == [
        "alerts[deep].query: eventql: regexp at position 7 is nested deeper than the limit of "
        "256 levels",
        "alerts[long].query: eventql: longer than the limit of 100000 characters",
        "events[deep].attributes: invalid JSON: nested deeper than the limit of 256 levels",
    ]


def test_sqlite_blobs_stay_blobs_and_bytes_that_are_not_utf8_are_named(sqlite):
    sqlite.add("events", id="blob", attributes=b'{"user":"u-mira"}')
    sqlite.add("events", id="bad", attributes=b'{"a":"\xff"}')
    report = sqlite.diagnose()
    assert report.issues == [
        "events[bad].attributes: invalid JSON: not UTF-8 text; repair the stored value"
    ]
    assert report.drafts == []
    sqlite.sql("DELETE FROM events WHERE id = 'bad'")
    sqlite.apply(plan())
    assert sqlite.value("SELECT attributes FROM events") == f'{{"user":"{U}"}}'.encode()


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sets(st.text("abé", min_size=1, max_size=10), max_size=6), st.data())
def test_every_id_that_is_a_substring_is_found(ids, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*sorted(ids), "a", "é", "\ud800"]))))
    retired = Retired(PROFILE, {"users": dict.fromkeys(ids, U)})
    assert retired.found_in(text) == sorted(id for id in ids if id in text)


WORDS = st.sampled_from(
    ["user", "org", "value", "id", "nodes", "x", "u-mira", "o-lab", 'a"u-mira', ":", '"user":"']
)
DOCUMENTS = st.recursive(
    WORDS | st.integers() | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


def expected(value, is_graph, key=""):
    """The format's rules, over parsed values."""
    if isinstance(value, dict):
        return {
            name: item
            if is_graph and (key, name) == ("nodes", "id")
            else expected(item, is_graph, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [expected(item, is_graph, key) for item in value]
    targets = {("user", "u-mira"): U, ("org", "o-lab"): O}
    if is_graph:
        targets |= {("value", "u-mira"): U, ("value", "o-lab"): O}
    return targets.get((key, value), value)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(DOCUMENTS, st.booleans(), st.sampled_from([None, 1]))
def test_the_shortcut_and_the_walk_both_follow_the_rules(document, is_graph, indent):
    text = json.dumps(document, indent=indent)
    reader = Documents(RETIRED, PROFILE.graph if is_graph else None)
    found = reader.examine(text)
    assert found.rewritten() == json.dumps(expected(document, is_graph), indent=indent)
    if (quick := reader.shortcut(text)) is not None:
        assert (quick, found.problems, found.unmapped) == (found.rewritten(), [], [])
