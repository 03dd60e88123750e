"""The console's pages for users and groups, in its theme. Every change goes to the log."""

from typing import Any

from django import forms
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold import forms as themed
from unfold.admin import ModelAdmin
from unfold.widgets import UnfoldAdminTextareaWidget

from beneficios import editors
from tenancy.admin.base import actor_of
from tenancy.models import Tenant
from tenancy.tenants import note
from xolo.roles import ROLES


def listed(rows: Any) -> str:
    return ", ".join(map(str, rows)) or "none"


class LoggedAdmin(ModelAdmin):  # type: ignore[misc]
    def rights(self, row: Any) -> str:
        raise NotImplementedError

    def note(self, request: HttpRequest, row: Any, done: str, detail: str = "") -> None:
        kind = row._meta.model_name
        note("", f"access.{kind}", f'{done} {kind} "{row}". {detail}'.strip(), actor_of(request))

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        self.note(request, obj, "Added", self.rights(obj))
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        entry = super().log_change(request, obj, message)
        self.note(request, obj, "Saved", f"{entry.get_change_message()} {self.rights(obj)}")
        return entry

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            self.note(request, row, "Deleted")
        return super().log_deletions(request, queryset)


class UserForm(themed.UserChangeForm):  # type: ignore[misc]
    tenants = forms.CharField(
        label=_("Tenants"),
        required=False,
        widget=UnfoldAdminTextareaWidget({"rows": 2}),
        help_text=_("The slugs of the tenants whose benefits this user edits, split by spaces."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["tenants"] = " ".join(map(str, editors.tenants_of(self.instance)))

    def clean_tenants(self) -> list[Tenant]:
        slugs = set(self.cleaned_data["tenants"].replace(",", " ").split())
        found = Tenant.objects.in_bulk(slugs, field_name="slug")
        if unknown := sorted(slugs - found.keys()):
            raise forms.ValidationError(
                gettext("No tenant is named %(slugs)s."), params={"slugs": listed(unknown)}
            )
        return list(found.values())


class UserAdmin(auth_admin.UserAdmin, LoggedAdmin):  # type: ignore[type-arg]
    form = UserForm
    add_form = themed.UserCreationForm
    change_password_form = themed.AdminPasswordChangeForm
    fieldsets = [
        (None, {"fields": ["username", "password"]}),
        (_("Role"), {"fields": ["groups", "tenants", "is_active", "is_staff", "is_superuser"]}),
        (_("Further permissions"), {"fields": ["user_permissions"], "classes": ["collapse"]}),
        (_("Personal info"), {"fields": ["first_name", "last_name", "email", "last_login"]}),
    ]
    readonly_fields = ["last_login"]

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        # A login is of use only in the console, and by itself it opens no page there.
        obj.is_staff |= not change
        super().save_model(request, obj, form, change)
        if change:
            editors.assign(obj, form.cleaned_data["tenants"])

    def rights(self, row: User) -> str:
        permissions = row.user_permissions.values_list("codename", flat=True)
        return (
            f"Groups: {listed(row.groups.all())}. Tenants: {listed(editors.tenants_of(row))}. "
            f"Permissions: {'all' if row.is_superuser else listed(permissions)}."
        )


class GroupAdmin(auth_admin.GroupAdmin, LoggedAdmin):
    """A ready-made group is read-only, because `migrate` would undo a change."""

    def has_change_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return str(obj) not in ROLES and super().has_change_permission(request, obj)

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return str(obj) not in ROLES and super().has_delete_permission(request, obj)

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("permissions__content_type")

    def rights(self, row: Group) -> str:
        return f"Permissions: {listed(row.permissions.values_list('codename', flat=True))}."
