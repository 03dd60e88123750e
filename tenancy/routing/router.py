from typing import Any

from django.db.models import Model

from tenancy.conf import conf
from tenancy.errors import TenantContextError
from tenancy.routing.context import current_tenant
from tenancy.routing.pool import ALIAS_PREFIX


class TenantRouter:
    """Sends the models of XOLO_TENANT_APPS to the current tenant, and raises if there is none."""

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        loaded_from = getattr(hints.get("instance"), "_state", None)
        origin = (loaded_from and loaded_from.db) or ""
        if model._meta.app_label not in conf.TENANT_APPS:
            # Left alone, Django would look for a shared row in the database of a tenant's row.
            return "default" if origin.startswith(ALIAS_PREFIX) else None
        alias = current_tenant().alias
        if origin.startswith(ALIAS_PREFIX) and origin != alias:
            raise TenantContextError(
                f"a row of {origin} was used inside {alias}. Load it again inside this tenant."
            )
        return alias

    db_for_write = db_for_read

    def allow_migrate(self, db: str, app_label: str, **hints: Any) -> bool | None:
        if db.startswith(ALIAS_PREFIX):
            return app_label in conf.TENANT_APPS
        return False if app_label in conf.TENANT_APPS else None
