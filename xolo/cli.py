import os
import sys

from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xolo.settings")
    from django.conf import settings

    try:
        # Django would hide a bad setting behind "unknown command".
        settings.INSTALLED_APPS  # noqa: B018
    except ImproperlyConfigured as error:
        sys.exit(f"XOLO_BAD_SETTING: {error}")
    execute_from_command_line()
