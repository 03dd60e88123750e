from django.urls import URLPattern, URLResolver, path, re_path
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy.api.base import ApiView


class Root(ApiView):
    """Says what the caller's token may do."""

    def check_permissions(self, request: Request) -> None:
        pass

    def get(self, request: Request) -> Response:
        return Response({"token": self.token.as_dict()})


class NoSuchRoute(ApiView):
    def check_permissions(self, request: Request) -> None:
        raise exceptions.NotFound("There is no such route.")


def api_routes(*routes: URLPattern | URLResolver) -> list[URLPattern | URLResolver]:
    """Everything under /api/v1/, with other apps' routes."""
    return [path("", Root.as_view()), *routes, re_path("", NoSuchRoute.as_view())]
