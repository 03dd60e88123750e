from django.apps import AppConfig
from django.contrib.admin.apps import SimpleAdminConfig


class XoloConfig(AppConfig):
    name = "xolo"
    default = True


class ConsoleConfig(SimpleAdminConfig):
    default = False
    default_site = "unfold.sites.UnfoldAdminSite"
