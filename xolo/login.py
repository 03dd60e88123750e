"""What django-axes needs to throttle the console's login."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext
from unfold.forms import AuthenticationForm


def client_address(request: HttpRequest) -> str | None:
    """Only the last entry of X-Forwarded-For is the proxy's word. The client writes the others."""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()
    if settings.SECURE_PROXY_SSL_HEADER and "%" not in forwarded:
        with suppress(ValueError):
            return str(ip_address(forwarded))
    return request.META.get("REMOTE_ADDR") or None


class LoginForm(AuthenticationForm):  # type: ignore[misc]
    def get_invalid_login_error(self) -> Any:
        if not getattr(self.request, "axes_locked_out", False):
            return super().get_invalid_login_error()
        return ValidationError(
            gettext("Too many failed attempts. Try again in %(minutes)d minutes."),
            params={"minutes": settings.AXES_COOLOFF_TIME.total_seconds() // 60},
        )


def locked_out(request: HttpRequest, login_page: HttpResponse, credentials: Any) -> HttpResponse:
    login_page.status_code = 429
    login_page["Retry-After"] = int(settings.AXES_COOLOFF_TIME.total_seconds())
    return login_page
