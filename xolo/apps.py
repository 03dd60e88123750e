from django.apps import AppConfig
from django.contrib.admin.apps import SimpleAdminConfig
from django.db.models.signals import post_migrate


class XoloConfig(AppConfig):
    name = "xolo"
    default = True

    def ready(self) -> None:
        from xolo.roles import update_groups

        post_migrate.connect(update_groups)


class ConsoleConfig(SimpleAdminConfig):
    default = False
    default_site = "xolo.site.ConsoleSite"
