"""The app's Django settings, each named `XOLO_` and its name here, with their defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from django.conf import settings


class Settings:
    ENCRYPTION_KEYS: Sequence[str] = ()
    # Holds them instead, one on each line.
    ENCRYPTION_KEY_FILE: Path | None = None
    LEASE_SECONDS: float = 30
    REDIS_URL: str = ""
    # The dotted path of the Celery app, where the project does not import it at start-up.
    CELERY_APP: str = ""
    # Labels of the apps whose tables live in each tenant's database.
    TENANT_APPS: Sequence[str] = ()
    # Another tool's migrations, run without a shell.
    TENANT_MIGRATE_COMMAND: str = ""
    # Any text that changes with that tool's migrations, whose history Xolo cannot read.
    TENANT_SCHEMA_VERSION: str = ""
    HEALTH_SECONDS: float = 300
    # Run after each switch, before the tenant reopens.
    AFTER_SWITCH_COMMAND: str = ""
    AFTER_SWITCH_SECONDS: float = 60
    TENANT_DOMAIN: str = ""
    TENANT_HEADER: str = "X-Tenant"
    RETRY_AFTER_SECONDS: int = 5
    PAUSE_WAIT_SECONDS: float = 10
    ROUTE_TTL_SECONDS: float = 60
    CONNECTION_GRACE_SECONDS: float = 10
    IDLE_CONNECTIONS: int = 32

    def __getattribute__(self, name: str) -> Any:
        return getattr(settings, f"XOLO_{name}", super().__getattribute__(name))


conf = Settings()
