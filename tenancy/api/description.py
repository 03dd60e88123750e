"""How drf-spectacular describes the views: their scopes, their errors, and msgspec's types."""

import re
from inspect import getdoc
from typing import Any

import msgspec
from drf_spectacular.extensions import OpenApiAuthenticationExtension, OpenApiSerializerExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from rest_framework import serializers

from tenancy.api.shapes import Shape

ERRORS = {
    "4XX": "Refused. The code says why.",
    "503": "The control database or an encryption key is not available.",
}


class FieldProblemSerializer(Shape):
    field = serializers.CharField()
    message = serializers.CharField()


class CauseSerializer(Shape):
    code = serializers.CharField(help_text="Such as `TENANCY_TENANT_NOT_FOUND`.")
    message = serializers.CharField()
    problems = FieldProblemSerializer(many=True, required=False)


class ErrorSerializer(Shape):
    error = CauseSerializer()


class Operation(AutoSchema):
    view: Any

    def get_operation_id(self) -> str:
        words = re.findall(r"[a-z]+", self.path.removeprefix("/api/v1/")) or ["token"]
        return "_".join([self.method.lower(), *words])

    def get_tags(self) -> list[str]:
        return [self.view.tag or type(self.view).__module__.rpartition(".")[2]]

    def get_summary(self) -> str:
        return getdoc(getattr(self.view, self.method.lower())) or ""

    def get_description(self) -> str:  # type: ignore[override]
        scope = self.view.scope_for(self.method)
        return f"Needs the scope `{scope}`." if scope else "Takes any token."

    def _get_response_bodies(self, direction: Any = "response") -> Any:
        error = self._get_response_for_code(ErrorSerializer, "4XX")  # type: ignore[no-untyped-call]
        errors = {status: error | {"description": meaning} for status, meaning in ERRORS.items()}
        return super()._get_response_bodies(direction) | errors


class Generator(SchemaGenerator):
    def _get_paths_and_endpoints(self) -> Any:
        """Each route also answers without its last slash, which needs no description."""
        endpoints = super()._get_paths_and_endpoints()  # type: ignore[no-untyped-call]
        return [
            (path, pattern, method, view)
            for path, pattern, method, view in endpoints
            if path.endswith("/") and isinstance(view.schema, Operation)
        ]


class Bearer(OpenApiAuthenticationExtension):
    target_class = "tenancy.api.base.TokenAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "From `tokens create`."}


class Struct(OpenApiSerializerExtension):
    target_class = "msgspec.Struct"
    match_subclasses = True

    def get_name(self, auto_schema: Any, direction: Any) -> str:
        return str(self.target.__name__)

    # A struct is the same component whether it is met alone or inside another.
    get_identity = get_name

    def map_serializer(self, auto_schema: Any, direction: Any) -> Any:
        template = "#/components/schemas/{name}"
        _, schemas = msgspec.json.schema_components([self.target], ref_template=template)
        own = schemas.pop(self.target.__name__)
        for name, schema in schemas.items():
            component = ResolvedComponent(name, ResolvedComponent.SCHEMA, schema, name)
            auto_schema.registry.register_on_missing(component)
        return own
