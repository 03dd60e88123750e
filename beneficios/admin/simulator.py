"""A payment, tried against the version that the resolver serves. Nothing is audited."""

from datetime import datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from django import forms
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext_lazy as _

from beneficios.admin.base import ReadingPage
from beneficios.admin.forms import GroupedForm, choices, text, ticks
from beneficios.configuration import revisions
from beneficios.errors import InvalidRequest
from beneficios.rules.choice import answer
from beneficios.rules.explanation import explain
from beneficios.rules.payment import parse_payment
from beneficios.rules.records import Configuration, PaymentMethod
from beneficios.sheets.notation import Notation

VERDICTS_SHOWN = 1000


class AmountField(forms.CharField):
    def clean(self, value: Any) -> str:
        try:
            return str(Notation().number(super().clean(value)))
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class ByBenefitField(forms.CharField):
    """Lines of code=value."""

    def __init__(self, label: Any, example: str, value: forms.Field) -> None:
        widget = forms.Textarea({"rows": 2, "placeholder": f"code={example}"})
        super().__init__(
            label=label, required=False, widget=widget, help_text=_("One on each line.")
        )
        self.value = value

    def clean(self, value: Any) -> dict[str, Any]:
        lines = [line.rpartition("=") for line in super().clean(value).splitlines() if line.strip()]
        if not all(code for code, *_rest in lines):
            raise forms.ValidationError(_("Write each line as a benefit's code, =, and a number."))
        return {code.strip(): self.value.clean(number) for code, _sign, number in lines}


class PaymentForm(GroupedForm):
    GROUPS = {
        "": "branch amount currency at customer_types",
        _("Paid with"): "wallet issuer brand funding installments",
        _("What the till knows, by benefit"): "eligible_amounts used_amounts used_counts",
    }

    branch = forms.ChoiceField(label=_("Branch"))
    amount = AmountField(label=_("Amount"), initial="10000")
    currency = forms.ChoiceField(label=_("Currency"))
    at = text(_("When"), _("On the branch's clock. If empty, this moment."), "datetime-local")
    customer_types = ticks(label=_("Customer types"))
    wallet, issuer, brand, funding = map(text, (_("Wallet"), _("Issuer"), _("Brand"), _("Funding")))
    installments = forms.IntegerField(
        label=_("Installments"), min_value=1, initial=1, required=False
    )
    eligible_amounts = ByBenefitField(_("Eligible amount"), "6000", AmountField())
    used_amounts = ByBenefitField(_("Amount used this period"), "0", AmountField())
    used_counts = ByBenefitField(_("Times used this period"), "0", forms.IntegerField(min_value=0))

    def __init__(self, configuration: Configuration, **options: Any) -> None:
        super().__init__(**options)
        self.zones = {branch.code: ZoneInfo(branch.timezone) for branch in configuration.branches}
        fields: Any = self.fields
        fields["branch"].choices = [(each.code, each.name) for each in configuration.branches]
        fields["customer_types"].choices = [(t.code, t.name) for t in configuration.customer_types]
        fields["currency"].choices = choices(sorted({b.currency for b in configuration.benefits}))
        methods = [method for each in configuration.benefits for method in each.payment_methods]
        self.suggestions = {}
        for part in PaymentMethod.__struct_fields__:
            self.suggestions[part] = sorted({*filter(None, (getattr(m, part) for m in methods))})
            fields[part].widget.attrs["list"] = f"known-{part}"

    def clean_at(self) -> datetime | None:
        try:
            return datetime.fromisoformat(at) if (at := self.cleaned_data["at"]) else None
        except ValueError:
            raise forms.ValidationError(_("Write it like 2027-03-03T15:00.")) from None

    def request_json(self) -> bytes:
        given = self.cleaned_data
        zone = self.zones[given["branch"]]
        now = timezone.now().astimezone(zone).replace(microsecond=0)
        used: dict[str, dict[str, object]] = {}
        for part, field in (("amount", "used_amounts"), ("count", "used_counts")):
            for code, value in given[field].items():
                used.setdefault(code, {})[part] = value
        parts = (*PaymentMethod.__struct_fields__, "installments")
        request = {
            "transaction_id": "simulation",
            **{name: given[name] for name in ("branch", "amount", "currency", "customer_types")},
            "payment": {part: given[part] for part in parts if given[part]},
            "at": given["at"].replace(tzinfo=zone) if given["at"] else now,
            "eligible_amounts": given["eligible_amounts"],
            "used": used,
        }
        return msgspec.json.encode({name: value for name, value in request.items() if value})


class Simulate(ReadingPage):
    name, label, permission = "simulate", _("Simulate a payment"), "beneficios.view_benefit"
    form_class = PaymentForm
    template_name = "beneficios/simulator.html"

    @cached_property
    def served(self) -> tuple[int, Configuration]:
        return revisions.current(self.tenant)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"configuration": self.served[1]}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        version, configuration = self.served
        context = super().get_context_data(
            is_ready=configuration.branches and configuration.benefits
        )
        form = context["form"]
        if not form.is_valid():
            return context
        try:
            payment = parse_payment(request := form.request_json(), timezone.now())
        except InvalidRequest as error:
            form.add_error(error.field if error.field in form.fields else None, error.message)
            return context
        outcome, verdicts = explain(payment, configuration)
        return context | {
            "at": date_format(payment.at, "l Y-m-d H:i"),
            "answer": answer(payment, outcome, "", version),
            "request_json": msgspec.json.format(request).decode(),
            "verdicts": verdicts[:VERDICTS_SHOWN],
            "hidden": max(0, len(verdicts) - VERDICTS_SHOWN),
        }
