"""The plan and the profile, as files. A number in a test's name is its case in the format."""

import io
import json

import pytest

from migrator.core import plan as plans
from migrator.core.export import mapping_csv
from migrator.core.mapping import choose_targets, is_uuid
from migrator.core.plan import Override, Plan, parse_plan, save_plan
from migrator.errors import BadPlan, BadProfile
from migrator.profiles import load_profile, read_profile
from tests.migrator.stores import KEPT, PROFILE, U, plan

NO_IDS = {"users": {}, "tenants": {}, "organizations": {}}


def test_the_digest_is_that_of_the_canonical_form():
    assert Plan(ids=NO_IDS).digest == (
        "157449d0ed08d8e176ecdb2a92480a71d26a3e684f7fe09587227a49e7c85eb2"
    )
    override = Override("alerts", "a1", "query", '{user=~"zoë&co"}', f'{{user="{KEPT}"}}')
    assert Plan(2, [override], NO_IDS | {"users": {"zoë&co": KEPT}}).digest == (
        "22559a5dd0c509f87937fb229e58cb326306f3b52e3ba70df8898be04dd8565c"
    )


def test_the_canonical_form_escapes_as_the_gateway_does():
    text = Plan(ids={"users": {"\b\f\x1f\x7f/<\u2028é": "x"}}).canonical()
    assert text == '{"version":2,"ids":{"users":{"\\b\\f\\u001f\x7f/\\u003c\\u2028é":"x"}}}'


def test_a_plan_saved_by_another_editor_is_the_same_plan():
    original = plan(Override("alerts", "a", "query", "{}", "{ }"))
    resaved = json.dumps(json.loads(original.as_file()), indent="\t", sort_keys=True)
    content = resaved.replace("\n", "\r\n").encode("utf-8-sig")
    assert parse_plan(content).digest == original.digest


@pytest.mark.parametrize("content", [b'{"emails": {}, "version": 1}', b'{"version": 3}', b"{}"])
def test_06_another_version_is_refused_before_its_fields(content):
    with pytest.raises(BadPlan, match=r"only version 2 .* Regenerate it"):
        parse_plan(content)


@pytest.mark.parametrize("fields", ['"extra": 1', '"serialized_overrides": [{"colum": "query"}]'])
def test_07_an_unknown_field_is_refused(fields):
    with pytest.raises(BadPlan, match=r"unknown field `(extra|colum)`"):
        parse_plan(b'{"version": 2, "ids": {}, %s}' % fields.encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not one valid JSON object"),
        (b'{"version": 2,\n"ids": {},}', "line 2 column 11"),
        (b'{"version": 2} {}', "Extra data"),
        (b"[]", "Expected `object`"),
        (b'{"version": "2"}', 'version "2"'),
        (b'{"version": 2, "ids": {"users": {"a": 1}}}', r"got `int` - at `\$.ids"),
        ('{"version": 2}'.encode("utf-16"), "Save it as UTF-8"),
        (b'{"version": 2, "ids": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_malformed_plan_gets_its_cause(content, cause):
    with pytest.raises(BadPlan, match=cause):
        parse_plan(content)


def test_a_plan_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(plans, "MAX_BYTES", 1 << 20)
    with pytest.raises(BadPlan, match="limit of 1 MiB"):
        plans.plan_from(io.BytesIO(b" " * (2 << 20)), "the plan")


def test_drafts_that_exist_are_kept_and_no_plan_is_left_without_its_own(tmp_path):
    (tmp_path / "p.overrides.json").write_text("an hour's work")
    with pytest.raises(BadPlan, match=r"p\.overrides\.json already exists"):
        save_plan(tmp_path / "p.json", plan(), [Override()])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["an hour's work"]


@pytest.mark.parametrize(
    "text", ["cv37img5tppgl4002kb0", KEPT.upper(), f"{{{KEPT}}}", f" {KEPT}", f"{KEPT}\n"]
)
def test_09_only_the_lower_case_form_is_a_valid_uuid(text):
    assert is_uuid(KEPT)
    assert not is_uuid(text)


def test_an_upper_case_uuid_keeps_its_value_unless_another_row_has_it():
    assert choose_targets({"users": {KEPT.upper()}}, {}) == {"users": {KEPT.upper(): KEPT}}
    ids = choose_targets({"users": {KEPT.upper()}, "tenants": {KEPT}}, {})
    assert ids["tenants"] == {KEPT: KEPT}
    assert ids["users"][KEPT.upper()] != KEPT


def test_an_export_holds_no_formula_unless_asked_to_be_verbatim():
    hostile = Plan(ids={"users": {"=1+1": U, "-V1St_x": U, "-1+A1": U, 'a,"b': U}})
    rows = ["'-1+A1", "-V1St_x", "'=1+1", '"a,""b"']
    expected = "family,old_id,new_id\r\n" + "".join(f"users,{old},{U}\r\n" for old in rows)
    assert mapping_csv(hostile) == (expected, 2)
    assert mapping_csv(hostile, verbatim=True) == (expected.replace("'", ""), 0)


def test_the_built_in_profile_has_34_references_and_25_markers():
    assert sum(len(reference.tables) for reference in PROFILE.references) == 34
    assert len(set(PROFILE.history.markers)) == 25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[families.a]\ntable = ", "line 2, `table =`: .*end of document"),
        ('[families.a]\ntabel = "a"', "line 2, `families.a.tabel`: .*unknown field"),
        ('\n[families."a b"]\ncolumn = "a"', "line 2, `families.a b.table`: .*missing"),
        ('[families.a]\ntable = "a"\ntype = "guid"', "line 3, `families.a.type`.*'uuid', 'text'"),
        ('families.a = {table = "a"}\nfamilies.b = {table = "a"}', "line 2, `families.b.table`"),
        (
            'families.a = {table = "a"}\r\nreferences = [ # ]\r\n{tables = ["b"], column = """\r\n'
            '[c""", family = "a"},\r\n{tables = ["b"], column = 5, family = "a"}]',
            r"line 5, `references\[1\].column`: Expected `str`",
        ),
        (
            'families.a = {table = "a"}\n' + '[[serialized]]\ntables = ["b"]\ncolumn = "c"\n' * 2,
            r"line 2, `serialized\[0\].format`",
        ),
        (
            '[families.a]\ntable = "a"\n[[references]]\ntables = ["b"]\ncolumn = "c"\nfamily = "z"',
            r'line 6, `references\[0\].family` is "z"',
        ),
    ],
)
def test_a_profile_with_a_mistake_names_it(text, cause):
    with pytest.raises(BadProfile, match=cause):
        load_profile(text)


def test_an_empty_profile_does_not_pass_for_the_built_in_one(tmp_path):
    (tmp_path / "empty.toml").touch()
    with pytest.raises(BadProfile, match="is empty"):
        read_profile(tmp_path / "empty.toml")
