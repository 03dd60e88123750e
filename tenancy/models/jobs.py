import secrets
from datetime import timedelta
from typing import ClassVar, Self

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from tenancy.conf import conf
from tenancy.engines.base import Artifact
from tenancy.models.servers import Server
from tenancy.models.tenants import Tenant

# In `Job.settling`, while recovery is leaving the job alone.
RESTORED = "restored"


def new_token() -> str:
    return secrets.token_hex(8)


class JobQuerySet(models.QuerySet["Job"]):
    def brief(self) -> Self:
        """For lists: these two columns grow with the number of the tenant's tables."""
        return self.defer("progress", "result")


class Job(models.Model):
    """The truth about one piece of work. A broker's message only says that it is worth a look."""

    class State(models.TextChoices):
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        SUCCEEDED = "succeeded", _("Succeeded")
        FAILED = "failed", _("Failed")
        CANCELLED = "cancelled", _("Cancelled")

    kind = models.CharField(_("kind"), max_length=32)
    # Goes into the name of whatever the job makes on a server. Ids repeat between installations.
    token = models.CharField(max_length=16, default=new_token, unique=True)
    tenant = models.ForeignKey(Tenant, models.SET_NULL, null=True, related_name="jobs")
    tenant_slug = models.CharField(_("tenant"), max_length=48)
    source = models.ForeignKey(Server, models.SET_NULL, null=True, related_name="+")
    target = models.ForeignKey(Server, models.SET_NULL, null=True, related_name="+")
    # The slot that the job holds: on the target until the switch, and on the source after it.
    slot = models.ForeignKey(Server, models.PROTECT, null=True, related_name="reservations")
    options = models.JSONField(default=dict)
    actor = models.CharField(_("started by"), max_length=200, blank=True)
    previous_status = models.CharField(max_length=16, blank=True)
    previous_message = models.CharField(max_length=500, blank=True)

    state = models.CharField(
        _("state"), max_length=16, choices=State, default=State.QUEUED, db_index=True
    )
    step = models.CharField(max_length=32, blank=True)
    progress = models.JSONField(default=list)
    cancel_requested = models.BooleanField(default=False)
    cutover_requested = models.BooleanField(default=False)
    # The point of no return. Before it a job is rolled back; after it, carried forward.
    committed = models.BooleanField(default=False)
    # For each step of rolling back or carrying forward: "" once done, else why it last failed.
    settling = models.JSONField(default=dict)
    # False until nothing is left to do on any server, which may be long after the job ends.
    settled = models.BooleanField(default=False, db_index=True)
    result = models.JSONField(default=dict)
    summary = models.TextField(blank=True)
    error_code = models.CharField(max_length=64, blank=True)
    error = models.TextField(blank=True)

    # Which copy of the control database it began on. See `tenancy.jobs.lineage`.
    lineage = models.CharField(max_length=64, blank=True)
    lease_holder = models.CharField(max_length=16, blank=True)
    lease_expires_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(_("started"), auto_now_add=True)
    sent_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        ordering = ["-id"]
        permissions = [("cancel_job", "Can cancel a job")]

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')} {self.pk}"

    @property
    def ended(self) -> bool:
        return self.state not in (self.State.QUEUED, self.State.RUNNING)

    @property
    def standing(self) -> str:
        """Its state, or "stalled" if no process has looked after it for a whole lease."""
        due = self.lease_expires_at or self.created_at + timedelta(seconds=conf.LEASE_SECONDS)
        return "stalled" if not self.ended and due < timezone.now() else self.state

    @property
    def cancellable(self) -> bool:
        is_too_late = self.ended or self.committed or RESTORED in self.settling
        return not (is_too_late or self.cancel_requested)

    @property
    def is_holding(self) -> bool:
        is_waiting = self.step == "hold" and self.cancellable and not self.cutover_requested
        return is_waiting and self.standing == self.State.RUNNING

    @property
    def lag_ms(self) -> int | None:
        """How far a live move's target is behind, while that matters."""
        is_replicating = self.standing == self.State.RUNNING and not self.committed
        return self.result.get("lag_ms") if is_replicating else None

    @property
    def problems(self) -> dict[str, str]:
        return {step: cause for step, cause in self.settling.items() if cause}

    @property
    def advice(self) -> str:
        """Where things stand, if an ended job did not simply succeed, and what to do next."""
        if RESTORED in self.problems:
            return (
                "Recovery leaves it alone. After a restore, run `restored check`. After a failover "
                "that lost no commit, run `recover --nothing-was-lost`."
            )
        if not self.ended:
            return ""
        if "unfence" in self.problems:
            return (
                "The tenant's data is whole, but still fenced on its server. Recovery reopens it "
                "once that server answers: automatically under `serve`, or with `recover`. If the "
                "server is gone for good, run `servers forget`."
            )
        advice = []
        if "after_switch" in self.problems:
            advice.append(
                "The tenant has moved but XOLO_AFTER_SWITCH_COMMAND failed, so it was left in "
                "maintenance and its source was kept. Do what the command does, then activate it."
            )
        elif "activate" in self.problems:
            advice.append("The tenant has moved but was left in maintenance. Activate it.")
        elif "unfence" in self.settling:
            advice.append("It was rolled back: the tenant is as it was, where it was.")
        if not self.settled:
            advice.append(
                "Some clean-up is still to do. Recovery keeps trying: automatically under `serve`, "
                "or with `recover`."
            )
        return " ".join(advice)

    def as_dict(self) -> dict[str, object]:
        return {
            "job": self.pk,
            "kind": self.kind,
            "tenant": self.tenant_slug,
            "state": self.state,
            "step": self.step,
            "settled": self.settled,
            "problems": self.problems,
            "error": {"code": self.error_code, "message": self.error} if self.error else None,
            **self.result,
        }


class JournalEntry(models.Model):
    """Something that a job is about to create or fence. It is written first, then done."""

    class State(models.TextChoices):
        OPEN = "open"
        KEPT = "kept"
        # A fence on the live database, which stays up until the tenant is activated.
        HELD = "held"
        GONE = "gone"

    job = models.ForeignKey(Job, models.PROTECT, related_name="journal")
    server = models.ForeignKey(
        Server, models.CASCADE, related_name="journal", verbose_name=_("server")
    )
    kind = models.CharField(max_length=16)
    name = models.CharField(_("database"), max_length=255)
    identity = models.BigIntegerField(null=True)
    state = models.CharField(max_length=8, choices=State, default=State.OPEN)
    created_at = models.DateTimeField(_("fenced"), auto_now_add=True)

    class Meta:
        ordering = ["id"]
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["job", "server", "kind", "name"], name="journal_once")
        ]

    def __str__(self) -> str:
        return f'"{self.name}" on server "{self.server}"'

    @property
    def artifact(self) -> Artifact:
        return Artifact(self.job.token, self.name, self.identity)


class KeptCopyManager(models.Manager["KeptCopy"]):
    def get_queryset(self) -> models.QuerySet["KeptCopy"]:
        kept = super().get_queryset().filter(kind="fence", state=JournalEntry.State.KEPT)
        return kept.select_related("job", "server")


class KeptCopy(JournalEntry):
    """The fenced source of a move that did not drop it."""

    named_by_a_phrase = True
    objects: ClassVar[KeptCopyManager] = KeptCopyManager()

    class Meta:
        verbose_name = _("kept copy")
        verbose_name_plural = _("kept copies")
        proxy = True
        default_permissions = ("view",)
