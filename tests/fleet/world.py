"""Two tenants with a row of every kind, and every route that the URL configuration has."""

import json
import re
from functools import partial
from typing import NamedTuple

from django.apps import apps
from django.contrib.auth.models import Group, User
from django.test import Client
from django.urls import URLResolver, get_resolver
from django.urls.resolvers import RoutePattern

from beneficios import editors, programs
from beneficios.configuration import editing
from beneficios.sheets.importing import read_file
from beneficios.sheets.notation import Notation
from migrator import plans
from migrator.demo import create_demo_store
from tenancy import credentials
from tenancy.fleet import batches, health, migrating
from tenancy.jobs import queue
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.servers import add_server
from tenancy.tenants import adopt_tenant
from tests.beneficios.examples import benefit, document

PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
CODES = {"benefits": "diez", "branches": "centro", "customer-types": "socio"}


def populate(folder, slugs=("acme", "globex")):
    one, two = (add_server(name, f"sqlite:///{folder / name}") for name in ("one", "two"))
    tenants = []
    for slug in slugs:
        create_demo_store(folder / "one" / f"{slug}.sqlite3")
        tenants.append(tenant := adopt_tenant(slug, one, f"{slug}.sqlite3")[0])
        for request in (
            partial(request_move, slug, two, MoveOptions(drain_ms=0)),
            partial(plans.request_first_diagnosis, slug, None, "", "test"),
        ):
            assert (job := queue.inline(request)).state == "succeeded", job.error
        content = json.dumps(document(benefit(name=f"Only at {slug}"))).encode()
        editing.apply(tenant, *read_file(content, False, Notation()), "test", "Imported")
        programs.issue_key(tenant)
        credentials.issue_token("tool", ["benefits:read"], tenant)
    batches.cancel(migrating.start(migrating.choose(), 1).pk)
    (folder / "one" / "stray.sqlite3").touch()
    health.check(one)
    return tenants


def member_of(*roles, tenants=()):
    """A client that is logged in to the console."""
    user = User.objects.create_user(f"user{User.objects.count()}", is_staff=True)
    user.groups.set(Group.objects.get(name=role) for role in roles)
    editors.assign(user, tenants)
    client = Client()
    client.force_login(user)
    client.user = user
    return client


def bearer(*scopes, tenant=None):
    secret = credentials.issue_token("tool", scopes, tenant)[1]
    return Client(headers={"Authorization": f"Bearer {secret}"})


class Api:
    """`api("POST", "tenants", slug="acme")` sends its keywords as JSON."""

    def __init__(self, *scopes, tenant=None):
        self.client = bearer(*scopes, tenant=tenant)

    def __call__(self, method, route, key=None, **body):
        content, headers = json.dumps(body) if body else "", key and {"Idempotency-Key": key}
        address = f"/api/v1/{route}"
        return self.client.generic(method, address, content, "application/json", headers=headers)

    def rows(self, route):
        """Of every page."""
        found, address = [], f"/api/v1/{route}"
        while address:
            page = self.client.get(address).json()
            found, address = found + page["results"], page["next"]
        return found


def row_of(model, tenant):
    """The tenant's, if rows of that kind belong to one."""
    rows, fields = model._default_manager, {field.name for field in model._meta.fields}
    if isinstance(tenant, model._meta.concrete_model):
        return tenant
    for field, lookup in (("tenant", "tenant"), ("tenant_slug",) * 2, ("job", "job__tenant")):
        if field in fields:
            return rows.filter(**{lookup: tenant.slug if "slug" in field else tenant}).first()
    return rows.first()


class Route(NamedTuple):
    # As written in the URL configuration.
    pattern: str
    view: object

    @property
    def handler(self):
        return getattr(self.view, "view_class", None)

    @property
    def model(self):
        if found := re.match(r"/admin/(\w+)/(\w+)/", self.pattern):
            return apps.get_model(*found.groups())
        return getattr(self.handler, "model", None)

    @property
    def names_a_row(self):
        return "<" in self.pattern

    def address(self, tenant):
        def value(found):
            match found[1]:
                case "slug":
                    return tenant.slug
                case "code":
                    return CODES[self.pattern.split("/")[5]]
                case "name":
                    return "two"
            row = self.model and row_of(self.model, tenant)
            return str(row.pk if row else 1)

        return PARAMETER.sub(value, self.pattern)


def routes(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        pattern = str(entry.pattern)
        if not isinstance(entry.pattern, RoutePattern):
            # Django's index of an app, and the two that answer for any unknown address.
            choices = re.fullmatch(r"\^\(\?P<app_label>([\w|]+)\)/\$", pattern)
            assert choices or pattern in ("", "(?P<url>.*)$"), f"Cannot walk {pattern}"
            for name in choices[1].split("|") if choices else ["nowhere"]:
                yield Route(f"{prefix}{name}/", entry.callback)
        elif isinstance(entry, URLResolver):
            yield from routes(entry, prefix + pattern)
        else:
            yield Route(prefix + pattern, entry.callback)
