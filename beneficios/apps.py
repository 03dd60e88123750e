from importlib import import_module

from django.apps import AppConfig


class BeneficiosConfig(AppConfig):
    name = "beneficios"
    verbose_name = "Benefits"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from tenancy.models.tokens import SCOPES

        SCOPES["benefits:read"] = "Read benefits, branches and customer types"
        SCOPES["benefits:write"] = "Add, change and delete them"
        import_module("beneficios.configuration.signals")
