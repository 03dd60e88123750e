"""A tenant's plan under /api/v1/: diagnose, read, replace and apply."""

from collections.abc import Iterator
from typing import Any, ClassVar

import msgspec
from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import URLPattern
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from migrator import plans
from migrator.core import plan as files
from migrator.errors import BadPlan, MysqlRefused, Refused
from migrator.models import Plan
from tenancy.api import shapes
from tenancy.api.base import STATUS, ApiView, route
from tenancy.api.jobs import start_job, starts_job


class PlanSummarySerializer(shapes.Shape):
    id = serializers.IntegerField()
    tenant = serializers.CharField()
    standing = serializers.ChoiceField(["undiagnosed", "blocked", "ready", "applied", "reverted"])
    digest = serializers.CharField(help_text="Of the document. Applying must name it.")
    job = serializers.IntegerField(source="job_id", allow_null=True, help_text="The latest.")
    updated_at = serializers.DateTimeField()


class PlanSerializer(PlanSummarySerializer):
    report = serializers.SerializerMethodField(help_text="That of `migrate_uuid diagnose`.")
    drafts = serializers.SerializerMethodField(help_text="Overrides for the rows that block.")

    def get_report(self, plan: Plan) -> dict[str, Any] | None:
        return report.as_dict() if (report := plan.report) else None

    def get_drafts(self, plan: Plan) -> list[dict[str, Any]]:
        drafts = plans.open_drafts(plan, plan.content) if plan.state == Plan.State.DRAFT else []
        return list(msgspec.to_builtins(drafts))


class PlanQuery(shapes.Page):
    tenant = shapes.slug(required=False)


class Diagnosis(shapes.Input):
    refresh = serializers.BooleanField(default=False, help_text="Map the rows added since, too.")


class Application(shapes.Input):
    digest = serializers.CharField(max_length=64, help_text="Of the plan that you reviewed.")
    backup = serializers.BooleanField(help_text="Must be true: there is a tested backup.")
    writers_stopped = serializers.BooleanField(help_text="Must be true.")
    dry_run = serializers.BooleanField(default=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if unconfirmed := [name for name in ("backup", "writers_stopped") if not attrs[name]]:
            raise serializers.ValidationError(dict.fromkeys(unconfirmed, "Must be true."))
        return attrs


class PlanView(ApiView):
    model, tag = Plan, "plans"
    statuses: ClassVar = STATUS | {Refused: 409, MysqlRefused: 409}

    @property
    def plans(self) -> QuerySet[Plan]:
        kept = Plan.objects.exclude(state=Plan.State.ONE_OFF).select_related("tenant")
        return self.within_reach(kept.defer("document"), "tenant")


class PlanList(PlanView):
    read_scope = "plans:read"

    @shapes.lists(PlanSummarySerializer, PlanQuery)
    def get(self, request: Request) -> Response:
        """List plans, newest first."""
        query, found = PlanQuery.read(request.query_params), self.plans
        if "tenant" in query:
            found = found.filter(tenant__slug=query["tenant"])
        return shapes.paged(request, query, found, "-id", PlanSummarySerializer)


class Start(PlanView):
    write_scope = "plans:write"

    @starts_job(None)
    def post(self, request: Request, slug: str) -> Response:
        """Diagnose a tenant and make its plan, whose id is the job's `options.plan`."""
        given = shapes.Input.read(request.data)
        return start_job(
            self, given, lambda: plans.request_first_diagnosis(slug, None, "", self.actor)
        )


class PlanDetail(PlanView):
    read_scope = "plans:read"

    @extend_schema(responses=PlanSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Show a plan and its latest diagnosis."""
        return Response(PlanSerializer(self.find(self.plans, id)).data)


class Document(PlanView):
    read_scope, write_scope = "plans:read", "plans:write"

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request, id: int) -> HttpResponse:
        """Download the plan file: the mapping and the overrides."""
        if not (content := self.find(self.plans, id).content):
            raise Refused("the plan has no mapping yet. Diagnose it first.")
        return HttpResponse(content.as_file(), "application/json")

    @starts_job(OpenApiTypes.OBJECT)
    def put(self, request: Request, id: int) -> Response:
        """Replace the plan file, and diagnose it."""
        plan = self.find(self.plans, id)
        if request.stream is None:
            raise BadPlan("the body is empty. Send the plan file.")
        # Not through the parser: a plan may be far larger than any other body.
        content = files.plan_from(request.stream, "the body")
        return start_job(
            self, content.digest, lambda: plans.request_upload(plan, content, "", self.actor)
        )


class Diagnose(PlanView):
    write_scope = "plans:write"

    @starts_job(Diagnosis)
    def post(self, request: Request, id: int) -> Response:
        """Check the plan against the database again."""
        plan, given = self.find(self.plans, id), Diagnosis.read(request.data)
        return start_job(self, given, lambda: plans.request_diagnosis(plan, self.actor, **given))


class Apply(PlanView):
    write_scope = "plans:apply"

    @starts_job(Application)
    def post(self, request: Request, id: int) -> Response:
        """Convert the database. The tenant then stays in maintenance until it is activated."""
        plan, given = self.find(self.plans, id), Application.read(request.data)
        arguments = plan, given["digest"], given["dry_run"], self.actor
        return start_job(self, given, lambda: plans.request_apply(*arguments))


def routes() -> Iterator[URLPattern]:
    yield from route("tenants/<slug:slug>/plans", Start.as_view())
    yield from route("plans", PlanList.as_view())
    yield from route("plans/<int:id>", PlanDetail.as_view())
    yield from route("plans/<int:id>/document", Document.as_view())
    yield from route("plans/<int:id>/diagnose", Diagnose.as_view())
    yield from route("plans/<int:id>/apply", Apply.as_view())
