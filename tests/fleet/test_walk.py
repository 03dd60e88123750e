"""Every route, with every role. The routes come from the URL configuration, so a new page is
walked without being listed here."""

import re
from contextlib import contextmanager

import pytest
from django.db import connection
from django.test import Client

from tenancy.admin.base import Action
from tenancy.api.base import ApiView
from tenancy.scopes import SCOPES
from tests.beneficios.conftest import resolver  # noqa: F401
from tests.fleet.world import bearer, member_of, populate, routes
from xolo.roles import EDITOR, OPERATOR, VIEWER

PUBLIC = {"/", "/admin/login/", "/admin/language/", "/healthz", "/readyz"}
ANY_STAFF = re.compile(
    r"/admin/(|password_change/(done/)?|jsi18n/|search/)|/api/v1/(docs/|openapi.json)"
)
READING = re.compile(
    r"/admin/(?!auth/|logout/|autocomplete/)\w+/(\w+/(<path:object_id>/(change|history)/)?)?"
)
KEPT_FROM_EDITORS = re.compile(r"resolverkey|/(key|enable|retention)/")
WRITES = re.compile(r"\s*(INSERT|UPDATE|DELETE|REPLACE|CREATE|DROP|ALTER)", re.IGNORECASE)


@contextmanager
def nothing_changes(folder):
    def files():
        return {file: file.read_bytes() for file in folder.rglob("*.sqlite3")}

    def refuse_writes(execute, sql, *arguments):
        assert not WRITES.match(sql), sql
        return execute(sql, *arguments)

    before = files()
    with connection.execute_wrapper(refuse_writes):
        yield
    assert files() == before


def is_refusal(response):
    to_login = response.status_code == 302 and response.url.startswith("/admin/login/")
    # Django sends a user home from a row that it cannot find, and from the log-out page.
    home = response.status_code == 302 and response.url == "/admin/"
    return to_login or home or response.status_code in (401, 403, 404, 405)


def is_action(route):
    return issubclass(route.handler or object, Action)


def should_open(role, route, own):
    """The policy of docs/access.md, written without asking the groups what they hold."""
    if role == "anonymous":
        return False
    if ANY_STAFF.fullmatch(route.pattern):
        return True
    if route.pattern.endswith("/profile/"):
        # Only a superuser edits a profile, which holds SQL.
        return False
    reading = bool(READING.fullmatch(route.pattern)) and "/nowhere/" not in route.pattern
    if is_action(route):
        reading = ".view_" in route.handler.permission
    if role == EDITOR:
        theirs = route.pattern.startswith("/admin/beneficios/") and (own or not route.names_a_row)
        return (
            theirs and (reading or is_action(route)) and not KEPT_FROM_EDITORS.search(route.pattern)
        )
    return {"no role": False, VIEWER: reading, OPERATOR: reading or is_action(route)}[role]


@pytest.mark.usefixtures("resolver")
def test_every_route_opens_only_to_its_roles_and_no_get_changes_anything(tmp_path):
    acme, globex = populate(tmp_path)
    clients = {"anonymous": Client(), "no role": member_of(tenants=[acme])}
    clients |= {role: member_of(role, tenants=[acme]) for role in (VIEWER, EDITOR, OPERATOR)}
    everything = list(routes())
    assert sum(map(is_action, everything)) > 40
    wrong = []
    with nothing_changes(tmp_path):
        for route in (route for route in everything if route.pattern not in PUBLIC):
            for role, client in clients.items():
                for tenant in (acme, globex) if role == EDITOR and route.names_a_row else (acme,):
                    address = route.address(tenant)
                    response = client.get(address)
                    if role == EDITOR and b"globex" in response.getvalue():
                        wrong.append(f"{address} names another tenant to an editor")
                    if route.pattern.endswith("<path:object_id>/"):
                        # Django's old address, which only leads to the page.
                        continue
                    if not should_open(role, route, tenant == acme):
                        posted = response if "logout" in address else client.post(address)
                        if not (is_refusal(response) and is_refusal(posted)):
                            wrong.append(f"{address} is open to {role}")
                    # Some actions are about something that this fleet does not have.
                    elif response.status_code not in (200, 404 if is_action(route) else 200):
                        wrong.append(f"{address} gives {role} {response.status_code}")
        for address in PUBLIC:
            assert Client().get(address).status_code in (200, 302, 503)
    assert not wrong, "\n".join(wrong)


@pytest.mark.usefixtures("resolver")
def test_every_api_route_needs_its_scope_and_keeps_a_token_to_its_tenant(tmp_path):
    acme, globex = populate(tmp_path)
    views = [route for route in routes() if issubclass(route.handler or object, ApiView)]
    scoped = [route for route in views if route.handler.read_scope or route.handler.write_scope]
    assert {route.pattern for route in views if route not in scoped} <= {
        "/api/v1/", "/api/v1/nowhere/", "/api/v1/openapi.json",
    }  # fmt: skip
    only = {scope: bearer(scope) for scope in SCOPES}
    all_but = {scope: bearer(*SCOPES.keys() - {scope}) for scope in SCOPES}
    limited = bearer(*(name for name, scope in SCOPES.items() if scope.per_tenant), tenant=acme)
    with nothing_changes(tmp_path):
        assert is_refusal(all_but["metrics:read"].get("/admin/"))
        for route in scoped:
            for method in ("get", "post", "put", "patch", "delete"):
                if not hasattr(route.handler, method):
                    continue
                scope = route.handler.read_scope if method == "get" else route.handler.write_scope
                assert scope.endswith(":read") == (method == "get"), route
                ours, theirs = route.address(acme), route.address(globex)
                assert Client().generic(method, ours).status_code == 401, ours
                assert all_but[scope].generic(method, ours).status_code == 403, ours
                if route.names_a_row:
                    assert limited.generic(method, theirs).status_code in (403, 404), theirs
                if method == "get":
                    assert only[scope].get(ours).status_code == 200, ours
                    page = limited.get(ours)
                    assert page.status_code == (200 if SCOPES[scope].per_tenant else 403), ours
                    assert "globex" not in page.text, ours
