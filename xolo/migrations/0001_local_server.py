from typing import Any

from django.conf import settings
from django.db import migrations


def register_local_server(apps: Any, schema_editor: Any) -> None:
    # With several hosts, a folder on one of them would be a trap for new tenants.
    if not settings.XOLO_EMBEDDED:
        return
    from tenancy.engines import open_engine
    from tenancy.engines.base import Address

    folder = settings.XOLO_HOME / "tenants"
    folder.mkdir(mode=0o700, exist_ok=True)
    info = open_engine(Address("local", "sqlite", path=str(folder))).describe()
    apps.get_model("tenancy", "Server").objects.using(schema_editor.connection.alias).create(
        name="local",
        engine="sqlite",
        path=str(folder),
        version=info.version,
        fingerprint=info.fingerprint,
    )


class Migration(migrations.Migration):
    dependencies = [("tenancy", "0001_initial")]
    operations = [migrations.RunPython(register_local_server, migrations.RunPython.noop)]
