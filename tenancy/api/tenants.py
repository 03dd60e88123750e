from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy import tenants
from tenancy.api import shapes
from tenancy.api.base import ApiView
from tenancy.api.jobs import LogEntrySerializer, start_job, starts_job
from tenancy.engines.base import Login
from tenancy.models import Job, LogEntry, Tenant
from tenancy.moves.options import MAX_MESSAGE
from tenancy.provisioning import request_create
from tenancy.servers import get_server


class TenantSerializer(shapes.Shape):
    slug = serializers.CharField()
    status = serializers.ChoiceField(Tenant.Status.values)
    message = serializers.CharField()
    server = serializers.CharField(allow_null=True)
    engine = serializers.CharField(allow_null=True)
    database = serializers.CharField()
    user = serializers.CharField()
    hostname = serializers.CharField(allow_null=True)
    adopted = serializers.BooleanField()
    held_by_job = serializers.IntegerField(allow_null=True)

    def to_representation(self, instance: Tenant) -> dict[str, Any]:
        return super().to_representation(instance.as_dict())


class TenantQuery(shapes.PageByName):
    status = serializers.ChoiceField(Tenant.Status.values, required=False)
    server = shapes.slug(required=False)


class NewTenant(shapes.Input):
    slug = shapes.slug()
    server = shapes.slug(required=False, help_text="The least loaded, if none is given.")


class Adoption(shapes.Input):
    server = shapes.slug()
    database = serializers.CharField(max_length=255, trim_whitespace=False)
    user = serializers.CharField(max_length=63, required=False, help_text="Else the owner.")
    password = shapes.secret(required=False)


class NewStatus(shapes.Input):
    status = serializers.ChoiceField(["active", "maintenance", "suspended"])
    message = serializers.CharField(max_length=MAX_MESSAGE, allow_blank=True, default="")


class NewHostname(shapes.Input):
    hostname = serializers.CharField(max_length=253, allow_blank=True, allow_null=True)


class NewCredentials(shapes.Input):
    user = serializers.CharField(max_length=63)
    password = shapes.secret()


class TenantView(ApiView):
    def answer(self, slug: str, status: int = 200) -> Response:
        return Response(TenantSerializer(tenants.get_tenant(slug)).data, status)


class TenantList(TenantView):
    read_scope, write_scope = "tenants:read", "tenants:write"

    @shapes.lists(TenantSerializer, TenantQuery)
    def get(self, request: Request) -> Response:
        """List tenants by slug."""
        query = TenantQuery.read(request.query_params)
        found = self.within_reach(Tenant.objects.select_related("server"), "pk")
        if "status" in query:
            found = found.filter(status=query["status"])
        if "server" in query:
            found = found.filter(server__name=query["server"])
        return shapes.paged(request, query, found, "slug", TenantSerializer)

    @starts_job(NewTenant)
    def post(self, request: Request) -> Response:
        """Create a tenant with its own database and user, or retry a failed one."""
        given = NewTenant.read(request.data)

        def create() -> Job:
            server = get_server(given["server"]) if "server" in given else None
            return request_create(given["slug"], server, self.actor)

        return start_job(self, given, create)


class RemoveQuery(shapes.Input):
    confirm = serializers.CharField(required=False, help_text="Its slug, if it has benefits.")


class TenantDetail(TenantView):
    read_scope, write_scope = "tenants:read", "tenants:write"

    @extend_schema(responses=TenantSerializer)
    def get(self, request: Request, slug: str) -> Response:
        """Show a tenant's status and where it lives."""
        return self.answer(slug)

    @extend_schema(parameters=[RemoveQuery], responses={204: None})
    def delete(self, request: Request, slug: str) -> Response:
        """Unregister a tenant. Its database stays; its benefits and resolver keys do not."""
        typed = RemoveQuery.read(request.query_params).get("confirm", "")
        tenants.remove_tenant(slug, self.actor, typed)
        return Response(status=204)


class Adopt(TenantView):
    write_scope = "tenants:write"

    @extend_schema(request=Adoption, responses={201: TenantSerializer})
    def post(self, request: Request, slug: str) -> Response:
        """Register an existing database under this slug. Any warning goes to its log."""
        given = Adoption.read(request.data)
        login = Login(given.get("user", ""), given.get("password"))
        server = get_server(given["server"])
        tenants.adopt_tenant(slug, server, given["database"], login, self.actor)
        return self.answer(slug, 201)


class Status(TenantView):
    write_scope = "tenants:activate"

    @extend_schema(request=NewStatus, responses=TenantSerializer)
    def put(self, request: Request, slug: str) -> Response:
        """Activate or suspend a tenant, or put it in maintenance with a message."""
        given = NewStatus.read(request.data)
        tenants.set_status(slug, Tenant.Status(given["status"]), given["message"], self.actor)
        return self.answer(slug)


class Hostname(TenantView):
    write_scope = "tenants:write"

    @extend_schema(request=NewHostname, responses=TenantSerializer)
    def put(self, request: Request, slug: str) -> Response:
        """Set a tenant's own domain, or clear it."""
        tenants.set_hostname(slug, NewHostname.read(request.data)["hostname"] or "", self.actor)
        return self.answer(slug)


class Credentials(TenantView):
    write_scope = "tenants:write"

    @extend_schema(request=NewCredentials, responses=TenantSerializer)
    def put(self, request: Request, slug: str) -> Response:
        """Test and store the login that a tenant has on its server."""
        given = NewCredentials.read(request.data)
        tenants.set_credentials(slug, Login(given["user"], given["password"]), self.actor)
        return self.answer(slug)


class TenantLog(ApiView):
    read_scope = "tenants:read"

    @shapes.lists(LogEntrySerializer, shapes.Page)
    def get(self, request: Request, slug: str) -> Response:
        """Read a tenant's log, oldest first. It outlives the tenant."""
        query = shapes.Page.read(request.query_params)
        log = LogEntry.objects.filter(tenant_slug=slug)
        if self.token.tenant:
            # Earlier lines are about another tenant, which had the same slug.
            log = log.filter(at__gte=self.token.tenant.created_at)
        elif not log.exists():
            tenants.get_tenant(slug)
        return shapes.paged(request, query, log, "id", LogEntrySerializer)
