import msgspec
from django.db import models
from django.utils.translation import gettext_lazy as _

from migrator.core import plan as plans
from migrator.core.findings import Report
from migrator.profiles import Profile, load_profile
from tenancy.models import Job, Tenant


class Plan(models.Model):
    """A tenant's plan and its latest diagnosis. It changes only under the tenant's lock."""

    class State(models.TextChoices):
        DRAFT = "draft"
        # One that `apply --tenant` brought, which must not replace the console's draft.
        ONE_OFF = "one-off"
        APPLIED = "applied"
        REVERTED = "reverted"

    named_by_a_phrase = True

    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="uuid_plans")
    state = models.CharField(max_length=8, choices=State, default=State.DRAFT)
    # JSON, but as text: a JSON column would refuse the NUL that a stored value may hold.
    document = models.TextField(blank=True)
    digest = models.CharField(max_length=64, blank=True)
    diagnosis = models.TextField(blank=True)
    # Empty for the built-in one.
    profile_text = models.TextField(blank=True)
    # The digest of what its checkpoint holds for a revert, which the tenant could edit.
    seal = models.CharField(max_length=64, blank=True)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    updated_at = models.DateTimeField(_("updated"), auto_now=True)

    class Meta:
        verbose_name = _("plan")
        verbose_name_plural = _("plans")
        ordering = ["-id"]
        default_permissions = ("add", "change", "view")
        permissions = [("apply_plan", "Can apply a plan")]
        constraints = [
            models.UniqueConstraint(
                fields=["tenant"], condition=models.Q(state="draft"), name="one_draft_per_tenant"
            )
        ]

    def __str__(self) -> str:
        return f"plan for {self.tenant}"

    @property
    def profile(self) -> Profile:
        return load_profile(self.profile_text)

    @property
    def content(self) -> plans.Plan | None:
        """None until a diagnosis has made the mapping."""
        return plans.parse_plan(self.document.encode()) if self.document else None

    @content.setter
    def content(self, content: plans.Plan) -> None:
        self.document, self.digest = content.canonical(), content.digest

    @property
    def report(self) -> Report | None:
        return msgspec.json.decode(self.diagnosis, type=Report) if self.diagnosis else None

    @report.setter
    def report(self, report: Report) -> None:
        self.diagnosis = msgspec.json.encode(report).decode()

    @property
    def standing(self) -> str:
        if self.state in (self.State.APPLIED, self.State.REVERTED):
            return self.state
        if not (report := self.report) or report.artifact_sha256 != self.digest:
            return "undiagnosed"
        return "blocked" if report.issues else "ready"
