import os
import sys


def run(argv: list[str]) -> None:
    if argv[1:2] == ["migrate_uuid"]:
        from migrator.cli import run_unless_tenant

        # Before the settings, which create XOLO_HOME: a DSN needs none of that.
        run_unless_tenant("xolo-migrate", argv[2:])

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xolo.settings")
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        # Django would hide a bad setting behind "unknown command".
        settings.INSTALLED_APPS  # noqa: B018
    except ImproperlyConfigured as error:
        sys.exit(f"XOLO_BAD_SETTING: {error}")
    execute_from_command_line(argv)


def main() -> None:
    run(sys.argv)


def migrate_uuid() -> None:
    run([sys.argv[0], "migrate_uuid", *sys.argv[1:]])
