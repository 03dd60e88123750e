from importlib import import_module

from django.apps import AppConfig


class BeneficiosConfig(AppConfig):
    name = "beneficios"
    verbose_name = "Benefits"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from tenancy.models.tokens import SCOPES
        from tenancy.tenant_schema import OWN_TABLES

        # Loaded when it is called, so that commands start without the audit's code.
        OWN_TABLES[self.get_model("Decision")._meta.db_table] = lambda alias: import_module(
            "beneficios.audit.table"
        ).ensure(alias)
        SCOPES["benefits:read"] = "Read benefits, branches and customer types"
        SCOPES["benefits:write"] = "Add, change and delete them"
        import_module("beneficios.configuration.signals")
