import csv
import io
import re
import shlex
import subprocess

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse
from django.utils.text import capfirst

from beneficios import editors
from beneficios.audit import reading
from beneficios.configuration import revisions
from beneficios.models import (
    Benefit,
    Branch,
    CustomerType,
    Program,
    ResolverKey,
    Revision,
    TenantBenefits,
)
from tenancy import credentials
from tenancy.models import ApiToken
from tenancy.tenants import set_status
from tests.beneficios.conftest import consume
from tests.beneficios.examples import EVERYTHING, benefit, document
from tests.beneficios.test_sheets import SPANISH
from tests.support.servers import wait_for

VIEWED_WITH = {
    TenantBenefits: "beneficios.view_benefit",
    Revision: "beneficios.view_benefit",
    Benefit: "beneficios.view_benefit",
    Branch: "beneficios.view_branch",
    CustomerType: "beneficios.view_customertype",
    ResolverKey: "beneficios.view_resolverkey",
    ApiToken: "tenancy.view_apitoken",
}


def url(row, action="change"):
    arguments = [] if isinstance(row, type) else [row.pk]
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{action}", args=arguments)


def home(shop, action="change"):
    return url(TenantBenefits(pk=shop.tenant.pk), action)


def every_page():
    # The pages are registered when the URLs are first used.
    reverse("admin:index")
    for model, view in VIEWED_WITH.items():
        row, pages = model.objects.last(), admin.site.get_model_admin(model)
        yield from [(url(model, "changelist"), view), (url(row), view)]
        yield from ((url(model, action.name), action.permission) for action in pages.list_actions)
        yield from ((url(row, action.name), action.permission) for action in pages.page_actions)


def everything():
    models = [*apps.get_app_config("beneficios").get_models(), ApiToken]
    return [list(model.objects.values()) for model in models if model._meta.managed]


def test_every_page_needs_its_permission_and_no_get_changes_anything(shop):
    shop.load(document(benefit(name="<script>alert(1)</script>")))
    credentials.issue_token("tool", ["benefits:read"])
    staff, client = User.objects.create_user("staff", is_staff=True), Client()
    client.force_login(staff)
    editors.assign(staff, [shop.tenant])
    before = everything()
    for address, permission in every_page():
        staff.user_permissions.clear()
        assert Client().get(address).status_code == 302
        assert (client.get(address).status_code, client.post(address).status_code) == (403, 403)
        app, codename = permission.split(".")
        staff.user_permissions.add(
            Permission.objects.get(content_type__app_label=app, codename=codename)
        )
        page = client.get(address)
        assert page.status_code == 200, address
        assert shop.key not in page.text
        assert "<script>alert" not in page.text
    assert everything() == before


def test_a_form_explains_its_errors_and_offers_only_its_tenants_rows(shop, new_shop, console):
    new_shop("globex").load({"branches": [{"code": "theirs", "name": "T", "timezone": "UTC"}]})
    assert "theirs" not in console.get(home(shop, "add-benefit")).text
    for fields, named, says in (
        ({"branches": ["theirs"]}, "branches", "not one of the available"),
        ({"period_cap": "500"}, "period", "Is required with a period cap"),
        ({"min_amount": "13.500"}, "min_amount", "Write 13500 or 13.5"),
        ({"code": "DIEZ"}, "code", "already exists"),
    ):
        page = console.post(home(shop, "add-benefit"), benefit("x") | fields)
        assert says in capfirst(page.context["form"].errors[named][0])
    assert shop.version == 1


def test_saving_a_form_untouched_changes_nothing_and_a_stale_one_is_refused(shop, console):
    shop.load(EVERYTHING)
    for row in (*Branch.objects.all(), *CustomerType.objects.all(), *Benefit.objects.all()):
        shown = console.get(url(row, "edit")).context["form"].initial
        form = {name: value for name, value in shown.items() if value not in (None, False)}
        assert console.post(url(row, "edit"), form).status_code == 302
    assert shop.version == 2
    console.post(url(row, "edit"), form | {"name": "Mine"})
    assert "Somebody has changed it" in console.post(url(row, "edit"), form).text
    assert (shop.version, Revision.objects.first().actor) == (3, "console:operator")
    assert "is listed by" in console.post(url(Branch.objects.first(), "remove")).text
    console.post(url(row, "remove"))
    assert len(shop.configuration.benefits) == 3


def test_a_row_broken_by_sql_is_pointed_out_and_can_be_mended(shop, console):
    Benefit.objects.update(percent=500, payment_methods=[{"wallet": "modo"}, 3])
    revisions.publish_unsignalled()
    assert "keeps the last good version" in console.get(home(shop)).text
    assert console.get(url(Benefit.objects.get(), "edit")).status_code == 200
    console.post(url(Benefit.objects.get(), "edit"), benefit(percent="20", active=True))
    assert (shop.pay()["discount"], Program.objects.get().problem) == ("200.00", "")


def test_an_import_makes_only_the_changes_that_were_previewed(shop, console):
    upload = SimpleUploadedFile("marzo.csv", b"code;percent\ndiez;20")
    preview = console.post(home(shop, "import"), {"file": upload}).context
    form = {"kept": preview["kept"], "kept_name": "marzo.csv", "confirmed": preview["digest"]}
    shop.load(document(benefit(percent="15")))
    again = console.post(home(shop, "import"), form)
    assert ("no longer those that you saw" in again.text, shop.version) == (True, 2)
    console.post(home(shop, "import"), form | {"confirmed": again.context["digest"]})
    assert shop.configuration.benefits[0].percent == 20
    assert "Choose a file" in console.post(home(shop, "import")).text
    assert console.get(home(shop, "export"), {"format": "json"}).json()["benefits"] == [
        benefit(percent="20")
    ]


def test_the_audit_is_searched_charted_and_exported(shop, console):
    shop.pay(transaction_id="=cmd|<b>", amount="2000")
    # As a till with fields of fixed width sends it.
    shop.pay(transaction_id="t-2   ")
    shop.pay(transaction_id="t-3", currency="CLP")
    consume()
    page = console.get(home(shop, "audit"))
    assert [(chart.title, chart.total) for chart in page.context["charts"]] == [
        ("Decisions", "3"),
        ("Savings quoted, ARS", "300.00"),
        ("Savings quoted, CLP", "0"),
    ]
    assert "cmd|<b>" not in page.text
    [found] = console.get(home(shop, "audit"), {"transaction": "t-2"}).context["rows"]
    assert (found["answer"].transaction_id, found["answer"].discount) == ("t-2   ", "100.00")
    assert len([*reading.every_decision(shop.tenant, reading.Search("t-2   "))]) == 1
    download = console.get(home(shop, "audit"), {"csv": 1}).getvalue().decode("utf-8-sig")
    rows = [
        (row["transaction_id"], row["discount"]) for row in csv.DictReader(io.StringIO(download))
    ]
    assert rows == [("'=cmd|<b>", "200.00"), ("t-2", "100.00"), ("t-3", "0")]
    set_status("acme", "maintenance", "Back at noon")
    for query in ({}, {"csv": 1}):
        closed = console.get(home(shop, "audit"), query)
        assert (closed.status_code, "Back at noon" in closed.text) == (503, True)


def test_a_key_and_a_token_are_shown_once_and_can_be_revoked(new_shop, console):
    shop = new_shop("acme")
    shop.load(document(benefit()))
    shop.key = console.post(home(shop, "key"), {"name": "till"}).context["secret"]
    shop.pay()
    assert shop.key not in console.get(home(shop)).text + str(console.cookies)
    console.post(url(ResolverKey.objects.get(), "revoke"))
    assert shop.post().status_code == 401
    form = {"name": "tool", "days": 1, "scopes": ["benefits:read"], "tenant": "acme"}
    secret = console.post(url(ApiToken, "create"), form).context["secret"]
    assert (
        Client().get("/api/v1/", headers={"Authorization": f"Bearer {secret}"}).status_code == 200
    )
    console.post(home(shop, "retention"), {"days": 30})
    assert Program.objects.get().retention_days == 30


@pytest.mark.slow
def test_an_operator_edits_imports_simulates_and_restores_in_a_browser(shop, xolo, page, tmp_path):
    served, requested = xolo.serve(), []
    page.on("request", lambda request: requested.append(request.url))

    def click(name, role="link"):
        page.locator("#xolo-page").get_by_role(role, name=name, exact=True).click()
        page.wait_for_load_state()

    def says(text):
        page.get_by_text(text).first.wait_for()

    page.goto(served.url + url(shop.tenant))
    click("Manage benefits")
    click("Add a benefit")
    for label, value in (("Code", "socios"), ("Name", "Socios"), ("Percent", "250")):
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_label("Socios (socio)").check()
    click("Save", "button")
    says("Must be at most 100.")
    page.get_by_label("Percent").fill("25,5")
    click("Save", "button")

    click("Import")
    (sheet := tmp_path / "marzo.csv").write_bytes(SPANISH.encode("cp1252"))
    page.get_by_label("File", exact=True).set_input_files(sheet)
    click("Preview", "button")
    says("Miércoles ñ")
    click("Import these changes", "button")

    click("Simulate a payment")
    page.get_by_label("Socios").check()
    click("Simulate", "button")
    says("ARS 7450.00")
    says("socios saves more: 2550.00.")
    says("Only with wallet=modo + funding=debit.")
    click("Back")

    click("Version 1")
    says("What restoring it would change: 3 deleted.")
    click("Restore this version", "button")
    says("Restored version 1")
    assert [each.code for each in shop.configuration.benefits] == ["diez"]
    assert all(address.startswith((served.url, "data:")) for address in requested)


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_the_demos_curl_gets_a_discount_that_shows_in_the_console(xolo, page, tmp_path):
    xolo.environment |= {"XOLO_HOME": str(tmp_path), "XOLO_TENANT_APPS": ""}
    xolo("migrate")
    served = xolo.serve()
    printed = xolo("demo", "--bind", served.url.removeprefix("http://")).stdout
    curl = shlex.split(re.search(r"^curl (.*\\\n)*.*", printed, re.M)[0].replace("\\\n", ""))
    wait_for(lambda: b'"discount":"1500.00"' in subprocess.run(curl, capture_output=True).stdout)
    wait_for(lambda: xolo("benefits", "audit", "acme").stdout)
    page.goto(re.search(r"http\S+/audit/", printed)[0])
    page.get_by_label("Username").fill("demo")
    page.get_by_label("Password").fill(re.search("Password: (.+)", printed)[1])
    page.get_by_role("button", name="Log in").click()
    assert "1500.00" in page.get_by_role("row").filter(has_text="demo-1").inner_text()
