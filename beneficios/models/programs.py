from django.db import models
from django.utils.translation import gettext_lazy as _

from tenancy.models import Tenant
from tenancy.models.tokens import Credential


class TenantBenefits(Tenant):
    """A tenant, as the console's benefit pages see it."""

    class Meta:
        verbose_name = _("tenant's benefits")
        verbose_name_plural = _("benefits by tenant")
        proxy = True
        default_permissions = ()
        permissions = [
            ("replace_configuration", "Can import benefits, and restore a version"),
            ("view_audit", "Can read a tenant's audit"),
            ("change_audit", "Can set how long a tenant's audit is kept"),
        ]


class Revision(models.Model):
    """A sound configuration as it was after one change. The resolver serves only these."""

    named_by_a_phrase = True

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="+", verbose_name=_("tenant"))
    version = models.PositiveIntegerField(
        _("version"),
    )
    # The configuration's JSON, compressed.
    document = models.BinaryField()
    digest = models.CharField(max_length=64)
    summary = models.CharField(max_length=300)
    actor = models.CharField(_("by"), max_length=200, blank=True)
    created_at = models.DateTimeField(_("time"), auto_now_add=True)

    class Meta:
        verbose_name = _("version")
        verbose_name_plural = _("history")
        ordering = ["-id"]
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["tenant", "version"], name="one_version")]

    def __str__(self) -> str:
        return f"version {self.version} of {self.tenant}"


class Program(models.Model):
    """Where a tenant's benefits stand. Its row is the lock that orders the tenant's edits."""

    tenant = models.OneToOneField(
        Tenant, models.CASCADE, primary_key=True, related_name="benefit_program"
    )
    # Whether the operator has let Xolo write to the tenant's database.
    enabled = models.BooleanField(default=False)
    revision = models.ForeignKey(Revision, models.SET_NULL, null=True, related_name="+")
    # Of the tables when they were last read, and why they then made no revision.
    fingerprint = models.CharField(max_length=255, blank=True)
    problem = models.TextField(blank=True)

    retention_days = models.PositiveIntegerField(null=True)
    pruned_at = models.DateTimeField(null=True)
    outage_since = models.DateTimeField(null=True)
    outage_cause = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"benefits of {self.tenant}"


class Scan(models.Model):
    """One row: when a process last began to look for changes that sent no signal."""

    started_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"scan at {self.started_at}"


class ResolverKey(Credential):
    PREFIX = "xolo_key_"

    tenant = models.ForeignKey(
        Tenant, models.CASCADE, related_name="resolver_keys", verbose_name=_("tenant")
    )

    class Meta(Credential.Meta):
        verbose_name = _("resolver key")
        verbose_name_plural = _("resolver keys")
        default_permissions = ("add", "change", "view")
