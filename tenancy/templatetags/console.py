"""Must not import the admin pages: Unfold loads every tag library while it is being imported."""

from django import template
from django.db.models import Model
from django.urls import reverse
from django.utils.html import format_html

register = template.Library()


def page_of(row: Model) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


@register.filter
def badge(status: str) -> str:
    return format_html('<span class="xolo-badge xolo-{0}">{0}</span>', status)


@register.filter
def link(row: Model | None) -> str:
    return format_html('<a href="{}">{}</a>', page_of(row), row) if row else "-"
