from importlib import import_module

from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


def on_records(*verbs: str) -> str:
    records = ("benefit", "branch", "customertype")
    return " ".join(f"beneficios.{verb}_{record}" for verb in verbs for record in records)


class BeneficiosConfig(AppConfig):
    name = "beneficios"
    verbose_name = _("Benefits")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from tenancy.scopes import SCOPES, Scope
        from tenancy.tenant_schema import OWN_TABLES
        from tenancy.tenants import HAS_OWN_RECORDS

        # Loaded when it is called, so that commands start without the audit's code.
        OWN_TABLES[self.get_model("Decision")._meta.db_table] = lambda alias: import_module(
            "beneficios.audit.table"
        ).ensure(alias)
        revisions = self.get_model("Revision")._default_manager
        HAS_OWN_RECORDS.append(lambda tenant: revisions.filter(tenant=tenant).exists())
        SCOPES["benefits:read"] = Scope(
            _("Read benefits, branches and customer types"),
            f"beneficios.view_every_tenant {on_records('view')}",
        )
        SCOPES["benefits:write"] = Scope(
            _("Add, change and delete them"),
            f"beneficios.change_every_tenant {on_records('add', 'change', 'delete')}",
        )
        import_module("beneficios.configuration.signals")
