from django.db import models
from django.utils.translation import gettext_lazy as _

from tenancy.models.jobs import Job
from tenancy.models.servers import Server
from tenancy.models.tenants import Tenant


class Batch(models.Model):
    """One job for each of many tenants, a few at a time."""

    class Kind(models.TextChoices):
        DRAIN = "drain", _("drain")
        MIGRATION = "migration", _("migration")

    class State(models.TextChoices):
        RUNNING = "running", _("running")
        PAUSED = "paused", _("paused")
        SUCCEEDED = "succeeded", _("succeeded")
        FAILED = "failed", _("failed")
        CANCELLED = "cancelled", _("cancelled")

    UNFINISHED = (State.RUNNING, State.PAUSED)

    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.RUNNING)
    why_paused = models.TextField(blank=True)
    # The server being drained.
    server = models.ForeignKey(
        Server, models.SET_NULL, null=True, related_name="drains", verbose_name=_("server")
    )
    # It outlasts the drain, or the emptied server would be the least loaded and fill up again.
    closes_server = models.BooleanField(default=False)
    limit = models.PositiveSmallIntegerField()
    options = models.JSONField(default=dict)
    actor = models.CharField(_("started by"), max_length=200, blank=True)
    created_at = models.DateTimeField(_("started"), auto_now_add=True)
    sent_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = _("batch")
        verbose_name_plural = _("drains and batches")
        default_permissions = ("view",)
        permissions = [("steer_batch", "Can pause, resume or cancel a batch")]

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"

    @property
    def ended(self) -> bool:
        return self.state not in self.UNFINISHED

    def counts(self) -> dict[str, int]:
        counted = self.items.order_by().values_list("state").annotate(models.Count("pk"))
        return dict.fromkeys(BatchItem.State.values, 0) | dict(counted)

    def as_dict(self) -> dict[str, object]:
        return {
            "batch": self.pk,
            "kind": self.kind,
            "server": self.server and self.server.name,
            "state": self.state,
            "why_paused": self.why_paused,
            "limit": self.limit,
            "counts": self.counts(),
        }


class BatchItem(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting", _("waiting")
        RUNNING = "running", _("running")
        SUCCEEDED = "succeeded", _("succeeded")
        FAILED = "failed", _("failed")
        SKIPPED = "skipped", _("skipped")

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="items", db_index=False)
    tenant = models.ForeignKey(Tenant, models.SET_NULL, null=True, related_name="+")
    tenant_slug = models.CharField(max_length=48)
    target = models.ForeignKey(Server, models.SET_NULL, null=True, related_name="+")
    size = models.BigIntegerField(null=True)
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    # The latest of its attempts.
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    attempts = models.PositiveSmallIntegerField(default=0)
    note = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]
        default_permissions = ()
        indexes = [models.Index(fields=["batch", "state", "id"], name="items_by_state")]

    def __str__(self) -> str:
        return self.tenant_slug

    def as_dict(self) -> dict[str, object]:
        return {
            "tenant": self.tenant_slug,
            "to": self.target and self.target.name,
            "size_bytes": self.size,
            "state": self.state,
            "job": self.job_id,
            "note": self.note,
        }
