"""The console's frame in Chromium: keyboard, languages, themes and a narrow screen."""

import json
import urllib.request

import pytest
from playwright.sync_api import expect

from beneficios.models import Benefit
from tenancy import tenants
from tenancy.jobs import queue
from tenancy.models import ApiToken, Server
from tenancy.templatetags.console import page_of
from tests.beneficios.conftest import new_shop, resolver, shop  # noqa: F401
from tests.beneficios.examples import request
from tests.console.pages import eventful_fleet, every_page
from tests.support.servers import wait_for


def tab_to(page, text):
    page.wait_for_load_state()
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate(
            """text => (document.activeElement.labels?.[0] ?? document.activeElement)
                .innerText.trim() === text""",
            text,
        ):
            return
    pytest.fail(f"Tab never reaches {text}")


def follow(page, text):
    tab_to(page, text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


@pytest.mark.slow
def test_by_keyboard_alone_a_server_is_registered_and_a_tenant_moved_and_activated(
    xolo, page, sqlite, tmp_path
):
    tenants.set_status(sqlite.slug, "maintenance")
    page.goto(xolo.serve().url)
    tab_to(page, "Skip to the content")
    page.keyboard.press("Enter")
    follow(page, "Register one")
    for label, text in (("Name", "new"), ("Engine", "SQLite"), ("Database or folder", tmp_path)):
        tab_to(page, label)
        page.keyboard.type(str(text))
    follow(page, "Test and save")

    page.keyboard.press("Control+k")
    with page.expect_navigation():
        page.keyboard.type(f"{sqlite.slug}\n")
    follow(page, sqlite.slug)
    follow(page, "Move")
    tab_to(page, "Move to")
    page.keyboard.type("new")
    follow(page, "Run the preflight")
    follow(page, "Move to new now")
    page.locator("h2", has_text="succeeded").wait_for()
    assert (sqlite.tenant.server.name, sqlite.tenant.status) == ("new", "maintenance")

    follow(page, "Overview")
    follow(page, sqlite.slug)
    follow(page, "Activate")
    follow(page, "Activate")
    expect(page.locator("h2")).to_contain_text("active")
    assert sqlite.tenant.status == "active"


@pytest.mark.slow
def test_a_jobs_page_keeps_the_focus_and_says_when_it_is_out_of_date(xolo, page, sqlite):
    web = xolo.serve()
    job = queue.in_background(sqlite.request(drain_ms=600_000))
    page.goto(web.url + page_of(job))
    expect(page.locator("[aria-current=step]")).to_contain_text("drain", timeout=60_000)
    tab_to(page, "Cancel job")
    job.log.create(operation="test", message="A later line.")
    page.get_by_text("A later line.").wait_for()
    expect(page.get_by_role("link", name="Cancel job")).to_be_focused()

    page.context.set_offline(True)
    page.get_by_text("may be out of date").wait_for()
    page.context.set_offline(False)
    page.get_by_text("may be out of date").wait_for(state="hidden")


def test_a_benefit_edited_in_spanish_changes_the_resolvers_answer(shop, xolo, page):  # noqa: F811
    web = xolo.serve()

    def discount():
        body, headers = json.dumps(request()).encode(), {"Authorization": f"Bearer {shop.key}"}
        with urllib.request.urlopen(
            urllib.request.Request(f"{web.url}/resolver", body, headers)
        ) as answer:
            return json.load(answer)["discount"]

    page.goto(web.url + page_of(Benefit.objects.get()))
    follow(page, "Español")
    assert discount() == "100.00"
    follow(page, "Editar")
    page.get_by_label("Porcentaje").fill("250")
    follow(page, "Guardar")
    page.get_by_text("Debe ser como máximo 100.").wait_for()
    page.get_by_label("Porcentaje").fill("12,5")
    follow(page, "Guardar")
    page.get_by_text('Se guardó el beneficio "diez". Ya está vigente.').wait_for()
    wait_for(lambda: discount() == "125.00")


@pytest.mark.usefixtures("resolver")
@pytest.mark.slow
def test_every_page_fits_a_phone_in_the_dark_and_asks_no_other_host(xolo, page, console, tmp_path):
    acme, _ = eventful_fleet(tmp_path)
    Server.objects.filter(name="one").update(name="n" * 63)
    # One page for each template.
    addresses = {repr(each.template_name): at for at, each in every_page(console, acme).items()}
    web, faults = xolo.serve(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda sent: sent.url.startswith(web.url) or faults.append(sent.url))
    page.on("response", lambda answer: answer.status < 400 or faults.append(answer.url))
    page.set_viewport_size({"width": 360, "height": 700})
    page.set_extra_http_headers({"Accept-Language": "es"})

    page.goto(web.url)
    expect(page.get_by_role("link", name="Trabajos", exact=True)).to_be_hidden()
    page.get_by_role("button", name="Menú", exact=True).press("Enter")
    tab_to(page, "Oscuro")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Menú", exact=True)).to_be_focused()
    assert page.request.get(web.url + page.locator("link[rel=icon]").get_attribute("href")).ok

    for address in addresses.values():
        page.goto(web.url + address)
        expect(page.locator("html")).to_have_class("dark")
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append(f"{address} is too wide")
    assert len(addresses) > 25
    assert faults == []


@pytest.mark.slow
def test_reloading_a_new_secret_issues_no_second_one(xolo, page):
    page.goto(f"{xolo.web().url}/admin/tenancy/apitoken/create/")
    page.get_by_label("Name").fill("tool")
    page.get_by_label("lookup:read").check()
    page.get_by_role("button", name="Create a token").click()
    expect(page.get_by_label("The secret")).to_be_visible()
    page.reload()
    assert ApiToken.objects.count() == 1
