from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.auth.models import Group, Permission, User
from django.core.management import call_command
from django.db.models import F
from django.test import Client

from beneficios import editors
from beneficios.models import Benefit, Revision
from tenancy.models import ApiToken, LogEntry, Server
from tenancy.tenants import remove_tenant
from tests.beneficios.examples import benefit
from tests.fleet.world import bearer, member_of, populate
from xolo.roles import EDITOR, OPERATOR, VIEWER

BENEFITS = "/admin/beneficios"


@pytest.fixture
def pair(control, tmp_path):
    return populate(tmp_path)


def held_by(role):
    return set(Group.objects.get(name=role).permissions.values_list("codename", flat=True))


def last_line(operation):
    entry = LogEntry.objects.filter(operation=operation).last()
    return entry.actor, entry.message


def test_only_operators_hold_the_named_permissions_and_migrate_restores_a_group(control):
    named = {"move_tenant", "apply_plan", "activate_tenant", "drop_tenant", "reveal_tenant"}
    Group.objects.get(name=OPERATOR).permissions.clear()
    call_command("migrate", verbosity=0)
    assert named <= held_by(OPERATOR)
    assert not named & (held_by(VIEWER) | held_by(EDITOR))
    assert "change_user" not in held_by(OPERATOR)


def test_a_tenant_loses_its_benefits_only_with_its_slug_typed(pair, console, xolo):
    acme, _ = pair
    api, page = bearer("tenants:write"), f"/admin/tenancy/tenant/{acme.pk}/remove/"
    assert "would lose its benefits" in xolo("tenants", "remove", "acme", status=1).stderr
    assert api.delete("/api/v1/tenants/acme/").status_code == 400
    assert "deleted for good" in console.post(page, {"typed": "globex"}).text
    assert Benefit.objects.count() == 2

    assert console.post(page, {"typed": "acme"}).status_code == 302
    assert api.delete("/api/v1/tenants/globex/?confirm=globex").status_code == 204
    assert Benefit.objects.count() == 0


def test_an_editor_changes_their_own_tenant_and_finds_no_other(pair):
    acme, globex = pair
    editor = member_of(EDITOR, tenants=[acme])
    added = editor.post(f"{BENEFITS}/tenantbenefits/{acme.pk}/add-benefit/", benefit("new"))
    assert added.status_code == 302
    assert last_line("benefits.change")[0] == f"console:{editor.user}"
    assert f"tenantbenefits/{acme.pk}/" in editor.get("/admin/").text
    for kind in ("benefit", "branch", "customertype", "revision"):
        for query in ("q=globex", f"tenant__id__exact={globex.pk}"):
            page = editor.get(f"{BENEFITS}/{kind}/?{query}")
            assert page.context["cl"].result_count == 0
            assert "Benefits of globex" not in page.text
    export = f"{BENEFITS}/tenantbenefits/%d/export/?format=json"
    assert "Only at acme" in editor.get(export % acme.pk).text
    assert editor.get(export % globex.pk).status_code == 404
    lookup = "/admin/autocomplete/?app_label=beneficios&model_name=benefit&field_name=tenant"
    assert editor.get(lookup).status_code == 403

    # Having no tenant left must not mean having them all.
    remove_tenant("acme", typed="acme")
    assert editor.get(f"{BENEFITS}/benefit/").context["cl"].result_count == 0


def test_a_viewer_who_edits_one_tenant_only_reads_the_others(pair):
    acme, globex = pair
    user = member_of(VIEWER, EDITOR, tenants=[acme])
    theirs, version = Benefit.objects.get(tenant=globex), Revision.objects.get(tenant=globex)
    page = user.get(f"{BENEFITS}/benefit/{theirs.pk}/change/").text
    assert "Only at globex" in page
    assert "/remove/" not in page
    assert user.post(f"{BENEFITS}/benefit/{theirs.pk}/remove/").status_code == 403
    assert user.post(f"{BENEFITS}/revision/{version.pk}/restore/").status_code == 403
    ours = Benefit.objects.get(tenant=acme)
    assert user.post(f"{BENEFITS}/benefit/{ours.pk}/remove/").status_code == 302


def test_a_user_gets_a_role_and_tenants_in_the_console(pair, console):
    password = dict.fromkeys(("password1", "password2"), "correct horse 7")
    console.post("/admin/auth/user/add/", {"username": "ana", **password})
    ana, group = User.objects.get(username="ana", is_staff=True), Group.objects.get(name=EDITOR)
    form = {"username": "ana", "groups": [group.pk], "is_active": "on", "is_staff": "on"}
    page = f"/admin/auth/user/{ana.pk}/change/"
    assert "No tenant is named acne" in console.post(page, form | {"tenants": "acne"}).text
    console.post(page, form | {"tenants": "acme,"})
    assert list(editors.tenants_of(ana)) == pair[:1]
    actor, message = last_line("access.user")
    assert actor == "console:operator"
    assert f"Groups: {EDITOR}. Tenants: acme." in message
    assert console.post(f"/admin/auth/group/{group.pk}/change/", {"name": "x"}).status_code == 403


def test_nobody_issues_a_token_that_can_do_more_than_they_can(control):
    user = member_of(VIEWER)
    user.user.user_permissions.add(Permission.objects.get(codename="add_apitoken"))
    for scope in ("benefits:write", "benefits:read"):
        user.post("/admin/tenancy/apitoken/create/", {"name": "t", "days": 1, "scopes": [scope]})
    assert [token.scopes for token in ApiToken.objects.all()] == [["benefits:read"]]


def test_a_password_is_revealed_only_by_a_post_that_is_logged(postgres):
    operator, page = member_of(OPERATOR), f"/admin/tenancy/tenant/{postgres.tenant.pk}/reveal/"
    password = postgres.login.password.replace("'", "&#x27;")
    assert password not in operator.get(page).text
    shown = operator.post(page)
    assert password in shown.text
    assert "no-store" in shown["Cache-Control"]
    assert last_line("tenant.reveal")[0] == f"console:{operator.user}"
    postgres.assert_no_secret_in()
    assert operator.get("/admin/tenancy/tenant/?encrypted_password__gt=g").status_code == 400


def test_the_log_says_who_acted_from_the_console_a_command_or_the_api(pair, console, tmp_path):
    call_command("servers", "add", "three", "--url", f"sqlite:///{tmp_path / 'three'}")
    assert last_line("server.add")[0].startswith("cli:")
    console.post(f"/admin/tenancy/server/{Server.objects.get(name='three').pk}/remove/")
    assert last_line("server.remove") == ("console:operator", 'Unregistered server "three".')
    bearer("benefits:write").delete("/api/v1/tenants/acme/benefits/diez/")
    actor, message = last_line("benefits.change")
    assert (actor[:8], message) == ("api:tool", 'Version 2: Deleted benefit "diez".')
    assert "api:tool" in console.get(f"/admin/tenancy/tenant/{pair[0].pk}/change/").text


@pytest.fixture
def log_in(control):
    User.objects.create_superuser("ana", password="right")

    def attempt(password, address="192.0.2.1", **headers):
        form = {"username": "ana", "password": password}
        return Client(REMOTE_ADDR=address).post("/admin/login/", form, headers=headers)

    return attempt


def test_five_wrong_passwords_close_the_login_for_that_address_for_a_while(log_in):
    tries = [log_in("wrong", x_forwarded_for=f"192.0.2.{n}").status_code for n in range(10, 15)]
    assert tries == [200, 200, 200, 200, 429]
    refused = log_in("right")
    assert (refused.status_code, "Try again in 15 minutes" in refused.text) == (429, True)
    assert "wrong" not in repr(AccessAttempt.objects.values())
    assert log_in("right", "192.0.2.2").status_code == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert log_in("right").status_code == 302


def test_behind_a_proxy_the_throttle_counts_by_the_address_that_the_proxy_saw(log_in, settings):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    for n in range(5):
        log_in("wrong", x_forwarded_for=f"192.0.2.{n}, 198.51.100.7")
    assert log_in("right", x_forwarded_for="198.51.100.7").status_code == 429
    assert log_in("right", x_forwarded_for="198.51.100.8").status_code == 302
