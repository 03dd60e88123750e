"""Benefits, branches and customer types under /api/v1/, in the JSON of an import."""

from collections.abc import Iterator
from types import GenericAlias
from typing import Any, ClassVar

import msgspec
from django.urls import URLPattern
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.request import Request
from rest_framework.response import Response

from beneficios.configuration import editing, revisions
from beneficios.configuration.editing import Entry
from beneficios.configuration.tables import label
from beneficios.errors import InvalidConfiguration, RecordConflict, RecordNotFound, unreadable
from beneficios.rules.records import SECTIONS, SINGULAR, fold
from tenancy.api.base import STATUS, ApiView, error_response, route


class RecordView(ApiView):
    """Reads come from the version that the resolver serves."""

    read_scope, write_scope = "benefits:read", "benefits:write"
    statuses: ClassVar = STATUS | {RecordNotFound: 404, RecordConflict: 409}
    tag, section = "benefits", ""

    def entry(self, partial: bool = False, **defaults: Any) -> Entry:
        if not isinstance(self.request.data, dict):
            raise unreadable("The body must be a JSON object.")
        return Entry(self.section, {**defaults, **dict(self.request.data.items())}, partial=partial)

    def handle_exception(self, exc: Exception) -> Response:
        if isinstance(exc, InvalidConfiguration):
            problems = [problem._asdict() for problem in exc.problems]
            return error_response(400, exc.code, exc.message, problems=problems)
        return super().handle_exception(exc)


class RecordList(RecordView):
    def get(self, request: Request, slug: str) -> Response:
        version, configuration = revisions.current(self.get_tenant(slug))
        records = msgspec.to_builtins(configuration.section(self.section))
        return Response({"config_version": version, "results": records})

    def post(self, request: Request, slug: str) -> Response:
        record = editing.save(self.get_tenant(slug), self.entry(), self.actor)
        return Response(msgspec.to_builtins(record), 201)


class RecordDetail(RecordView):
    def get(self, request: Request, slug: str, code: str) -> Response:
        _, configuration = revisions.current(self.get_tenant(slug))
        for record in configuration.section(self.section):
            if fold(record.code) == fold(code):
                return Response(msgspec.to_builtins(record))
        raise RecordNotFound(f"there is no {label(self.section, code)}.")

    def put(self, request: Request, slug: str, code: str) -> Response:
        record = editing.save(self.get_tenant(slug), self.entry(code=code), self.actor, code)
        return Response(msgspec.to_builtins(record))

    def patch(self, request: Request, slug: str, code: str) -> Response:
        record = editing.save(self.get_tenant(slug), self.entry(partial=True), self.actor, code)
        return Response(msgspec.to_builtins(record))

    def delete(self, request: Request, slug: str, code: str) -> Response:
        editing.delete(self.get_tenant(slug), self.section, code, self.actor)
        return Response(status=204)


def described(section: str) -> tuple[type[RecordView], type[RecordView]]:
    """The section's two views, with its record as the body in the OpenAPI description."""
    record, name = SECTIONS[section], SINGULAR[section]
    results: Any = GenericAlias(list, record)
    listing = msgspec.defstruct(
        f"{record.__name__}List", [("config_version", int), ("results", results)]
    )
    on_list = extend_schema_view(
        get=extend_schema(summary=f"List every {name}.", responses=listing),
        post=extend_schema(summary=f"Add a {name}.", request=record, responses={201: record}),
    )
    on_detail = extend_schema_view(
        get=extend_schema(summary=f"Show a {name}.", responses=record),
        put=extend_schema(summary=f"Replace a {name}.", request=record, responses=record),
        patch=extend_schema(summary="Change some fields.", request=dict, responses=record),
        delete=extend_schema(summary=f"Delete a {name}.", responses={204: None}),
    )
    return (
        on_list(type("RecordList", (RecordList,), {"section": section})),
        on_detail(type("RecordDetail", (RecordDetail,), {"section": section})),
    )


def routes() -> Iterator[URLPattern]:
    for section in SECTIONS:
        prefix = f"tenants/<slug:slug>/{section.replace('_', '-')}"
        listing, detail = described(section)
        yield from route(prefix, listing.as_view())
        yield from route(f"{prefix}/<str:code>", detail.as_view())
