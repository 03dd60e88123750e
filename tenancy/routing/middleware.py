from collections.abc import Callable, Iterable, Iterator
from typing import cast

from django.db import Error as DatabaseError
from django.http import (
    FileResponse,
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    JsonResponse,
    StreamingHttpResponse,
)
from django.http.request import split_domain_port
from django.utils.cache import add_never_cache_headers, patch_vary_headers

from tenancy.conf import conf
from tenancy.errors import TenantNotFound, TenantSuspended, TenantUnavailable, XoloError
from tenancy.models.tenants import DEFAULT_MESSAGE
from tenancy.routing.context import admit, is_outdated, use_route
from tenancy.routing.directory import Route, directory

STATUS = {TenantNotFound: 404, TenantSuspended: 403, TenantUnavailable: 503}


def find_route(request: HttpRequest) -> Route | None:
    """The host name wins, so that a header cannot lead one tenant's site to another's data."""
    host, _ = split_domain_port(request.get_host())
    label, _, domain = host.partition(".")
    under_domain = bool(domain) and domain == conf.TENANT_DOMAIN.lower()
    if under_domain and (route := directory.find("slug", label)):
        return route
    if route := directory.find("hostname", host):
        return route
    if slug := conf.TENANT_HEADER and request.headers.get(conf.TENANT_HEADER):
        if slug.isprintable() and (route := directory.find("slug", slug)):
            return route
    elif not under_domain or label == "www":
        return None
    raise TenantNotFound("There is no such account.")


def refuse(request: HttpRequest, error: XoloError) -> HttpResponse:
    status = STATUS[type(error)]
    if request.get_preferred_type(["text/plain", "application/json"]) == "application/json":
        response: HttpResponse = JsonResponse({"code": error.code, "message": error.message})
    else:
        response = HttpResponse(error.message, "text/plain; charset=utf-8")
    response.status_code = status
    if status == 503:
        response["Retry-After"] = str(conf.RETRY_AFTER_SECONDS)
    add_never_cache_headers(response)
    return response


def within(route: Route, chunks: Iterable[bytes]) -> Iterator[bytes]:
    with use_route(route):
        yield from chunks


class TenantMiddleware:
    """Runs a request inside its tenant, as `request.tenant`. That is None if it names no tenant."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self._respond(request)
        if conf.TENANT_HEADER:
            # Otherwise a cache would serve one tenant's page to another.
            patch_vary_headers(response, [conf.TENANT_HEADER])
        return response

    def _respond(self, request: HttpRequest) -> HttpResponseBase:
        vars(request)["tenant"] = None
        try:
            if route := find_route(request):
                route = admit(route)
        except (TenantNotFound, TenantSuspended, TenantUnavailable) as error:
            return refuse(request, error)
        if route is None:
            return self.get_response(request)
        with use_route(route) as context:
            vars(request)["tenant"] = context
            response = self.get_response(request)
        # A generator runs after the view has returned. A file needs no tenant.
        if (
            isinstance(response, StreamingHttpResponse)
            and not isinstance(response, FileResponse)
            and not response.is_async
        ):
            response.streaming_content = within(
                route, cast(Iterator[bytes], response.streaming_content)
            )
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, TenantSuspended | TenantUnavailable):
            return refuse(request, error)
        context = vars(request).get("tenant")
        # A request that outlasted the drain meets the fence. It should be retried, not reported.
        if context and isinstance(error, DatabaseError) and is_outdated(context.route, error):
            now = directory.find("slug", context.slug)
            return refuse(request, TenantUnavailable((now and now.message) or DEFAULT_MESSAGE))
        return None
