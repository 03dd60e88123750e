"""Benefits, branches and customer types under /api/v1/, in the JSON of an import."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from beneficios.configuration import editing, revisions
from beneficios.configuration.editing import Entry
from beneficios.configuration.tables import label
from beneficios.errors import InvalidConfiguration, RecordConflict, RecordNotFound, unreadable
from beneficios.rules.records import SECTIONS, fold
from tenancy.api.base import STATUS, ApiView, error_response


class RecordView(ApiView):
    """Reads come from the version that the resolver serves."""

    read_scope, write_scope = "benefits:read", "benefits:write"
    statuses: ClassVar = STATUS | {RecordNotFound: 404, RecordConflict: 409}
    section = ""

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


def routes() -> Iterator[URLPattern]:
    for section in SECTIONS:
        prefix = f"tenants/<slug:slug>/{section.replace('_', '-')}"
        # With and without the slash: a redirect would lose the body of a write.
        for end in ("/", ""):
            yield path(f"{prefix}{end}", RecordList.as_view(section=section))
            yield path(f"{prefix}/<str:code>{end}", RecordDetail.as_view(section=section))
