from django.contrib import admin

from tenancy.admin.base import ConsoleAdmin
from tenancy.admin.paging import KeysFirstPaginator
from tenancy.models import LogEntry
from tenancy.templatetags.console import badge


@admin.register(LogEntry)
class LogAdmin(ConsoleAdmin):
    page_template = "tenancy/log_entry.html"
    when_empty = "Nothing has happened yet."
    list_display = ["at", "tenant_slug", "level_badge", "operation", "message", "actor"]
    list_filter = ["level"]
    paginator = KeysFirstPaginator
    search_fields = ["tenant_slug__exact"]
    search_help_text = "A tenant's slug"
    ordering = ["-id"]
    # Any other order would sort the whole log.
    sortable_by = ()

    @admin.display(description="level")
    def level_badge(self, entry: LogEntry) -> str:
        return badge(entry.level)
