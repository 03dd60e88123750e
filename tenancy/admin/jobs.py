from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from tenancy.admin import progress, tenant_actions
from tenancy.admin.base import Action, Button, ConsoleAdmin
from tenancy.jobs import queue
from tenancy.jobs.kinds import KINDS
from tenancy.models import Job, Tenant
from tenancy.moves.live import request_cutover
from tenancy.templatetags.console import badge, name_of
from tenancy.wording import word

TABLES_SHOWN = 100
LINES_SHOWN = 500
TRIED_AGAIN_WITH = {"move": tenant_actions.Move, "create": tenant_actions.Retry}
BUSIEST_FIRST = {"copying": 0, "waiting": 1, "copied": 2}


class Cancel(Action):
    name, label, permission = "cancel", _("Cancel job"), "tenancy.cancel_job"
    explanation = _("Stops the job and rolls it back. The tenant returns to how it was.")
    danger = True

    @classmethod
    def is_offered(cls, subject: Job) -> bool:
        return subject.cancellable

    def perform(self, form: Any) -> Any:
        queue.cancel(self.subject, self.actor)
        return self.subject


class CutOver(Action):
    name, label, permission = "cutover", _("Cut over"), "tenancy.move_tenant"
    explanation = _("Pauses the tenant's writes for a moment, and switches it to the target.")

    @classmethod
    def is_offered(cls, subject: Job) -> bool:
        return subject.is_holding

    def perform(self, form: Any) -> Any:
        request_cutover(self.subject, self.actor)
        return self.subject


class KindFilter(admin.SimpleListFilter):
    """Django's own would read every job to find the kinds."""

    title, parameter_name = _("kind"), "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(kind, word(kind)) for kind in sorted(KINDS)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Job]) -> QuerySet[Job]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


@admin.register(Job)
class JobAdmin(ConsoleAdmin):
    page_template = "tenancy/job.html"
    page_actions = [CutOver, Cancel]
    when_empty = _("No jobs yet. Creating or moving a tenant starts one.")
    list_display = ["job", "tenant_slug", "state_badge", "step_name", "actor", "created_at"]
    list_filter = ["state", KindFilter]
    search_fields = ["tenant_slug"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return Job.objects.brief()

    @admin.display(description=_("job"), ordering="id")
    def job(self, job: Job) -> str:
        return name_of(job)

    @admin.display(description=_("state"), ordering="state")
    def state_badge(self, job: Job) -> str:
        return badge(job.standing)

    @admin.display(description=_("step"))
    def step_name(self, job: Job) -> str:
        return "" if job.state == Job.State.SUCCEEDED else word(job.step)

    def next_buttons(self, request: HttpRequest, job: Job) -> list[Button]:
        """The tenant's own actions, as far as they mend what this job left."""
        if not job.tenant or not job.ended:
            return []
        wanted: list[type[Action]] = [tenant_actions.Activate] if job.committed else []
        if progress.next_thing(job) and job.kind in TRIED_AGAIN_WITH:
            wanted.append(TRIED_AGAIN_WITH[job.kind])
        tenants: Any = self.admin_site.get_model_admin(Tenant)
        return list(tenants.buttons(request, wanted, job.tenant))

    def details(self, request: HttpRequest, row: Job) -> dict[str, Any]:
        # The row was read before the log. If it was queued then, whatever is logged is newer.
        lines = row.log.none() if row.state == Job.State.QUEUED else row.log.all()
        log = list(lines.exclude(operation__endswith=".table").order_by("-id")[:LINES_SHOWN])[::-1]
        steps = progress.steps(row, log)
        tables = sorted(row.progress, key=lambda table: BUSIEST_FIRST[table["state"]])
        return {
            "steps": steps,
            "elapsed": (row.finished_at or timezone.now()) - row.created_at,
            "tables": tables[:TABLES_SHOWN],
            "copying": progress.copying(row, steps),
            "log": log,
            "next_thing": progress.next_thing(row),
            "next_buttons": self.next_buttons(request, row),
        }
