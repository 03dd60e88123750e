"""Must not import the admin pages: Unfold loads every tag library while it is being imported."""

from datetime import timedelta

from django import template
from django.contrib import admin
from django.db.models import Model
from django.template.defaultfilters import floatformat
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext

from tenancy import wording
from tenancy.models import Batch, Job, Server

register = template.Library()
register.filter(wording.word)


def page_of(row: Model) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


@register.filter
def retold(text: object) -> str:
    return wording.retell(str(text))


@register.filter
def name_of(row: Model) -> str:
    """`str` goes into logs and errors, so it is always English."""
    if isinstance(row, Job | Batch):
        return f"{wording.word(row.kind)} {row.pk}"
    # Such as "plan for acme". Any other name is its user's text.
    return wording.retell(str(row)) if getattr(row, "named_by_a_phrase", False) else str(row)


@register.filter
def badge(status: str, tone: str = "") -> str:
    return format_html(
        '<span class="xolo-badge xolo-{}">{}</span>', tone or status, wording.word(status)
    )


@register.simple_tag(takes_context=True)
def link(context: template.Context, row: Model | None) -> str:
    """Only its name, for a user who may not open it."""
    if not row:
        return "-"
    if not admin.site.get_model_admin(type(row)).has_view_permission(context["request"]):
        return format_html("{}", name_of(row))
    return format_html('<a href="{}">{}</a>', page_of(row), name_of(row))


@register.filter
def occupancy(server: Server) -> str:
    if server.max_tenants is None:
        return str(server.load)
    return gettext("%(load)s of %(most)s") % {"load": server.load, "most": server.max_tenants}


@register.filter
def duration(length: timedelta) -> str:
    seconds = max(0, length.total_seconds())
    if seconds < 60:
        return f"{floatformat(seconds, 1 if seconds < 10 else 0)} s"
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {seconds} s"
    return "{} h {} min".format(*divmod(minutes, 60))
