from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Case, When
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.fleet import batches, work
from tenancy.models import Batch, BatchItem
from tenancy.templatetags.console import badge, name_of

PER_PAGE = 50
Item = BatchItem.State
URGENT_FIRST = [Item.RUNNING, Item.FAILED, Item.WAITING, Item.SKIPPED, Item.SUCCEEDED]


class Steer(Action):
    permission = "tenancy.steer_batch"
    subject: Batch


class Pause(Steer):
    name, label = "pause", _("Pause")
    explanation = _("No more tenants start. Those that are under way finish.")

    @classmethod
    def is_offered(cls, subject: Batch) -> bool:
        return subject.state == Batch.State.RUNNING

    def perform(self, form: Any) -> Batch:
        return batches.pause(self.subject.pk, self.actor)


class Resume(Steer):
    name, label = "resume", _("Resume")
    explanation = _("Goes on with the tenants that are left, and tries those that failed again.")

    @classmethod
    def is_offered(cls, subject: Batch) -> bool:
        return subject.state in (Batch.State.PAUSED, Batch.State.FAILED)

    def perform(self, form: Any) -> Batch:
        kind = batches.KINDS[self.subject.kind](self.subject)
        if not self.request.user.has_perms(kind.permissions()):
            raise PermissionDenied
        return work.in_background(batches.resume(self.subject, self.actor))


class Cancel(Steer):
    name, label = "cancel", _("Cancel the rest")
    explanation = _(
        "Gives up the tenants that are still waiting. Those that are under way finish, and "
        "nothing is undone. A server that was being drained takes new tenants again."
    )
    danger = True

    @classmethod
    def is_offered(cls, subject: Batch) -> bool:
        return not subject.ended

    def perform(self, form: Any) -> Batch:
        return batches.cancel(self.subject.pk, self.actor)


@admin.register(Batch)
class BatchAdmin(ConsoleAdmin):
    page_template = "tenancy/batch.html"
    page_actions = [Pause, Resume, Cancel]
    when_empty = _("No batches yet. Draining a server or migrating tenants starts one.")
    list_display = ["batch", "server", "state_badge", "actor", "created_at"]
    list_select_related = ["server"]
    list_filter = ["state", "kind"]

    @admin.display(description=_("batch"), ordering="id")
    def batch(self, batch: Batch) -> str:
        return name_of(batch)

    @admin.display(description=_("state"), ordering="state")
    def state_badge(self, batch: Batch) -> str:
        return badge(batch.state)

    def details(self, request: HttpRequest, row: Batch) -> dict[str, Any]:
        counts = row.counts()
        urgency = Case(*(When(state=state, then=n) for n, state in enumerate(URGENT_FIRST)))
        items = row.items.select_related("tenant", "target", "job").order_by(urgency, "pk")
        shown = items.defer("job__progress", "job__result")
        return {
            "counts": [(Item(state).label, number) for state, number in counts.items() if number],
            "total": sum(counts.values()),
            "done": sum(counts.values()) - counts[Item.WAITING] - counts[Item.RUNNING],
            "running": counts[Item.RUNNING],
            "items": Paginator(shown, PER_PAGE).get_page(request.GET.get("page")),
        }
