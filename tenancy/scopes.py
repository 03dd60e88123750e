"""What an API token may be allowed. Another app adds its own scopes when it is ready."""

from typing import NamedTuple

from django.utils.translation import gettext_lazy as _


class Scope(NamedTuple):
    allows: object
    # What a console user must hold to issue it, so that a token is no way to more rights.
    permissions: str
    # False if it reaches beyond one tenant, and so is refused to a token limited to one.
    per_tenant: bool = True


SCOPES = {
    "lookup:read": Scope(_("Look up a connection, with its password"), "tenancy.reveal_tenant"),
    "events:read": Scope(_("Follow moves and changes of status"), "tenancy.view_tenant"),
    "servers:read": Scope(_("Read servers"), "tenancy.view_server", per_tenant=False),
    "servers:write": Scope(
        _("Register, change, test and remove servers"),
        "tenancy.add_server tenancy.change_server tenancy.delete_server",
        per_tenant=False,
    ),
    "tenants:read": Scope(
        _("Read tenants, their logs and their kept copies"),
        "tenancy.view_tenant tenancy.view_logentry tenancy.view_keptcopy",
    ),
    "tenants:write": Scope(
        _("Create, adopt, change and unregister tenants"),
        "tenancy.add_tenant tenancy.change_tenant tenancy.delete_tenant",
        per_tenant=False,
    ),
    "tenants:activate": Scope(_("Set a tenant's status"), "tenancy.activate_tenant"),
    "tenants:move": Scope(_("Move tenants"), "tenancy.move_tenant", per_tenant=False),
    "tenants:drop": Scope(_("Drop data for good"), "tenancy.drop_tenant", per_tenant=False),
    "jobs:read": Scope(_("Read jobs"), "tenancy.view_job"),
    "jobs:cancel": Scope(_("Cancel jobs"), "tenancy.cancel_job"),
    "metrics:read": Scope(_("Read /metrics"), "tenancy.view_server", per_tenant=False),
}
