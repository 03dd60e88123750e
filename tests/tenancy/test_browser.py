"""The console in Chromium, with real workers behind it."""

import pytest

from tenancy.jobs import queue
from tenancy.models import Job, KeptCopy, Tenant


def press(page, name):
    page.get_by_role("link", name=name, exact=True).or_(
        page.get_by_role("button", name=name, exact=True)
    ).locator("visible=true").first.click()


@pytest.mark.slow
def test_an_operator_registers_servers_adopts_pagila_and_moves_it(
    xolo, page, pg_one, pg_two, samples, unique, redis_server
):
    pg_one.sql(f"CREATE DATABASE {unique}")
    for part in ("schema", "data"):
        pg_one.psql((samples / "pagila" / f"pagila-{part}.sql").read_text(), unique)
    web = xolo.serve(XOLO_REDIS_URL=redis_server.url)
    for name, server in (("one", pg_one), ("two", pg_two)):
        page.goto(web.url)
        press(page, "Register one")
        page.get_by_label("Name", exact=True).fill(name)
        page.get_by_label("Host").fill("127.0.0.1")
        page.get_by_label("Port").fill(str(server.port))
        page.get_by_label("Admin user").fill("postgres")
        page.get_by_label("Admin password").fill(server.password)
        press(page, "Test and save")
        page.get_by_text(f'Saved server "{name}"').wait_for()

    page.goto(f"{web.url}/admin/tenancy/tenant/")
    press(page, "Adopt a database")
    page.get_by_label("Slug").fill("pagila")
    page.get_by_label("Server", exact=True).select_option(index=1)
    page.get_by_label("Database").fill(unique)
    press(page, "Adopt a database")
    press(page, "Move")
    page.get_by_label("Move to").select_option(index=1)
    press(page, "Run the preflight")
    page.get_by_text("Nothing blocks the move.").wait_for()
    assert not Job.objects.exists()
    press(page, "Move to two now")

    # No reload: the page follows the job by itself.
    page.locator("h2", has_text="succeeded").wait_for()
    assert page.get_by_role("row", name="rental 16,044 copied").count() == 1
    assert Tenant.objects.get().server.name == "two"
    assert pg_two.sql("SELECT count(*) FROM payment", unique) == [(16049,)]

    press(page, "pagila")
    press(page, "Drop copy")
    page.get_by_label("Its name").fill(unique)
    press(page, "Drop copy")
    page.locator("h2", has_text="succeeded").wait_for()
    page.goto(f"{web.url}/admin/tenancy/tenant/")
    page.goto(web.url)
    assert not KeptCopy.objects.exists()
    assert unique not in pg_one.databases()
    assert pg_one.password not in web.stderr


def test_an_operator_cancels_a_running_move(xolo, page, sqlite):
    web = xolo.serve()
    job = queue.in_background(sqlite.request(drain_ms=600_000))
    page.goto(f"{web.url}/admin/tenancy/job/{job.pk}/change/")
    page.get_by_text("Waiting 600000 ms").wait_for()
    press(page, "Cancel job")
    press(page, "Cancel job")
    page.locator("h2", has_text="cancelled").wait_for()
    sqlite.assert_lives_on(sqlite.source)
