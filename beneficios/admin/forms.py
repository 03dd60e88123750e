"""The forms of the three kinds of record. They only read what was typed, as a sheet's cells are
read: `rules.validation` judges it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, get_args

from django import forms
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from beneficios.errors import InvalidConfiguration
from beneficios.models.records import TABLES
from beneficios.rules.money import DECIMALS
from beneficios.rules.records import CODE_LENGTH, LINKS, NAME_LENGTH, WEEKDAYS, Kind, Period
from beneficios.rules.validation import time_zones
from beneficios.sheets import cells
from beneficios.sheets.notation import Notation
from tenancy.models import Tenant
from tenancy.wording import WORD

if TYPE_CHECKING:
    from tenancy.admin.base import Text


def choices(values: Any, empty: "Text | None" = None) -> list[tuple[str, Any]]:
    return [*([] if empty is None else [("", empty)]), *((value, value) for value in values)]


def words(values: Any) -> list[tuple[str, Any]]:
    return [(value, pgettext_lazy(WORD, value)) for value in values]


def text(label: "Text", help_text: "Text" = "", kind: str = "text") -> forms.CharField:
    widget = forms.TextInput({"type": kind})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def flag(label: "Text", help_text: "Text" = "", initial: bool = False) -> forms.Field:
    return forms.BooleanField(label=label, help_text=help_text, required=False, initial=initial)


def ticks(label: "Text", help_text: "Text" = "", values: Any = ()) -> forms.Field:
    return forms.MultipleChoiceField(
        label=label,
        help_text=help_text,
        choices=words(values),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )


def named_choices(tenant: Tenant, section: str) -> list[tuple[str, str]]:
    rows = TABLES[section].objects.filter(tenant=tenant).values_list("code", "name")
    return [(code, code if name == code else f"{name} ({code})") for code, name in rows]


class GroupedForm(forms.Form):
    GROUPS: ClassVar[dict[Any, str]] = {}

    def groups(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        if not self.GROUPS:
            yield "", self.visible_fields()
        for title, names in self.GROUPS.items():
            yield title, [self[name] for name in names.split()]


class RecordForm(GroupedForm):
    section: ClassVar[str]

    # What the record was when the form was opened.
    seen = forms.CharField(required=False, widget=forms.HiddenInput)
    code = forms.CharField(
        label=_("Code"), max_length=CODE_LENGTH, help_text=_("What tills call it.")
    )
    name = forms.CharField(label=_("Name"), max_length=NAME_LENGTH)

    def __init__(self, tenant: Tenant, **options: Any) -> None:
        super().__init__(**options)
        for name in self.fields.keys() & LINKS.keys():
            field: Any = self.fields[name]
            field.choices = named_choices(tenant, LINKS[name])
            if not field.choices:
                field.help_text = _("This tenant has none yet.")

    @classmethod
    def initial_for(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: cells.write(value)
            if isinstance(cls.base_fields[name], forms.CharField)
            else value
            for name, value in values.items()
        }

    def clean(self) -> None:
        self.values = {name: value for name, value in self.cleaned_data.items() if name != "seen"}
        for name, value in self.values.items():
            if isinstance(self.fields[name], forms.CharField):
                try:
                    self.values[name] = cells.read(name, value, Notation())
                except ValueError as error:
                    self.add_error(name, str(error))

    def blame(self, error: InvalidConfiguration) -> None:
        for problem in error.problems:
            if problem.where or problem.field not in self.fields:
                self.add_error(None, str(problem))
            else:
                self.add_error(problem.field, problem.message)


class CustomerTypeForm(RecordForm):
    section = "customer_types"


class BranchForm(RecordForm):
    section = "branches"

    timezone = forms.ChoiceField(
        label=_("Time zone"),
        choices=lambda: choices(sorted(time_zones().values()), _("Choose one")),
        help_text=_("Benefits' dates and hours are on this clock."),
    )


class BenefitForm(RecordForm):
    section = "benefits"
    GROUPS = {
        "": "code name active",
        _("Reward"): "kind currency percent fixed_amount installments",
        _("Limits"): "cap_per_payment period_cap max_uses period limit_enforced_elsewhere "
        "needs_eligible_amount",
        _("When, on the branch's clock"): "valid_from valid_until from_time until_time weekdays "
        "excluded_dates",
        _("Where, and for whom"): "branches excluded_branches customer_types",
        _("Which payments"): "min_amount max_amount max_installments payment_methods",
        _("Beside other benefits"): "priority stackable",
    }

    active = flag(label=_("Active"), initial=True)
    kind = forms.ChoiceField(
        label=_("Kind"),
        choices=words(get_args(Kind)),
        help_text=_("A discount lowers the charge. Cashback does not."),
    )
    currency = forms.ChoiceField(
        label=_("Currency"), choices=choices(sorted(DECIMALS), _("Choose one"))
    )
    percent = text(label=_("Percent"), help_text=_("Or a fixed amount, not both."))
    fixed_amount = text(label=_("Fixed amount"))
    installments = text(label=_("Installments"), help_text=_("For that kind only, such as 3, 6."))
    cap_per_payment = text(label=_("Cap per payment"))
    period_cap = text(label=_("Period cap"), help_text=_("Per customer and period."))
    max_uses = text(_("Maximum uses"), _("Per customer and period."))
    period = forms.ChoiceField(
        label=_("Period"), choices=[("", _("none")), *words(get_args(Period))], required=False
    )
    limit_enforced_elsewhere = flag(
        label=_("Limit enforced elsewhere"),
        help_text=_("The bank keeps the count, so the till need not."),
    )
    needs_eligible_amount = flag(
        _("Some products are excluded"), _("The till sends the eligible amount.")
    )
    valid_from = text(_("First day"), kind="date")
    valid_until = text(_("Last day"), kind="date")
    from_time = text(_("From"), kind="time")
    until_time = text(_("Until"), _("It may be past midnight."), "time")
    weekdays = ticks(label=_("Weekdays"), help_text=_("Tick none for every day."), values=WEEKDAYS)
    excluded_dates = text(label=_("Excluded dates"), help_text=_("Such as 2027-12-25, 2028-01-01."))
    branches = ticks(_("Only at"), _("Tick none for every branch."))
    excluded_branches = ticks(_("Not at"))
    customer_types = ticks(_("Only for"), _("Tick none for every customer."))
    min_amount = text(_("Minimum amount"))
    max_amount = text(_("Maximum amount"))
    max_installments = text(_("Maximum installments"), _("1 for a single payment only."))
    payment_methods = text(
        label=_("Payment methods"),
        help_text=_("Such as wallet=modo + funding=debit, brand=visa. Also issuer."),
    )
    priority = text(
        label=_("Priority"), help_text=_("The higher wins a tie, and goes first in a stack.")
    )
    stackable = flag(label=_("Stackable"), help_text=_("It adds to the other stackable benefits."))
