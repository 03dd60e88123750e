"""Loads the console's pages, with its own in place of Django's for users and groups."""

from django.contrib import admin
from django.contrib.auth.models import Group, User

from xolo.users import GroupAdmin, UserAdmin


def set_up() -> None:
    admin.autodiscover()
    for model, page in ((User, UserAdmin), (Group, GroupAdmin)):
        admin.site.unregister(model)
        admin.site.register(model, page)
