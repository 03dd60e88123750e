from datetime import datetime, timedelta
from itertools import chain, islice
from typing import Any

import msgspec
from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, StreamingHttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from beneficios import programs
from beneficios.admin.base import ReadingPage, TenantPage
from beneficios.admin.files import download
from beneficios.audit import ledger, reading
from beneficios.charts import Chart, chart
from beneficios.models import Decision, PendingBatch, Program
from beneficios.rules import money
from beneficios.sheets.exporting import csv_chunks
from tenancy.errors import XoloError

ROWS_SHOWN = 50
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# The label, a bar's length, and how many bars.
PERIODS = {
    "day": (_("Last 24 hours"), HOUR, 24),
    "week": (_("Last 7 days"), 6 * HOUR, 28),
    "month": (_("Last 30 days"), DAY, 30),
    "year": (_("Last 52 weeks"), 7 * DAY, 52),
}


class SearchForm(forms.Form):
    transaction = forms.CharField(
        label=_("Transaction"), required=False, help_text=_("Its whole ID. Found at any date.")
    )
    period = forms.ChoiceField(
        label=_("Period"),
        choices=[(name, label) for name, (label, *_bars) in PERIODS.items()],
        required=False,
    )
    page = forms.IntegerField(
        min_value=1, max_value=10**6, required=False, widget=forms.HiddenInput
    )


def edges_of(period: str) -> list[datetime]:
    length, count = PERIODS[period][1:]
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    last = midnight + (timezone.now() - midnight) // length * length
    return [last + length * step for step in range(1 - count, 2)]


def charts(found: QuerySet[Decision], edges: list[datetime]) -> list[Chart]:
    volumes, starts = reading.volumes(found, edges), edges[:-1]
    made = [chart(str(_("Decisions")), starts, [each.decisions for each in volumes], 0)]
    for currency in sorted({currency for each in volumes for currency in each.savings}):
        savings = [each.savings.get(currency, 0) for each in volumes]
        made.append(
            chart(_("Savings quoted, %s") % currency, starts, savings, money.DECIMALS[currency])
        )
    return made


def row_of(decision: Decision) -> dict[str, Any]:
    return {
        "decision": decision,
        "answer": reading.answer_of(decision),
        "latency_ms": decision.latency_us / 1000,
        "request_json": msgspec.json.format(decision.request),
        "answer_json": msgspec.json.format(decision.answer),
    }


class Audit(ReadingPage):
    name, label, permission = "audit", _("Audit"), "beneficios.view_audit"
    form_class = SearchForm
    template_name = "beneficios/audit.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        form, tenant = SearchForm(request.GET), self.tenant
        context = self.get_context_data(form=form)
        if not form.is_valid():
            return self.render_to_response(context, status=400)
        transaction, page = form.cleaned_data["transaction"], form.cleaned_data["page"] or 1
        edges = edges_of(form.cleaned_data["period"] or "day")
        search = reading.Search(transaction, None if transaction else edges[0])
        try:
            if "csv" in request.GET:
                return self.export(search)
            with reading.decisions(tenant, search) as found:
                start = (page - 1) * ROWS_SHOWN
                rows = list(found.order_by("-decided_at", "-pk")[start : start + ROWS_SHOWN + 1])
                context["charts"] = charts(found, edges) if rows and not transaction else []
        except XoloError as error:
            return self.render_to_response(context | {"failure": error.message}, status=503)
        context |= {
            "rows": [row_of(decision) for decision in rows[:ROWS_SHOWN]],
            "newer": page - 1,
            "older": page + 1 if len(rows) > ROWS_SHOWN else 0,
            "pending": ledger.total(PendingBatch.objects.filter(tenant=tenant), "size"),
            "losses": ledger.losses_since(edges[0], tenant.slug),
        }
        return self.render_to_response(context)

    def export(self, search: reading.Search) -> Any:
        found = reading.every_decision(self.tenant, search)
        # Read before the download starts, so that a closed database is a page and not half a file.
        first = list(islice(found, 1))
        chunks = csv_chunks(reading.CSV_COLUMNS, map(reading.as_cells, chain(first, found)))
        return download(StreamingHttpResponse(chunks), "csv", f"{self.subject}-audit")


class RetentionForm(forms.Form):
    days = forms.IntegerField(
        label=_("Days to keep"),
        min_value=1,
        max_value=programs.LONGEST_RETENTION_DAYS,
        required=False,
        help_text=_("Empty to keep every row."),
    )


class Retention(TenantPage):
    name, label, permission = "retention", _("Audit retention"), "beneficios.change_audit"
    explanation = _(
        "Older audit rows are deleted from the tenant's database, and cannot be recovered."
    )
    submit, danger = _("Save"), True
    form_class = RetentionForm

    @classmethod
    def is_offered(cls, subject: Any) -> bool:
        # Its link is beside the current value.
        return False

    def get_initial(self) -> dict[str, Any]:
        program = Program.objects.filter(tenant=self.tenant).first()
        return {"days": program and program.retention_days}

    def perform(self, form: RetentionForm) -> Any:
        self.tell(programs.set_retention(self.tenant, form.cleaned_data["days"], self.actor))
        return self.subject
