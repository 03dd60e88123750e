from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from tenancy import servers
from tenancy.api import shapes
from tenancy.api.base import ApiView
from tenancy.errors import InvalidInput
from tenancy.models import Server


class ServerSerializer(shapes.Shape):
    name = serializers.CharField()
    engine = serializers.ChoiceField(Server.Engines.values)
    url = serializers.CharField()
    sslmode = serializers.CharField()
    replication_address = serializers.CharField()
    version = serializers.CharField()
    tenants = serializers.IntegerField(source="load", help_text="With those on their way to it.")
    max_tenants = serializers.IntegerField(allow_null=True)
    checked_at = serializers.DateTimeField(allow_null=True)


class OneServerSerializer(ServerSerializer):
    state = serializers.SerializerMethodField(help_text="open, draining or drained.")

    def get_state(self, server: Server) -> str:
        return servers.intake(server)


class ServerChange(shapes.Input):
    url = serializers.CharField(max_length=2048, required=False, help_text=servers.URL_FORMS)
    password = shapes.secret(required=False)
    max_tenants = shapes.number(most=2**31 - 1, allow_null=True, help_text="null for no limit.")
    replication_address = serializers.CharField(max_length=262, required=False, allow_blank=True)


class NewServer(ServerChange):
    name = shapes.slug()
    url = serializers.CharField(max_length=2048, help_text=servers.URL_FORMS)


def described(server: Server, status: int = 200) -> Response:
    return Response(OneServerSerializer(Server.objects.with_load().get(pk=server.pk)).data, status)


class ServerList(ApiView):
    read_scope, write_scope = "servers:read", "servers:write"

    @shapes.lists(ServerSerializer, shapes.PageByName)
    def get(self, request: Request) -> Response:
        """List servers by name, with their load."""
        query = shapes.PageByName.read(request.query_params)
        return shapes.paged(request, query, Server.objects.with_load(), "name", ServerSerializer)

    @extend_schema(request=NewServer, responses={201: OneServerSerializer})
    def post(self, request: Request) -> Response:
        """Test a server and register it."""
        return described(servers.add_server(**NewServer.read(request.data)), 201)


class ServerDetail(ApiView):
    read_scope, write_scope = "servers:read", "servers:write"

    @extend_schema(responses=OneServerSerializer)
    def get(self, request: Request, name: str) -> Response:
        """Show a server."""
        return described(servers.get_server(name))

    @extend_schema(request=ServerChange, responses=OneServerSerializer)
    def patch(self, request: Request, name: str) -> Response:
        """Change a server's address, password or capacity."""
        given = ServerChange.read(request.data)
        # Otherwise whoever may edit a server could have its password sent to a host of their own.
        if (
            servers.get_server(name).encrypted_password
            and given.keys() & {"url", "replication_address"}
            and "password" not in given
        ):
            raise InvalidInput("a change of address needs the password again.")
        server = servers.update_server(
            name, **dict.fromkeys(("url", "password", "max_tenants")) | given
        )
        if given.get("max_tenants", 0) is None:
            server.max_tenants = None
            servers.save(server)
        return described(server)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, name: str) -> Response:
        """Unregister an empty server."""
        servers.remove_server(servers.get_server(name))
        return Response(status=204)


class ServerTest(ApiView):
    write_scope = "servers:write"

    @extend_schema(request=None, responses=OneServerSerializer)
    def post(self, request: Request, name: str) -> Response:
        """Connect to a server as its admin, and record its version."""
        servers.check_connection(server := servers.get_server(name))
        return described(server)
