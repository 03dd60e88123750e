import hashlib
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from msgspec.structs import asdict

from beneficios import programs
from beneficios.admin import forms
from beneficios.admin.base import OfOneTenantAdmin, TenantPage, home_of, shown_value
from beneficios.configuration import editing, tables
from beneficios.errors import InvalidConfiguration, RecordConflict, RecordNotFound
from beneficios.models import Benefit, Branch, CustomerType, TenantBenefits
from beneficios.models.records import TABLES, RecordRow
from beneficios.rules.money import plain
from beneficios.sheets import cells
from tenancy.admin.base import Action
from tenancy.models import Tenant
from tenancy.templatetags.console import page_of
from tenancy.wording import word


def stored_values(row: RecordRow) -> tuple[dict[str, Any], tables.Stored]:
    """As a record if the row is sound, and otherwise as it stands, for somebody to mend."""
    rows = tables.read(row.tenant_id)[row.section].values()
    stored = next(each for each in rows if each.pk == row.pk)
    return asdict(stored.record) if stored.record else stored.values, stored


class Save(TenantPage):
    template_name = "beneficios/form.html"
    submit = _("Save")
    form_class: type[forms.RecordForm]

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"tenant": self.tenant}

    def save(self, form: forms.RecordForm, replacing: str | None = None) -> HttpResponse:
        entry = editing.Entry(form.section, form.values, currencies=cells.currencies(form.data))
        try:
            record = editing.save(self.tenant, entry, self.actor, replacing)
        except InvalidConfiguration as error:
            form.blame(error)
        except (RecordConflict, RecordNotFound) as error:
            form.add_error("code", error.message)
        else:
            broken = programs.is_broken(self.tenant)
            effect = (
                "It is served once the other rows are mended." if broken else "It is in effect."
            )
            self.tell(f"Saved {tables.label(form.section, record.code)}. {effect}")
            row = TABLES[form.section].objects.filter(tenant=self.tenant, code=record.code).first()
            return redirect(page_of(row if row and replacing else home_of(self.tenant)))
        return self.form_invalid(form)


class Add(Save):
    def form_valid(self, form: forms.RecordForm) -> HttpResponse:
        return self.save(form)


class AddBenefit(Add):
    name, label, permission = "add-benefit", _("Add a benefit"), "beneficios.add_benefit"
    explanation = _("Every condition must hold. One that is left empty restricts nothing.")
    form_class = forms.BenefitForm

    def get_initial(self) -> dict[str, Any]:
        latest = Benefit.objects.filter(tenant=self.tenant).order_by("pk").last()
        return {"currency": latest and latest.currency}


class AddBranch(Add):
    name, label, permission = "add-branch", _("Add a branch"), "beneficios.add_branch"
    form_class = forms.BranchForm


class AddCustomerType(Add):
    name, label = "add-customer-type", _("Add a customer type")
    permission = "beneficios.add_customertype"
    form_class = forms.CustomerTypeForm


class Edit(Save):
    name, label = "edit", _("Edit")

    @cached_property
    def tenant(self) -> Tenant:
        tenant: Tenant = self.subject.tenant
        return tenant

    def get_initial(self) -> dict[str, Any]:
        values = stored_values(self.subject)[0]
        seen = hashlib.sha256(repr(values).encode()).hexdigest()
        return self.form_class.initial_for(values) | {"seen": seen}

    def form_valid(self, form: forms.RecordForm) -> HttpResponse:
        if form.cleaned_data["seen"] not in ("", form.initial["seen"]):
            form.add_error(
                None, _("Somebody has changed it since you opened this page. Open it again.")
            )
            return self.form_invalid(form)
        return self.save(form, self.subject.code)


class Delete(Action):
    name, label = "remove", _("Delete")
    explanation = _("It stops applying at once. The history keeps it, and can bring it back.")
    danger = True

    def perform(self, form: Any) -> TenantBenefits:
        row = self.subject
        editing.delete(row.tenant, row.section, row.code, self.actor)
        self.tell(f"Deleted {tables.label(row.section, row.code)}.")
        return home_of(row.tenant)


def actions_for(model: type[RecordRow], add: type[Add]) -> list[type[Action]]:
    class EditIt(Edit):
        permission = f"beneficios.change_{model._meta.model_name}"
        explanation, form_class = add.explanation, add.form_class

    class DeleteIt(Delete):
        permission = f"beneficios.delete_{model._meta.model_name}"

    return [EditIt, DeleteIt]


class RecordAdmin(OfOneTenantAdmin):
    page_template = "beneficios/record.html"
    when_empty = _("None yet. They are added or imported on their tenant's page.")
    list_display = ["code", "name", "tenant"]
    search_fields = ["code", "name", "tenant__slug"]
    adding: type[Add]

    def details(self, request: HttpRequest, row: RecordRow) -> dict[str, Any]:
        values, stored = stored_values(row)
        fields = self.adding.form_class.base_fields
        shown = [
            (fields[name].label, shown_value(name, value))
            for name, value in values.items()
            if name == "active" or (value and name not in ("code", "name"))
        ]
        return {"fields": shown, "problems": stored.problems, "home": home_of(row.tenant)}


@admin.display(description=_("reward"))
def reward(benefit: Benefit) -> str:
    if benefit.percent:
        return f"{plain(benefit.percent)}% {word(benefit.kind)}"
    if benefit.fixed_amount:
        return f"{benefit.currency} {plain(benefit.fixed_amount)} {word(benefit.kind)}"
    return f"{cells.write(benefit.installments)} {word(benefit.kind)}"


@admin.register(Benefit)
class BenefitAdmin(RecordAdmin):
    adding = AddBenefit
    page_actions = actions_for(Benefit, adding)
    list_display = ["code", "name", "tenant", reward, "valid_from", "valid_until", "active"]
    list_filter = ["active", "kind"]


@admin.register(Branch)
class BranchAdmin(RecordAdmin):
    adding = AddBranch
    page_actions = actions_for(Branch, adding)
    list_display = ["code", "name", "tenant", "timezone"]


@admin.register(CustomerType)
class CustomerTypeAdmin(RecordAdmin):
    adding = AddCustomerType
    page_actions = actions_for(CustomerType, adding)
