from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.urls import reverse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy.api import idempotency, shapes
from tenancy.api.base import ApiView
from tenancy.jobs import queue
from tenancy.models import Job, LogEntry
from tenancy.moves.live import request_cutover

REPLAYED = "Idempotent-Replayed"


class ProblemSerializer(shapes.Shape):
    code = serializers.CharField(source="error_code")
    message = serializers.CharField(source="error")


class JobSummarySerializer(shapes.Shape):
    id = serializers.IntegerField()
    kind = serializers.CharField()
    tenant = serializers.CharField(source="tenant_slug")
    state = serializers.ChoiceField(Job.State.values)
    step = serializers.CharField()
    ended = serializers.BooleanField()
    settled = serializers.BooleanField(help_text="Nothing is left to clean up on any server.")
    cancellable = serializers.BooleanField()
    actor = serializers.CharField()
    summary = serializers.CharField()
    error = ProblemSerializer(source="*", allow_null=True)
    created_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)

    def to_representation(self, instance: Job) -> dict[str, Any]:
        return super().to_representation(instance) | ({} if instance.error else {"error": None})


class JobSerializer(JobSummarySerializer):
    holding = serializers.BooleanField(source="is_holding", help_text="It waits for a cutover.")
    advice = serializers.CharField(help_text="What to do next, if it did not simply succeed.")
    problems = serializers.DictField(child=serializers.CharField(), help_text="By step.")
    options = serializers.DictField()
    progress = serializers.ListField(child=serializers.DictField(), help_text="By table.")
    result = serializers.DictField()


class LogEntrySerializer(shapes.Shape):
    id = serializers.IntegerField()
    at = serializers.DateTimeField()
    level = serializers.ChoiceField(LogEntry.Level.values)
    operation = serializers.CharField()
    message = serializers.CharField()
    job = serializers.IntegerField(source="job_id", allow_null=True)
    actor = serializers.CharField()
    details = serializers.DictField(source="data")


def starts_job(body: Any) -> Callable[[shapes.Handler], shapes.Handler]:
    """Describes a handler that answers with `start_job`."""
    key = OpenApiParameter(
        idempotency.HEADER,
        location=OpenApiParameter.HEADER,
        pattern=idempotency.KEY,
        description="The same request with the same key and token returns the first one's job.",
    )
    return extend_schema(request=body, parameters=[key], responses={202: JobSerializer})


def start_job(view: ApiView, given: object, start: Callable[[], Job]) -> Response:
    """`start` must do its own look-ups: by the time of a repeat, its tenant may be gone."""
    job, replayed = idempotency.start_once(view.request, view.token, given, start)
    headers = {"Location": f"{reverse('api-root')}jobs/{job.pk}/", REPLAYED: str(replayed).lower()}
    return Response(JobSerializer(job).data, 202, headers=headers)


class JobQuery(shapes.Page):
    tenant = shapes.slug(required=False)
    kind = shapes.slug(required=False)
    state = serializers.ChoiceField(Job.State.values, required=False)


class JobView(ApiView):
    model = Job

    @property
    def jobs(self) -> QuerySet[Job]:
        return self.within_reach(Job.objects.all(), "tenant")

    def answer(self, id: int) -> Response:
        return Response(JobSerializer(self.find(self.jobs, id)).data)


class JobList(JobView):
    read_scope = "jobs:read"

    @shapes.lists(JobSummarySerializer, JobQuery)
    def get(self, request: Request) -> Response:
        """List jobs, newest first."""
        query = JobQuery.read(request.query_params)
        columns = {"tenant": "tenant_slug", "kind": "kind", "state": "state"}
        wanted = {columns[name]: query[name] for name in columns.keys() & query}
        jobs = self.within_reach(Job.objects.brief().filter(**wanted), "tenant")
        return shapes.paged(request, query, jobs, "-id", JobSummarySerializer)


class JobDetail(JobView):
    read_scope = "jobs:read"

    @extend_schema(responses=JobSerializer)
    def get(self, request: Request, id: int) -> Response:
        """Show how a job is going, or how it ended."""
        return self.answer(id)


class JobLog(JobView):
    read_scope = "jobs:read"

    @shapes.lists(LogEntrySerializer, shapes.Page)
    def get(self, request: Request, id: int) -> Response:
        """Read a job's log, oldest first."""
        query = shapes.Page.read(request.query_params)
        log = self.find(self.jobs, id).log.all()
        return shapes.paged(request, query, log, "id", LogEntrySerializer)


class Cancel(JobView):
    write_scope = "jobs:cancel"

    @extend_schema(request=None, responses=JobSerializer)
    def post(self, request: Request, id: int) -> Response:
        """Roll back a job that has not passed its point of no return."""
        job = self.find(self.jobs, id)
        # A repeat of a request whose answer was lost must not look like a failure.
        if job.state != Job.State.CANCELLED:
            queue.cancel(job, self.actor)
        return self.answer(id)


class CutOver(JobView):
    write_scope = "tenants:move"

    @extend_schema(request=None, responses=JobSerializer)
    def post(self, request: Request, id: int) -> Response:
        """End the hold of a live move."""
        request_cutover(self.find(self.jobs, id), self.actor)
        return self.answer(id)
