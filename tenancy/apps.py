from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class TenancyConfig(AppConfig):
    name = "tenancy"
    verbose_name = _("Tenancy")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # Importing these registers the system checks and the job kinds.
        for module in (
            "checks", "dropping", "fleet.drain", "fleet.migrating", "moves.move", "provisioning",
        ):  # fmt: skip
            import_module(f"tenancy.{module}")
