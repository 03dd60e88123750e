"""The app's Django settings, each named `XOLO_` and its name here, with their defaults."""

from pathlib import Path

from tenancy.conf import Settings as TenancySettings


class Settings(TenancySettings):
    # Holds each host's last good snapshot and its counters.
    HOME: Path = Path()
    SNAPSHOT_REFRESH_SECONDS: float = 60
    AUDIT_QUEUE_SIZE: int = 10_000
    AUDIT_BROKER_BATCHES: int = 10_000
    AUDIT_OUTAGE_SECONDS: float = 6 * 3600


conf = Settings()
