"""POST /resolver and its requirements. Nothing here calls a database, Redis or a disk."""

import os
import random
import time
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from rest_framework.exceptions import MethodNotAllowed
from rest_framework.request import Request
from rest_framework.views import APIView

from beneficios.audit.batches import Row
from beneficios.errors import InvalidRequest, KeyRefused, NotReady, RequestTooLarge
from beneficios.resolver import service
from beneficios.rules.catalog import Catalog
from beneficios.rules.choice import answer, resolve
from beneficios.rules.payment import parse_payment
from beneficios.snapshot.state import Facts
from tenancy.errors import TenantSuspended, XoloError
from tenancy.models.tokens import bearer_secret, digest_of

LARGEST_BODY = 64 * 1024
STATUS = {KeyRefused: 401, TenantSuspended: 403, RequestTooLarge: 413, NotReady: 503}
# A UUID's version and variant.
FIXED_PART, RANDOM_PART = 0x7 << 76 | 0b10 << 62, ~(0xF << 76 | 0b11 << 62)

# Its own generator, which no `random.seed` elsewhere can make repeat another process's ids.
_generator = random.Random()
os.register_at_fork(after_in_child=_generator.seed)
_random_bits = _generator.getrandbits
_encode = msgspec.json.Encoder().encode


def json_response(body: bytes, status: int = 200) -> HttpResponse:
    return HttpResponse(body, "application/json", status, charset="utf-8")


def refusal(error: XoloError) -> HttpResponse:
    details = {"field": error.field} if isinstance(error, InvalidRequest) else {}
    document = {"error": {"code": error.code, "message": error.message, **details}}
    response = json_response(_encode(document), STATUS.get(type(error), 400))
    if isinstance(error, KeyRefused):
        response["WWW-Authenticate"] = "Bearer"
    elif isinstance(error, NotReady):
        response["Retry-After"] = 1
    return response


def new_decision_id(now: datetime) -> str:
    """A version 7 UUID: ids sort by time, so the audit's index grows at its end."""
    # Unique, not secret. os.urandom would give up the interpreter in the middle of a payment.
    number = int(now.timestamp() * 1000) << 80 | _random_bits(80) & RANDOM_PART | FIXED_PART
    digits = f"{number:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def read_body(environ: dict[str, Any], request: HttpRequest) -> bytes:
    if length := environ.get("CONTENT_LENGTH"):
        # Django has checked that it is a number, or else reads nothing.
        too_large = str(length).isdecimal() and int(length) > LARGEST_BODY
        body = b"" if too_large else request.read()
    else:
        # Django reads a chunked body as empty. Many HTTP clients send one.
        terminated = environ.get("wsgi.input_terminated")
        body = environ["wsgi.input"].read(LARGEST_BODY + 1) if terminated else b""
        too_large = len(body) > LARGEST_BODY
    if too_large:
        raise RequestTooLarge("body", f"must be at most {LARGEST_BODY:,} bytes.")
    return body


class KeyedView(APIView):
    """A DRF view without the steps that have only one outcome here, such as negotiation."""

    authentication_classes = permission_classes = parser_classes = throttle_classes = ()
    facts: Facts
    catalog: Catalog

    @property
    def default_response_headers(self) -> dict[str, str]:
        return {"Cache-Control": "no-store"}

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        # DRF's own request is there for its parsers and authenticators, and neither is used.
        return request

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        self.started, self.now = time.perf_counter_ns(), datetime.now(UTC)
        self.service = service.running()
        digest = digest_of(bearer_secret(request.META.get("HTTP_AUTHORIZATION", "")))
        if not (served := self.service.snapshot().by_key.get(digest)):
            raise KeyRefused(
                'the key is missing, unknown or revoked. Send it as "Authorization: Bearer KEY".'
            )
        self.facts, catalog = served
        if self.facts.keys[digest] <= self.now.timestamp():
            raise KeyRefused("the key has expired. `benefits key` makes a new one.")
        if self.facts.suspended:
            raise TenantSuspended("This account is suspended.")
        if catalog is None:
            raise NotReady("this tenant has no valid configuration yet. Its console page says why.")
        self.catalog = catalog

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, XoloError):
            return refusal(exc)
        if isinstance(exc, MethodNotAllowed):
            allowed = ", ".join(self.allowed_methods)
            response = refusal(InvalidRequest("method", f"must be {allowed}."))
            response.status_code, response["Allow"] = 405, allowed
            return response
        raise exc


class Resolve(KeyedView):
    http_method_names = ["post"]

    def post(self, request: HttpRequest) -> HttpResponse:
        facts, now = self.facts, self.now
        body = read_body(request.META, request)
        payment = parse_payment(body, now)
        outcome = resolve(payment, self.catalog)
        reply = _encode(answer(payment, outcome, new_decision_id(now), facts.version))
        latency_us = (time.perf_counter_ns() - self.started) // 1000
        self.service.outbox.put(Row(facts.id, now, latency_us, body, reply))
        return json_response(reply)


class Requirements(KeyedView):
    """What a till has to send for each benefit that would otherwise be skipped."""

    http_method_names = ["get"]

    def get(self, request: HttpRequest) -> HttpResponse:
        benefits = [
            {
                "code": offer.code,
                "name": offer.name,
                "currency": offer.currency,
                "period": offer.period,
                "used": [
                    part
                    for part, limit in (("amount", offer.period_cap), ("count", offer.max_uses))
                    if limit and offer.needs_used
                ],
                "eligible_amount": offer.needs_eligible_amount,
            }
            for offer in reversed(self.catalog.offers)
            if offer.needs_used or offer.needs_eligible_amount
        ]
        return json_response(_encode({"config_version": self.facts.version, "benefits": benefits}))
