"""The ready-made groups. Each `migrate` brings them up to date, so new pages need no grant."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.apps import AppConfig
from django.apps import apps as installed
from django.contrib.auth.management import create_permissions
from django.db import DEFAULT_DB_ALIAS

APPS = ("tenancy", "migrator", "beneficios")
# Prefixed, because an application that shares the control database shares its groups too.
VIEWER, EDITOR, OPERATOR = "Xolo viewer", "Xolo benefits editor", "Xolo operator"
EDITING = {
    "beneficios.replace_configuration",
    "beneficios.view_audit",
    *(
        f"beneficios.{verb}_{record}"
        for verb in ("view", "add", "change", "delete")
        for record in ("benefit", "branch", "customertype")
    ),
}
# Whether the group holds a permission, given as "app.codename".
ROLES: dict[str, Callable[[str], bool]] = {
    VIEWER: lambda permission: ".view_" in permission,
    EDITOR: lambda permission: permission in EDITING,
    OPERATOR: lambda permission: True,
}


def update_groups(sender: AppConfig, using: str, apps: Any = installed, **_: Any) -> None:
    if using != DEFAULT_DB_ALIAS or sender.label != APPS[0]:
        return
    # Migrating one app alone may leave the tables of auth for later.
    with suppress(LookupError):
        groups, permissions = (apps.get_model("auth", name) for name in ("Group", "Permission"))
        for label in APPS:
            create_permissions(installed.get_app_config(label), 0, apps=apps)
        ours = permissions.objects.filter(content_type__app_label__in=APPS)
        names = list(ours.values_list("pk", "content_type__app_label", "codename"))
        for role, holds in ROLES.items():
            group = groups.objects.get_or_create(name=role)[0]
            group.permissions.set([pk for pk, app, code in names if holds(f"{app}.{code}")])
