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
    "metrics:read": Scope(_("Read /metrics"), "tenancy.view_server", per_tenant=False),
}
