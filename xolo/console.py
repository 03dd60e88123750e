"""The console's first page, and Django's own pages in its theme."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from unfold import forms
from unfold.admin import ModelAdmin

from tenancy.models import Job, Server, Tenant

SHOWN = 20


class UserAdmin(auth_admin.UserAdmin, ModelAdmin):  # type: ignore[misc,type-arg]
    form = forms.UserChangeForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm


class GroupAdmin(auth_admin.GroupAdmin, ModelAdmin):  # type: ignore[misc]
    pass


def set_up() -> None:
    admin.autodiscover()
    admin.site.index_title = "Overview"
    for model, page in ((User, UserAdmin), (Group, GroupAdmin)):
        admin.site.unregister(model)
        admin.site.register(model, page)


def dashboard(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    closed = [Tenant.Status.MAINTENANCE, Tenant.Status.FAILED]
    return context | {
        "open_jobs": Job.objects.filter(settled=False).defer("progress", "result")[:SHOWN],
        "closed_tenants": Tenant.objects.filter(status__in=closed, held_by=None)[:SHOWN],
        "servers": Server.objects.with_load(),
    }
