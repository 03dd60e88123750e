from functools import partial

from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.admin.forms import TypedNameForm
from tenancy.dropping import request_copy_drop
from tenancy.jobs import queue
from tenancy.models import Job, KeptCopy
from tenancy.templatetags.console import name_of


class Drop(Action):
    name, label, permission = "drop", _("Drop copy"), "tenancy.drop_tenant"
    danger = True
    form_class = TypedNameForm

    def explain(self) -> str:
        return _(
            'Drops the fenced copy "%(name)s" on server "%(server)s". '
            "This cannot be undone. To go on, type the name of the database."
        ) % {"name": self.subject.name, "server": self.subject.server}

    def perform(self, form: TypedNameForm) -> Job:
        typed = form.cleaned_data["typed"]
        return queue.in_background(partial(request_copy_drop, self.subject, typed, self.actor))


@admin.register(KeptCopy)
class KeptCopyAdmin(ConsoleAdmin):
    page_template = "tenancy/copy.html"
    page_actions = [Drop]
    when_empty = _("No kept copies. A move that does not drop its source leaves one here, fenced.")
    list_display = ["name", "server", "tenant", "left_by", "created_at"]
    search_fields = ["name", "job__tenant_slug"]

    @admin.display(description=_("left by"))
    def left_by(self, copy: KeptCopy) -> str:
        return name_of(copy.job)

    @admin.display(description=_("tenant"))
    def tenant(self, copy: KeptCopy) -> str:
        return copy.job.tenant_slug
