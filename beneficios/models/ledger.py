"""The audit's accounts, in the control database: answered = stored + pending + lost."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from tenancy.models import Tenant


class AuditSource(models.Model):
    """One run of one web process. It numbers the rows that it queues from 1."""

    id = models.BigIntegerField(primary_key=True)
    numbered = models.BigIntegerField(default=0)
    # Turned away by its full queue, and so never numbered.
    dropped = models.BigIntegerField(default=0)
    # Every number up to this one has left the process, and has arrived or is in `gaps`.
    departed = models.BigIntegerField(default=0)
    gaps = models.JSONField(default=list)
    # How many numbers are in gaps that have not been written off.
    awaited = models.BigIntegerField(default=0)
    stored = models.BigIntegerField(default=0)
    heard_at = models.DateTimeField(auto_now=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"process {self.pk}"


class PendingBatch(models.Model):
    """Rows that have left the broker and are not yet in their tenant's database."""

    # Emptied, not deleted, with its tenant, so that the rows are counted as lost.
    tenant = models.ForeignKey(Tenant, models.SET_NULL, null=True, related_name="+")
    source = models.ForeignKey(AuditSource, models.PROTECT, related_name="+")
    size = models.PositiveIntegerField()
    rows = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"batch {self.pk}"


class Traffic(models.Model):
    """What one source answered in one hour. Kept for a day."""

    source = models.ForeignKey(AuditSource, models.CASCADE, related_name="+")
    hour = models.DateTimeField()
    answered = models.BigIntegerField()
    # Of all those answers together.
    latency_us = models.BigIntegerField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["source", "hour"], name="one_traffic_hour")]

    def __str__(self) -> str:
        return f"{self.answered} answers from {self.hour}"


class AuditLoss(models.Model):
    class Reason(models.TextChoices):
        QUEUE_FULL = "queue_full", _("the web process's queue was full")
        VANISHED = "vanished", _("a process or the broker died holding them")
        OUTAGE = "outage", _("the tenant's database was out for too long")
        REFUSED = "refused", _("the tenant's database refused them")
        TENANT_REMOVED = "tenant_removed", _("their tenant was removed")
        # Its count is negative.
        FOUND = "found", _("they had been written off, and arrived after all")

    reason = models.CharField(max_length=16, choices=Reason)
    count = models.BigIntegerField()
    # Empty where only the rows' numbers are known.
    tenant_slug = models.CharField("tenant", max_length=48, blank=True)
    at = models.DateTimeField(auto_now_add=True)
    # The one web process that adds it to its metric, so that a sum over hosts counts it once.
    counted_by = models.BigIntegerField(null=True, db_index=True)

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.count} rows: {self.reason}"
