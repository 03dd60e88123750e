from importlib import import_module

from django.apps import AppConfig


class TenancyConfig(AppConfig):
    name = "tenancy"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # Importing these registers the system checks and the job kinds.
        for module in (
            "checks", "dropping", "fleet.drain", "fleet.migrating", "moves.move", "provisioning",
        ):  # fmt: skip
            import_module(f"tenancy.{module}")
