"""Tokens, scopes and the shape of an error. Set on the view, so DRF's settings stay the host's."""

import json
import logging
from collections.abc import Callable
from contextlib import ExitStack
from decimal import Decimal
from typing import IO, Any, ClassVar, TypeVar

from django.contrib.auth.models import AnonymousUser
from django.db import Error as DatabaseError
from django.db.models import Model, QuerySet
from django.urls import URLPattern, path
from django.utils.cache import add_never_cache_headers
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.parsers import BaseParser
from rest_framework.permissions import SAFE_METHODS
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from tenancy import errors
from tenancy.api.description import Operation
from tenancy.models import Tenant
from tenancy.models.log import acting_as
from tenancy.models.tokens import ApiToken, bearer_secret, digest_of
from tenancy.tenants import get_tenant

LARGEST_BODY = 1024 * 1024
# Every request runs it, and the ORM would take a millisecond to write it each time.
TOKEN_BY_DIGEST = """
    SELECT token.id, name, hint, scopes, expires_at, revoked_at, tenant_id, slug AS tenant_slug
    FROM tenancy_apitoken token LEFT JOIN tenancy_tenant tenant ON tenant.id = tenant_id
    WHERE digest = %s
"""
# An error that is not listed is the caller's: 400.
STATUS: dict[type[errors.XoloError], int] = {
    errors.TenantSuspended: 403,
    errors.TenantNotFound: 404,
    errors.ServerNotFound: 404,
    errors.AlreadyRegistered: 409,
    errors.NoServerAvailable: 409,
    errors.TenantLocked: 409,
    errors.WrongState: 409,
    errors.CursorExpired: 410,
    errors.EngineError: 424,
    errors.SecretUnreadable: 503,
    errors.TenantUnavailable: 503,
}

Row = TypeVar("Row", bound=Model)
logger = logging.getLogger(__name__)


class TooLarge(exceptions.APIException):
    status_code = 413
    default_code = "too_large"
    default_detail = f"The body must be at most {LARGEST_BODY:,} bytes."


class ExactJsonParser(BaseParser):
    """A number with decimals is read as it was written, not as the nearest float."""

    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        if len(body := stream.read(LARGEST_BODY + 1)) > LARGEST_BODY:
            raise TooLarge
        try:
            return json.loads(body, parse_float=Decimal, parse_constant=Decimal)
        except (ValueError, RecursionError, ArithmeticError) as error:
            raise exceptions.ParseError(f"The body is not valid JSON: {error}.") from None


class AsciiJsonRenderer(JSONRenderer):
    # An error may quote half of a surrogate pair, which has no UTF-8.
    ensure_ascii = True


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[AnonymousUser, ApiToken]:
        if not (secret := bearer_secret(request.headers.get("Authorization", ""))):
            raise exceptions.NotAuthenticated('Send an API token as "Authorization: Bearer TOKEN".')
        token = next(iter(ApiToken.objects.raw(TOKEN_BY_DIGEST, [digest_of(secret)])), None)
        if token is None or token.state != "active":
            raise exceptions.AuthenticationFailed(
                f"The token is {token.state if token else 'unknown'}. `tokens create` makes one."
            )
        return AnonymousUser(), token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


def error_response(status: int, code: str, message: str, **details: object) -> Response:
    return Response({"error": {"code": code, "message": message, **details}}, status)


def invalid_input(error: exceptions.ValidationError) -> Response:
    assert isinstance(error.detail, dict)
    problems = [
        {"field": "" if field == "non_field_errors" else field, "message": str(text)}
        for field, texts in error.detail.items()
        for text in texts
    ]
    message = " ".join(": ".join(filter(None, problem.values())) for problem in problems)
    return error_response(400, errors.InvalidInput.code, message, problems=problems)


def route(address: str, view: Callable[..., Any]) -> list[URLPattern]:
    """With and without the slash: a redirect would lose the body of a write."""
    return [path(f"{address}/", view), path(address, view)]


class ApiView(APIView):
    """A view that names no scope refuses every token."""

    read_scope: ClassVar[str] = ""
    write_scope: ClassVar[str] = ""
    statuses: ClassVar[dict[type[errors.XoloError], int]] = STATUS
    # Its heading in the OpenAPI description, where that is not its module's name.
    tag: ClassVar[str] = ""

    schema: Any = Operation()
    http_method_names = ["get", "head", "post", "put", "patch", "delete"]
    authentication_classes = [TokenAuthentication]
    parser_classes = [ExactJsonParser]
    renderer_classes = [AsciiJsonRenderer]

    @property
    def token(self) -> ApiToken:
        assert isinstance(self.request.auth, ApiToken)
        return self.request.auth

    @property
    def actor(self) -> str:
        return f"api:{self.token}"

    def scope_for(self, method: str | None) -> str:
        return self.read_scope if method in SAFE_METHODS else self.write_scope

    def require_scope(self, scope: str) -> None:
        if scope not in self.token.scopes:
            raise exceptions.PermissionDenied(f'The token lacks the scope "{scope}".')

    def check_permissions(self, request: Request) -> None:
        if request.method not in self.allowed_methods:
            raise exceptions.MethodNotAllowed(str(request.method))
        self.require_scope(self.scope_for(request.method))
        # Before any look-up, so that one tenant's token cannot learn which others exist.
        if (own := self.token.tenant_slug) and self.kwargs.get("slug", own) != own:
            raise exceptions.PermissionDenied(f'The token is limited to "{own}".')

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.auth:
            self.until_answered.enter_context(acting_as(self.actor))

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as self.until_answered:
            return super().dispatch(request, *args, **kwargs)

    def within_reach(self, rows: QuerySet[Row], tenant_key: str) -> QuerySet[Row]:
        return rows.filter(**{tenant_key: self.token.tenant_id}) if self.token.tenant_id else rows

    def find(self, rows: QuerySet[Row], id: int) -> Row:
        if row := rows.filter(pk=id).first():
            return row
        raise exceptions.NotFound(f"There is no {rows.model._meta.verbose_name} {id}.")

    def get_tenant(self, slug: str) -> Tenant:
        """For a route that serves the tenant's own people, and so is closed to a suspended one."""
        tenant = get_tenant(slug)
        if tenant.status == Tenant.Status.SUSPENDED:
            raise errors.TenantSuspended("This account is suspended.")
        return tenant

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, errors.XoloError):
            return error_response(self.statuses.get(type(exc), 400), exc.code, exc.message)
        if isinstance(exc, exceptions.ValidationError):
            return invalid_input(exc)
        if isinstance(exc, DatabaseError):
            logger.error("The control database failed", exc_info=exc)
            message = "The control database failed. Try again."
            return error_response(503, "TENANCY_CONTROL_DATABASE_ERROR", message)
        response = super().handle_exception(exc)
        detail = response.data["detail"]
        response.data = {"error": {"code": f"API_{detail.code.upper()}", "message": detail}}
        return response

    def finalize_response(
        self, request: Request, response: Response, *args: Any, **kwargs: Any
    ) -> Response:
        add_never_cache_headers(response)
        return super().finalize_response(request, response, *args, **kwargs)
