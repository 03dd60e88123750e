"""The forms of the three kinds of record. They only read what was typed, as a sheet's cells are
read: `rules.validation` judges it."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, get_args

from django import forms

from beneficios.errors import InvalidConfiguration
from beneficios.models.records import TABLES
from beneficios.rules.money import DECIMALS
from beneficios.rules.records import CODE_LENGTH, LINKS, NAME_LENGTH, WEEKDAYS, Kind, Period
from beneficios.rules.validation import time_zones
from beneficios.sheets import cells
from beneficios.sheets.notation import Notation
from tenancy.models import Tenant


def choices(values: Any, empty: str | None = None) -> list[tuple[str, str]]:
    return [*([] if empty is None else [("", empty)]), *((value, value) for value in values)]


def text(label: str | None = None, help_text: str = "", kind: str = "text") -> forms.CharField:
    widget = forms.TextInput({"type": kind})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def flag(label: str | None = None, help_text: str = "", initial: bool = False) -> forms.Field:
    return forms.BooleanField(label=label, help_text=help_text, required=False, initial=initial)


def ticks(label: str | None = None, help_text: str = "", values: Any = ()) -> forms.Field:
    return forms.MultipleChoiceField(
        label=label,
        help_text=help_text,
        choices=choices(values),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )


def named_choices(tenant: Tenant, section: str) -> list[tuple[str, str]]:
    rows = TABLES[section].objects.filter(tenant=tenant).values_list("code", "name")
    return [(code, code if name == code else f"{name} ({code})") for code, name in rows]


class GroupedForm(forms.Form):
    GROUPS: ClassVar[dict[str, str]] = {}

    def groups(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        if not self.GROUPS:
            yield "", self.visible_fields()
        for title, names in self.GROUPS.items():
            yield title, [self[name] for name in names.split()]


class RecordForm(GroupedForm):
    section: ClassVar[str]

    # What the record was when the form was opened.
    seen = forms.CharField(required=False, widget=forms.HiddenInput)
    code = forms.CharField(max_length=CODE_LENGTH, help_text="What tills call it.")
    name = forms.CharField(max_length=NAME_LENGTH)

    def __init__(self, tenant: Tenant, **options: Any) -> None:
        super().__init__(**options)
        for name in self.fields.keys() & LINKS.keys():
            field: Any = self.fields[name]
            field.choices = named_choices(tenant, LINKS[name])
            if not field.choices:
                field.help_text = "This tenant has none yet."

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
                self.add_error(problem.field, problem.message[0].upper() + problem.message[1:])


class CustomerTypeForm(RecordForm):
    section = "customer_types"


class BranchForm(RecordForm):
    section = "branches"

    timezone = forms.ChoiceField(
        label="Time zone",
        choices=lambda: choices(sorted(time_zones().values()), "Choose one"),
        help_text="Benefits' dates and hours are on this clock.",
    )


class BenefitForm(RecordForm):
    section = "benefits"
    GROUPS = {
        "": "code name active",
        "Reward": "kind currency percent fixed_amount installments",
        "Limits": "cap_per_payment period_cap max_uses period limit_enforced_elsewhere "
        "needs_eligible_amount",
        "When, on the branch's clock": "valid_from valid_until from_time until_time weekdays "
        "excluded_dates",
        "Where, and for whom": "branches excluded_branches customer_types",
        "Which payments": "min_amount max_amount max_installments payment_methods",
        "Beside other benefits": "priority stackable",
    }

    active = flag(initial=True)
    kind = forms.ChoiceField(
        choices=choices(get_args(Kind)),
        help_text="A discount lowers the charge. Cashback does not.",
    )
    currency = forms.ChoiceField(choices=choices(sorted(DECIMALS), "Choose one"))
    percent = text(help_text="Or a fixed amount, not both.")
    fixed_amount = text()
    installments = text(help_text="For that kind only, such as 3, 6.")
    cap_per_payment = text()
    period_cap = text(help_text="Per customer and period.")
    max_uses = text("Maximum uses", "Per customer and period.")
    period = forms.ChoiceField(choices=choices(get_args(Period), "none"), required=False)
    limit_enforced_elsewhere = flag(help_text="The bank keeps the count, so the till need not.")
    needs_eligible_amount = flag(
        "Some products are excluded", "The till sends the eligible amount."
    )
    valid_from = text("First day", kind="date")
    valid_until = text("Last day", kind="date")
    from_time = text("From", kind="time")
    until_time = text("Until", "It may be past midnight.", "time")
    weekdays = ticks(help_text="Tick none for every day.", values=WEEKDAYS)
    excluded_dates = text(help_text="Such as 2027-12-25, 2028-01-01.")
    branches = ticks("Only at", "Tick none for every branch.")
    excluded_branches = ticks("Not at")
    customer_types = ticks("Only for", "Tick none for every customer.")
    min_amount = text("Minimum amount")
    max_amount = text("Maximum amount")
    max_installments = text("Maximum installments", "1 for a single payment only.")
    payment_methods = text(
        help_text="Such as wallet=modo + funding=debit, brand=visa. Also issuer."
    )
    priority = text(help_text="The higher wins a tie, and goes first in a stack.")
    stackable = flag(help_text="It adds to the other stackable benefits.")
