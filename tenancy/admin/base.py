"""Pages that show a row, and named actions: the only way in which the console changes one."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from django import forms
from django.apps import apps
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.text import capfirst
from django.views.generic import FormView

from tenancy.admin.paging import NearbyPaginator
from tenancy.admin.widgets import TenantSelect
from tenancy.errors import XoloError
from tenancy.models import Tenant
from tenancy.models.log import acting_as
from tenancy.templatetags.console import name_of, page_of
from tenancy.wording import retell

if TYPE_CHECKING:
    from django.utils.functional import _StrOrPromise

    Text = _StrOrPromise
    ThemedAdmin = admin.ModelAdmin[Any]
    FormPage = FormView[Any]
else:
    FormPage = FormView
    if apps.is_installed("unfold"):
        from unfold.admin import ModelAdmin as ThemedAdmin
    else:
        ThemedAdmin = admin.ModelAdmin

# Given the row that a page shows, returns safe HTML to add to it.
Panel = Callable[[HttpRequest, Any], str]


class Button(NamedTuple):
    label: "Text"
    url: str
    danger: bool = False


def actor_of(request: HttpRequest) -> str:
    return f"console:{request.user.get_username()}"


class Action(FormPage):
    """GET explains and asks, and only POST acts. An expected error comes back on the form."""

    name: ClassVar[str]
    label: ClassVar["Text"]
    permission: ClassVar[str]
    explanation: ClassVar["Text"] = ""
    # The text of the form's button, where that is not the label.
    submit: ClassVar["Text"] = ""
    danger: ClassVar[bool] = False
    form_class: type[forms.BaseForm] = forms.Form
    template_name: str = "tenancy/action.html"

    # Given to `as_view`.
    pages: Any = None
    # The row acted on. None for an action on the list.
    subject: Any = None

    @classmethod
    def is_offered(cls, subject: Any) -> bool:
        """Whether to show the button. `perform` must still refuse: the page may be stale."""
        return True

    def explain(self) -> str:
        return str(self.explanation)

    def perform(self, form: Any) -> Model | None:
        """Returns the row whose page comes next, or None for the list."""
        raise NotImplementedError

    @property
    def actor(self) -> str:
        return actor_of(self.request)

    def tell(self, message: "Text", level: int = messages.SUCCESS) -> None:
        messages.add_message(self.request, level, retell(str(message)))

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.has_perm(self.permission):
            raise PermissionDenied
        if "object_id" in kwargs:
            self.subject = self.pages.require_object(request, kwargs["object_id"])
            if not self.pages.allows(request, self.permission, self.subject):
                raise PermissionDenied
        with acting_as(self.actor):
            return super().dispatch(request, *args, **kwargs)

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        for field in form.fields.values():
            model = getattr(getattr(field, "queryset", None), "model", None)
            if model is Tenant and type(field.widget) is forms.Select:
                field.widget = TenantSelect(field.widget.attrs)
                field.widget.choices = field.choices
        return form

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        title = f"{self.label}: {name_of(self.subject)}" if self.subject else self.label
        return {
            **self.pages.page_context(self.request, self.subject, title),
            "back": page_of(self.subject) if self.subject else self.pages.url("changelist"),
            **super().get_context_data(**kwargs),
        }

    def form_valid(self, form: Any) -> HttpResponse:
        try:
            return self.respond(form)
        except XoloError as error:
            form.add_error(None, str(error))
            return self.form_invalid(form)

    def respond(self, form: Any) -> HttpResponse:
        """An action that does not end on a row's page has this in place of `perform`."""
        following = self.perform(form)
        return redirect(page_of(following) if following else self.pages.url("changelist"))

    def render(self, template: str = "", **context: Any) -> HttpResponse:
        page = self.get_context_data(**context)
        return TemplateResponse(self.request, template or self.template_name, page)


class ConsoleAdmin(ThemedAdmin):
    """A list, and a read-only page per row. Neither has Django's add, change or delete form."""

    page_template: ClassVar[str]
    page_actions: ClassVar[list[type[Action]]] = []
    list_actions: ClassVar[list[type[Action]]] = []
    panels: ClassVar[list[Panel]] = []
    # Shown in place of a list that has no rows at all.
    when_empty: ClassVar["Text"] = ""
    change_list_template = "tenancy/list.html"
    actions = None
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    list_per_page = 50

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def allows(self, request: HttpRequest, permission: str, row: Any = None) -> bool:
        """Whether the user may use the permission on this row."""
        return request.user.has_perm(permission)

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        # Django lets the address filter on any column, which would spell a hidden one out.
        hidden = lookup.startswith(("encrypted_", "digest"))
        return not hidden and super().lookup_allowed(lookup, value, request)

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> NearbyPaginator:
        return NearbyPaginator(request, queryset, per_page)

    def route_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"

    def url(self, name: str, *args: object) -> str:
        return reverse(f"{self.admin_site.name}:{self.route_name(name)}", args=args)

    def get_urls(self) -> list[URLPattern]:
        def route(prefix: str, action: type[Action]) -> URLPattern:
            view = self.admin_site.admin_view(action.as_view(pages=self))
            return path(f"{prefix}{action.name}/", view, name=self.route_name(action.name))

        return [
            *(route("", action) for action in self.list_actions),
            *(route("<int:object_id>/", action) for action in self.page_actions),
            *super().get_urls(),
        ]

    def require_object(self, request: HttpRequest, object_id: object) -> Any:
        if found := self.get_object(request, str(object_id)):
            return found
        raise Http404(f"There is no such {self.opts.verbose_name}.")

    def page_context(self, request: HttpRequest, row: Any, title: "Text") -> dict[str, Any]:
        request.current_app = self.admin_site.name
        context = self.admin_site.each_context(request)
        return context | {"opts": self.opts, "original": row, "title": title}

    def buttons(
        self, request: HttpRequest, actions: Iterable[type[Action]], row: Any = None
    ) -> list[Button]:
        return [
            Button(action.label, self.url(action.name, *([row.pk] if row else [])), action.danger)
            for action in actions
            if self.allows(request, action.permission, row) and action.is_offered(row)
        ]

    def details(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """What `page_template` needs besides the row, which is `original`."""
        return {}

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        context = {
            "title": capfirst(self.opts.verbose_name_plural),
            "buttons": self.buttons(request, self.list_actions),
        }
        return super().changelist_view(request, context | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        row = self.require_object(request, object_id)
        context = self.page_context(request, row, name_of(row)) | {
            "buttons": self.buttons(request, self.page_actions, row),
            "panels": [panel(request, row) for panel in self.panels],
        }
        return TemplateResponse(request, self.page_template, context | self.details(request, row))
