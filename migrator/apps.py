from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _

from tenancy.scopes import SCOPES, Scope


class MigratorConfig(AppConfig):
    name = "migrator"
    verbose_name = _("UUID conversion")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # Importing it registers the job kinds.
        import_module("migrator.jobs")
        SCOPES["plans:read"] = Scope(_("Read UUID plans"), "migrator.view_plan")
        SCOPES["plans:write"] = Scope(
            _("Diagnose and replace them"), "migrator.add_plan migrator.change_plan"
        )
        SCOPES["plans:apply"] = Scope(_("Apply them"), "migrator.apply_plan")
