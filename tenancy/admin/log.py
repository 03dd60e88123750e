from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from tenancy.admin.base import ConsoleAdmin
from tenancy.models import LogEntry
from tenancy.templatetags.console import badge
from tenancy.wording import retell


@admin.register(LogEntry)
class LogAdmin(ConsoleAdmin):
    page_template = "tenancy/log_entry.html"
    when_empty = _("Nothing has happened yet.")
    list_display = ["at", "tenant_slug", "level_badge", "operation", "told", "actor"]
    list_filter = ["level"]
    search_fields = ["tenant_slug__exact"]
    search_help_text = _("A tenant's slug")
    ordering = ["-id"]
    # Any other order would sort the whole log.
    sortable_by = ()

    @admin.display(description=_("level"))
    def level_badge(self, entry: LogEntry) -> str:
        return badge(entry.level)

    @admin.display(description=_("message"))
    def told(self, entry: LogEntry) -> str:
        return retell(entry.message)
