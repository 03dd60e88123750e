"""The configuration as it is edited. `rules.validation` says what is sound, for every writer."""

from typing import Any, ClassVar, get_args

from django.db import models
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from beneficios.rules import money
from beneficios.rules.records import CODE_LENGTH, NAME_LENGTH, Kind, Period
from tenancy.models import Tenant
from tenancy.wording import WORD


def amount(label: str | None = None) -> "models.DecimalField[Any, Any]":
    return models.DecimalField(
        label, max_digits=15, decimal_places=money.MOST_DECIMALS, null=True, blank=True
    )


class RecordRow(models.Model):
    # Its list in the configuration's JSON.
    section: ClassVar[str]
    objects: ClassVar[models.Manager[Any]]

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    code = models.CharField(_("code"), max_length=CODE_LENGTH)
    name = models.CharField(_("name"), max_length=NAME_LENGTH)

    class Meta:
        abstract = True
        ordering = ["tenant_id", "code"]
        constraints = [models.UniqueConstraint("tenant", Lower("code"), name="one_%(class)s_code")]

    def __str__(self) -> str:
        return self.code


class Branch(RecordRow):
    section = "branches"

    timezone = models.CharField(_("time zone"), max_length=64)

    class Meta(RecordRow.Meta):
        verbose_name = _("branch")
        verbose_name_plural = _("branches")


class CustomerType(RecordRow):
    section = "customer_types"

    class Meta(RecordRow.Meta):
        verbose_name = _("customer type")
        verbose_name_plural = _("customer types")


class Benefit(RecordRow):
    section = "benefits"

    kind = models.CharField(
        _("kind"),
        max_length=16,
        choices=[(kind, pgettext_lazy(WORD, kind)) for kind in get_args(Kind)],
    )
    currency = models.CharField(max_length=3)
    percent = amount()
    fixed_amount = amount()
    installments = models.JSONField(default=list, blank=True)
    cap_per_payment = amount()
    period_cap = amount()
    max_uses = models.IntegerField("maximum uses", null=True, blank=True)
    period = models.CharField(
        max_length=16, blank=True, choices=[(period, period) for period in get_args(Period)]
    )
    limit_enforced_elsewhere = models.BooleanField(default=False)
    needs_eligible_amount = models.BooleanField(default=False)
    min_amount = amount("minimum amount")
    max_amount = amount("maximum amount")
    valid_from = models.DateField(_("valid from"), null=True, blank=True)
    valid_until = models.DateField(_("valid until"), null=True, blank=True)
    weekdays = models.JSONField(default=list, blank=True)
    excluded_dates = models.JSONField(default=list, blank=True)
    from_time = models.TimeField(null=True, blank=True)
    until_time = models.TimeField(null=True, blank=True)
    branches: "models.ManyToManyField[Branch, Any]" = models.ManyToManyField(
        Branch, through="BranchLink", related_name="benefits", blank=True
    )
    excluded_branches: "models.ManyToManyField[Branch, Any]" = models.ManyToManyField(
        Branch, through="ExcludedBranchLink", related_name="excluding_benefits", blank=True
    )
    customer_types: "models.ManyToManyField[CustomerType, Any]" = models.ManyToManyField(
        CustomerType, through="CustomerTypeLink", related_name="benefits", blank=True
    )
    payment_methods = models.JSONField(default=list, blank=True)
    max_installments = models.IntegerField("maximum installments", null=True, blank=True)
    stackable = models.BooleanField(default=False)
    priority = models.IntegerField(default=0)
    active = models.BooleanField(_("active"), default=True)

    class Meta(RecordRow.Meta):
        verbose_name = _("benefit")
        verbose_name_plural = _("benefits")


class Link(models.Model):
    """Its target cannot be deleted: a benefit left with an empty list would apply to everyone."""

    objects: ClassVar[models.Manager[Any]]

    benefit = models.ForeignKey(Benefit, models.CASCADE, related_name="+")

    class Meta:
        abstract = True
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["benefit", "target"], name="one_%(class)s")]

    def __str__(self) -> str:
        return f"link {self.pk}"


class BranchLink(Link):
    target = models.ForeignKey(Branch, models.RESTRICT, related_name="+")


class ExcludedBranchLink(Link):
    target = models.ForeignKey(Branch, models.RESTRICT, related_name="+")


class CustomerTypeLink(Link):
    target = models.ForeignKey(CustomerType, models.RESTRICT, related_name="+")


TABLES: dict[str, type[RecordRow]] = {
    model.section: model for model in (Branch, CustomerType, Benefit)
}
LINK_TABLES: dict[str, type[Link]] = {
    "branches": BranchLink,
    "excluded_branches": ExcludedBranchLink,
    "customer_types": CustomerTypeLink,
}
