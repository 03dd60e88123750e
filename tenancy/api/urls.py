from functools import cache
from typing import Any

from django.urls import URLPattern, URLResolver, path, re_path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy.api import applications, jobs, moves, servers, tenants
from tenancy.api.base import ApiView, route
from tenancy.api.description import Generator

TENANT = "tenants/<slug:slug>"
VIEWS: dict[str, type[ApiView]] = {
    f"{TENANT}/lookup": applications.LookUp,
    "events": applications.Events,
    "servers": servers.ServerList,
    "servers/<slug:name>": servers.ServerDetail,
    "servers/<slug:name>/test": servers.ServerTest,
    "tenants": tenants.TenantList,
    TENANT: tenants.TenantDetail,
    f"{TENANT}/adopt": tenants.Adopt,
    f"{TENANT}/status": tenants.Status,
    f"{TENANT}/hostname": tenants.Hostname,
    f"{TENANT}/credentials": tenants.Credentials,
    f"{TENANT}/log": tenants.TenantLog,
    f"{TENANT}/preflight": moves.Preflight,
    f"{TENANT}/moves": moves.Move,
    f"{TENANT}/drop": moves.Drop,
    "copies": moves.CopyList,
    "copies/<int:id>/drop": moves.DropCopy,
    "jobs": jobs.JobList,
    "jobs/<int:id>": jobs.JobDetail,
    "jobs/<int:id>/log": jobs.JobLog,
    "jobs/<int:id>/cancel": jobs.Cancel,
    "jobs/<int:id>/cutover": jobs.CutOver,
}


class Root(ApiView):
    tag = "token"

    def check_permissions(self, request: Request) -> None:
        pass

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """Say what the caller's token may do."""
        return Response({"token": self.token.as_dict()})


@cache
def description() -> Any:
    return Generator().get_schema(public=True)  # type: ignore[no-untyped-call]


class Description(ApiView):
    """For any token, and for whoever is logged in to the console."""

    schema = None

    def get_authenticators(self) -> Any:
        in_console = getattr(getattr(self.request, "user", None), "is_staff", False)
        return [] if in_console else super().get_authenticators()

    def check_permissions(self, request: Request) -> None:
        pass

    def get(self, request: Request) -> Response:
        return Response(description())


class NoSuchRoute(ApiView):
    schema = None

    def check_permissions(self, request: Request) -> None:
        raise exceptions.NotFound("There is no such route. /api/v1/openapi.json lists them.")


def api_routes(*routes: URLPattern | URLResolver) -> list[URLPattern | URLResolver]:
    """Everything under /api/v1/, with other apps' routes."""
    return [
        *(each for address, view in VIEWS.items() for each in route(address, view.as_view())),
        path("", Root.as_view(), name="api-root"),
        path("openapi.json", Description.as_view(), name="api-description"),
        *routes,
        re_path("", NoSuchRoute.as_view()),
    ]
