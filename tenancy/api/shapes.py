"""What the views share of requests and answers."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

Handler = TypeVar("Handler", bound=Callable[..., Any])
LARGEST_NUMBER = 2**63 - 1
LONGEST_PAGE = 500


class Shape(serializers.Serializer[Any]):
    pass


class Input(Shape):
    """Refuses a field that it does not know: a mistyped option must not start another job."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := data.keys() - self.fields.keys()):
            known = ", ".join(self.fields) or "nothing"
            raise serializers.ValidationError(
                {name: [f"Unknown. This route takes {known}."] for name in sorted(unknown)[:10]}
            )
        return super().to_internal_value(data)

    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        # DRF takes a JSON null for "no body at all".
        given = cls(data=[] if data is None else data)
        given.is_valid(raise_exception=True)
        return dict(given.validated_data)


def number(least: int = 0, most: int = LARGEST_NUMBER, **options: Any) -> serializers.IntegerField:
    return serializers.IntegerField(min_value=least, max_value=most, required=False, **options)


def secret(**options: Any) -> serializers.CharField:
    return serializers.CharField(max_length=1024, trim_whitespace=False, write_only=True, **options)


def slug(**options: Any) -> serializers.RegexField:
    return serializers.RegexField(r"^[-a-zA-Z0-9_]+$", max_length=63, **options)


class Page(Input):
    """Pages follow a key, so the last costs what the first does, and none counts the rows."""

    after: Any = number(help_text="The key of the last row that you have.")
    limit = number(1, LONGEST_PAGE, default=100)


class PageByName(Page):
    after = slug(required=False, help_text="The name of the last row that you have.")


def paged(
    request: Request, query: dict[str, Any], rows: QuerySet[Any], order: str, shape: type[Shape]
) -> Response:
    key, limit = order.removeprefix("-"), query["limit"]
    if "after" in query:
        rows = rows.filter(**{f"{key}__{'gt' if key == order else 'lt'}": query["after"]})
    found = list(rows.order_by(order)[: limit + 1])
    following = None
    if len(found) > limit:
        last = getattr(found[limit - 1], key)
        following = replace_query_param(request.build_absolute_uri(), "after", last)
    return Response({"results": shape(found[:limit], many=True).data, "next": following})


_pages: dict[type[Shape], Any] = {}


def lists(shape: type[Shape], query: type[Page]) -> Callable[[Handler], Handler]:
    """Describes a handler that answers with `paged`."""
    name = shape.__name__.removesuffix("Serializer")
    fields: Any = {"results": shape(many=True), "next": serializers.URLField(allow_null=True)}
    page = _pages.setdefault(shape, inline_serializer(f"{name}Page", fields))
    return extend_schema(parameters=[query], responses=page)
