"""For applications that do not use the router: where a tenant lives, and what has changed."""

from json import dumps

from django.utils.cache import get_conditional_response
from django.utils.crypto import salted_hmac
from drf_spectacular.plumbing import resolve_type_hint
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy import feed
from tenancy.api import shapes
from tenancy.api.base import ApiView
from tenancy.connecting import Lookup, look_up


class LookUp(ApiView):
    read_scope = "lookup:read"

    @extend_schema(
        parameters=[OpenApiParameter("If-None-Match", location=OpenApiParameter.HEADER)],
        responses={200: resolve_type_hint(Lookup), 304: None},
    )
    def get(self, request: Request, slug: str) -> Response:
        """Give a tenant's status, its message and, while it is active, its connection."""
        found = look_up(slug)
        # Keyed, because proxies log an ETag, and a plain hash would let a password be guessed.
        signed = salted_hmac("tenancy.lookup", dumps(found), algorithm="sha256").hexdigest()
        headers = {"ETag": f'"{signed[:32]}"'}
        unchanged = get_conditional_response(request._request, headers["ETag"])
        if unchanged and unchanged.status_code == 304:
            return Response(status=304, headers=headers)
        return Response(found, headers=headers)


class FeedQuery(shapes.Input):
    after = shapes.number(help_text="The last cursor. Without it, you get the present one.")
    limit = shapes.number(1, 1000, default=1000)


class EventSerializer(shapes.Shape):
    """`tenant.changed` may have `status`, `database.moved` has `from` and `to`, and
    `server.changed` has `server`."""

    number = serializers.IntegerField()
    event = serializers.ChoiceField(feed.PUBLIC)
    tenant = serializers.CharField()
    at = serializers.DateTimeField()


class FeedSerializer(shapes.Shape):
    results = EventSerializer(many=True)
    cursor = serializers.IntegerField(help_text="Send it as `after`.")
    more = serializers.BooleanField(help_text="Whether to ask again at once.")


class Events(ApiView):
    read_scope = "events:read"

    @extend_schema(parameters=[FeedQuery], responses=FeedSerializer)
    def get(self, request: Request) -> Response:
        """Follow moves and changes of status, in order. A gap is a 410, never a silence."""
        query = FeedQuery.read(request.query_params)
        events, cursor, more = feed.read(query.get("after"), query["limit"], self.token.tenant)
        results = [event.as_dict() for event in events]
        return Response({"results": results, "cursor": cursor, "more": more})
