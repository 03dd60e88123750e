from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.jobs import queue
from tenancy.models import Job
from tenancy.moves.live import request_cutover
from tenancy.templatetags.console import badge

TABLES_SHOWN = 100
BUSIEST_FIRST = {"copying": 0, "waiting": 1, "copied": 2}


class Cancel(Action):
    name, label, permission = "cancel", "Cancel job", "tenancy.cancel_job"
    explanation = "Stops the job and rolls it back. The tenant returns to how it was."
    danger = True

    @classmethod
    def is_offered(cls, subject: Job) -> bool:
        return subject.cancellable

    def perform(self, form: Any) -> Any:
        queue.cancel(self.subject, self.actor)
        return self.subject


class CutOver(Action):
    name, label, permission = "cutover", "Cut over", "tenancy.move_tenant"
    explanation = "Pauses the tenant's writes for a moment, and switches it to the target."

    @classmethod
    def is_offered(cls, subject: Job) -> bool:
        return subject.is_holding

    def perform(self, form: Any) -> Any:
        request_cutover(self.subject, self.actor)
        return self.subject


@admin.register(Job)
class JobAdmin(ConsoleAdmin):
    page_template = "tenancy/job.html"
    page_actions = [CutOver, Cancel]
    when_empty = "No jobs yet. Creating or moving a tenant starts one."
    list_display = ["job", "tenant_slug", "state_badge", "step", "actor", "created_at"]
    list_filter = ["state", "kind"]
    search_fields = ["tenant_slug"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return Job.objects.defer("progress", "result")

    @admin.display(ordering="id")
    def job(self, job: Job) -> str:
        return str(job)

    @admin.display(description="state", ordering="state")
    def state_badge(self, job: Job) -> str:
        return badge(job.state)

    def details(self, request: HttpRequest, row: Job) -> dict[str, Any]:
        tables = sorted(row.progress, key=lambda table: BUSIEST_FIRST[table["state"]])
        return {
            "tables": tables[:TABLES_SHOWN],
            "tables_copied": sum(table["state"] == "copied" for table in tables),
            "rows_copied": sum(table["rows"] for table in tables),
            "log": row.log.exclude(operation__endswith=".table"),
        }
