from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import Error, register
from django.db import DatabaseError

from tenancy import rotation
from tenancy.conf import conf
from tenancy.encryption import cipher
from tenancy.errors import SecretUnreadable

ROUTER = "tenancy.routing.TenantRouter"


@register()
def check_settings(**_: Any) -> list[Error]:
    errors = []
    try:
        cipher()
    except SecretUnreadable as error:
        errors.append(Error(error.message, id="tenancy.E001"))
    if conf.TENANT_APPS and ROUTER not in settings.DATABASE_ROUTERS:
        errors.append(
            Error(
                "Tenant apps would write to the control database.",
                hint=f'Add "{ROUTER}" to DATABASE_ROUTERS.',
                id="tenancy.E002",
            )
        )
    allowed = apps.app_configs.keys() - {"tenancy"}
    errors += [
        Error(
            f'"{label}" in XOLO_TENANT_APPS cannot be a tenant app.',
            hint="List the labels of installed apps, other than tenancy itself.",
            id="tenancy.E003",
        )
        for label in conf.TENANT_APPS
        if label not in allowed
    ]
    return errors


@register(deploy=True)
def check_stored_secrets(**_: Any) -> list[Error]:
    try:
        rotation.require_readable()
    except SecretUnreadable as error:
        return [Error(str(error), id="tenancy.E004")]
    except DatabaseError:
        # The checks also run where there is no database yet, such as in an image's build.
        pass
    return []
