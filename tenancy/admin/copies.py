from functools import partial

from django.contrib import admin

from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.admin.forms import TypedNameForm
from tenancy.dropping import request_copy_drop
from tenancy.jobs import queue
from tenancy.models import Job, KeptCopy


class Drop(Action):
    name, label, permission = "drop", "Drop copy", "tenancy.drop_tenant"
    danger = True
    form_class = TypedNameForm

    def explain(self) -> str:
        return (
            f"Drops the fenced copy {self.subject}, which {self.subject.job} left. "
            "This cannot be undone. To go on, type the name of the database."
        )

    def perform(self, form: TypedNameForm) -> Job:
        typed = form.cleaned_data["typed"]
        return queue.in_background(partial(request_copy_drop, self.subject, typed, self.actor))


@admin.register(KeptCopy)
class KeptCopyAdmin(ConsoleAdmin):
    page_template = "tenancy/copy.html"
    page_actions = [Drop]
    when_empty = "No kept copies. A move that does not drop its source leaves one here, fenced."
    list_display = ["name", "server", "tenant", "job", "created_at"]
    search_fields = ["name", "job__tenant_slug"]

    def tenant(self, copy: KeptCopy) -> str:
        return copy.job.tenant_slug
