import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.test import Client
from django.urls import reverse

from tenancy import tenants
from tenancy.jobs import queue
from tenancy.models import Job, KeptCopy, LogEntry, Server, Tenant

MODELS = [Server, Tenant, Job, KeptCopy, LogEntry]


def url(row, action):
    arguments = [] if isinstance(row, type) else [row.pk]
    return reverse(f"admin:tenancy_{row._meta.model_name}_{action}", args=arguments)


def run_queued_job():
    job = Job.objects.get(state="queued")
    queue.run_if_queued(job.pk)
    job.refresh_from_db()
    return job


def every_page():
    """Each address with the permission that it needs."""
    for model in MODELS:
        row, view = model.objects.last(), f"tenancy.view_{model._meta.model_name}"
        yield from [(url(model, "changelist"), view), (url(row, "change"), view)]
        pages = admin.site.get_model_admin(model)
        yield from ((url(model, action.name), action.permission) for action in pages.list_actions)
        yield from ((url(row, action.name), action.permission) for action in pages.page_actions)


def everything():
    return [list(model.objects.values()) for model in MODELS]


def test_every_page_needs_its_permission_and_no_get_changes_anything(postgres):
    postgres.moved()
    staff, client = User.objects.create_user("staff", is_staff=True), Client()
    client.force_login(staff)
    before = everything()
    for address, permission in every_page():
        staff.user_permissions.clear()
        assert Client().get(address).status_code == 302
        assert (client.get(address).status_code, client.post(address).status_code) == (403, 403)
        app, codename = permission.split(".")
        staff.user_permissions.add(
            Permission.objects.get(content_type__app_label=app, codename=codename)
        )
        page = client.get(address, follow=True)
        assert page.status_code == 200, address
        postgres.assert_no_secret_in(page.text)
    assert everything() == before


def test_djangos_own_forms_are_closed_even_to_a_superuser(sqlite, console):
    assert console.get(url(Tenant, "add")).status_code == 403
    assert console.post(url(sqlite.tenant, "delete"), {"post": "yes"}).status_code == 403
    console.post(url(sqlite.tenant, "change"), {"status": "suspended"})
    assert sqlite.tenant.status == "active"


def test_a_move_starts_only_after_the_preflight_of_that_very_target(sqlite, console):
    form = {"target": sqlite.target.server.pk, "drain_ms": 0, "jobs": 1}
    for extra in ({}, {"confirmed": "one"}):
        assert "in 2 tables" in console.post(url(sqlite.tenant, "move"), form | extra).text
    assert not Job.objects.exists()
    page = console.post(url(sqlite.tenant, "move"), form | {"confirmed": "two"}, follow=True)
    assert "Waiting for a worker" in page.text
    assert run_queued_job().actor == "console:operator"
    sqlite.assert_lives_on(sqlite.target)


def test_a_blocked_move_has_no_button(sqlite, console):
    Server.objects.filter(name="two").update(max_tenants=0)
    form = {"target": sqlite.target.server.pk, "drain_ms": 0, "jobs": 1}
    page = console.post(url(sqlite.tenant, "move"), form).text
    assert "is full" in page
    assert 'name="confirmed"' not in page


def test_activate_is_refused_while_a_job_holds_the_tenant(sqlite, console):
    console.post(url(sqlite.tenant, "maintenance"), {"message": "<script>alert(1)</script>"})
    page = console.get(url(sqlite.tenant, "change")).text
    assert url(sqlite.tenant, "activate") in page
    assert "<script>alert" not in page

    job = queue.in_background(sqlite.request())
    assert "TENANCY_LOCK_TIMEOUT" in console.post(url(sqlite.tenant, "activate")).text
    console.post(url(job, "cancel"))
    console.post(url(sqlite.tenant, "activate"))
    sqlite.assert_lives_on(sqlite.source)


def test_a_tenant_is_created_and_then_dropped_by_its_typed_name(sqlite_sites, console):
    assert "lower-case" in console.post(url(Tenant, "create"), {"slug": "Not A Slug"}).text
    console.post(url(Tenant, "create"), {"slug": "acme"})
    assert run_queued_job().state == "succeeded"
    tenant = tenants.get_tenant("acme")
    assert "nothing was dropped" in console.post(url(tenant, "drop"), {"typed": "acme"}).text
    console.post(url(tenant, "drop"), {"typed": "acme.sqlite3"})
    assert "dropped its database" in console.get(url(run_queued_job(), "change")).text
    assert sqlite_sites[0].contents() == set()


@pytest.mark.parametrize(
    ("change", "saved"), [({"max_tenants": 5}, True), ({"host": "localhost"}, False)]
)
def test_a_stored_password_is_kept_but_never_sent_to_a_new_address(
    postgres_sites, console, change, saved
):
    server = postgres_sites[0].server
    form = {
        name: getattr(server, name) for name in ("host", "port", "admin_user", "path", "sslmode")
    }
    page = console.post(url(server, "edit"), form | change, follow=True).text
    assert ("Saved server" in page, "password again" in page) == (saved, not saved)


def test_a_refused_form_does_not_send_the_password_back(control, console, pg_one):
    form = {"name": "pg", "engine": "postgres", "host": "127.0.0.1", "port": pg_one.port}
    page = console.post(url(Server, "register"), form | {"admin_user": "x", "password": "hunter2"})
    assert "password authentication failed" in page.text
    assert "hunter2" not in page.text
