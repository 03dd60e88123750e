from html import escape
from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe


class TenantSelect(forms.Select):
    """Django renders a template for each option, which takes seconds for thousands of tenants."""

    choices: Any

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        field, chosen = self.choices.field, str(value)
        tenants = self.choices.queryset.values_list(field.to_field_name or "pk", "slug")
        empty = [] if field.empty_label is None else [("", str(field.empty_label))]
        options = "".join(
            f'<option value="{escape(str(key))}"{" selected" * (str(key) == chosen)}>'
            f"{escape(slug)}</option>"
            for key, slug in [*empty, *tenants]
        )
        attributes = flatatt(self.build_attrs(self.attrs, attrs))
        return format_html('<select name="{}"{}>{}</select>', name, attributes, mark_safe(options))
