"""Moving a tenant, and dropping its data or the copies that moves have left."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy.api import shapes
from tenancy.api.base import ApiView
from tenancy.api.jobs import start_job, starts_job
from tenancy.dropping import request_copy_drop, request_drop
from tenancy.models import KeptCopy
from tenancy.moves.move import request_move
from tenancy.moves.options import MAX_DRAIN_MS, MAX_JOBS, MAX_MESSAGE, MAX_PAUSE_MS, MoveOptions
from tenancy.moves.preflight import preview
from tenancy.servers import get_server
from tenancy.tenants import get_tenant


class NewMove(shapes.Input):
    to = shapes.slug(help_text="The target server.")
    live = serializers.BooleanField(required=False)
    rebuild = serializers.BooleanField(required=False)
    hold = serializers.BooleanField(required=False, help_text="Once caught up, wait for a cutover.")
    drop_source = serializers.BooleanField(required=False, help_text="Needs `tenants:drop` too.")
    message = serializers.CharField(max_length=MAX_MESSAGE, required=False, allow_blank=True)
    drain_ms = shapes.number(0, MAX_DRAIN_MS)
    jobs = shapes.number(1, MAX_JOBS, help_text="Tables to copy at once.")
    batch_size = shapes.number(1, 2**31 - 1)
    max_pause_ms = shapes.number(1, MAX_PAUSE_MS)
    max_wal_mb = shapes.number(1, 2**31 - 1)


class BlockerSerializer(shapes.Shape):
    code = serializers.CharField()
    message = serializers.CharField()


class PreflightSerializer(shapes.Shape):
    tenant = serializers.CharField()
    to = serializers.CharField()
    method = serializers.CharField()
    size_bytes = serializers.IntegerField(allow_null=True)
    tables = serializers.IntegerField(allow_null=True)
    blockers = BlockerSerializer(many=True)
    notes = serializers.ListField(child=serializers.CharField())

    def get_fields(self) -> dict[str, Any]:
        return super().get_fields() | {"from": serializers.CharField()}


class Confirmation(shapes.Input):
    confirm = serializers.CharField(trim_whitespace=False, help_text="The name of the database.")


class CopySerializer(shapes.Shape):
    id = serializers.IntegerField()
    tenant = serializers.CharField(source="job.tenant_slug")
    server = serializers.CharField()
    database = serializers.CharField(source="name")
    job = serializers.IntegerField(source="job_id")
    created_at = serializers.DateTimeField()


class CopyQuery(shapes.Page):
    tenant = shapes.slug(required=False)


def options_of(given: dict[str, Any]) -> MoveOptions:
    return MoveOptions(**{name: value for name, value in given.items() if name != "to"})


class Move(ApiView):
    write_scope = "tenants:move"

    @starts_job(NewMove)
    def post(self, request: Request, slug: str) -> Response:
        """Move a tenant's database to another server."""
        given = NewMove.read(request.data)
        if (options := options_of(given)).drop_source:
            self.require_scope("tenants:drop")
        return start_job(
            self, given, lambda: request_move(slug, get_server(given["to"]), options, self.actor)
        )


class Preflight(ApiView):
    write_scope = "tenants:move"

    @extend_schema(request=NewMove, responses=PreflightSerializer)
    def post(self, request: Request, slug: str) -> Response:
        """Say what would block a move. It changes nothing."""
        given = NewMove.read(request.data)
        report = preview(get_tenant(slug), get_server(given["to"]), options_of(given))
        return Response(PreflightSerializer(report.as_dict()).data)


class Drop(ApiView):
    write_scope = "tenants:drop"

    @starts_job(Confirmation)
    def post(self, request: Request, slug: str) -> Response:
        """Unregister a tenant and drop its database for good."""
        given = Confirmation.read(request.data)
        return start_job(self, given, lambda: request_drop(slug, given["confirm"], self.actor))


class CopyList(ApiView):
    read_scope = "tenants:read"

    @shapes.lists(CopySerializer, CopyQuery)
    def get(self, request: Request) -> Response:
        """List the fenced copies that moves have left."""
        query = CopyQuery.read(request.query_params)
        copies = self.within_reach(KeptCopy.objects.all(), "job__tenant")
        if "tenant" in query:
            copies = copies.filter(job__tenant_slug=query["tenant"])
        copies = copies.defer("job__progress", "job__result")
        return shapes.paged(request, query, copies, "id", CopySerializer)


class DropCopy(ApiView):
    model, write_scope = KeptCopy, "tenants:drop"

    @starts_job(Confirmation)
    def post(self, request: Request, id: int) -> Response:
        """Drop a kept copy for good."""
        given, copies = Confirmation.read(request.data), KeptCopy.objects.all()
        return start_job(
            self,
            given,
            lambda: request_copy_drop(self.find(copies, id), given["confirm"], self.actor),
        )
