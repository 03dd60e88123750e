"""The resolver's peers, as gunicorn applications. Neither does any work."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

urlpatterns: list[Any] = []


def bare(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    environ["wsgi.input"].read()
    start_response("200 OK", [("Content-Type", "application/json"), ("Content-Length", "2")])
    return [b"{}"]


def stock_drf() -> Any:
    """The middleware of `startproject`, and a serializer of the four required fields."""
    from django.conf import settings
    from django.core.wsgi import get_wsgi_application

    settings.configure(
        SECRET_KEY="benchmark",
        ALLOWED_HOSTS=["*"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")],
        MIDDLEWARE=[
            "django.middleware.security.SecurityMiddleware",
            "django.contrib.sessions.middleware.SessionMiddleware",
            "django.middleware.common.CommonMiddleware",
            "django.middleware.csrf.CsrfViewMiddleware",
            "django.contrib.auth.middleware.AuthenticationMiddleware",
            "django.contrib.messages.middleware.MessageMiddleware",
            "django.middleware.clickjacking.XFrameOptionsMiddleware",
        ],
    )
    application = get_wsgi_application()

    from django.urls import path
    from rest_framework import serializers
    from rest_framework.request import Request
    from rest_framework.response import Response
    from rest_framework.views import APIView

    class Payment(serializers.Serializer[Any]):
        transaction_id = serializers.CharField()
        branch = serializers.CharField()
        amount = serializers.DecimalField(max_digits=15, decimal_places=2)
        currency = serializers.CharField()

    class Nothing(APIView):
        def post(self, request: Request) -> Response:
            Payment(data=request.data).is_valid(raise_exception=True)
            return Response({"discount": "0.00"})

    urlpatterns.append(path("resolver", Nothing.as_view()))
    return application
