from tenancy.models.events import Event, EventCounter
from tenancy.models.jobs import Job, JournalEntry, KeptCopy
from tenancy.models.log import LogEntry
from tenancy.models.servers import Server
from tenancy.models.tenants import Tenant
from tenancy.models.tokens import ApiToken

__all__ = [
    "ApiToken",
    "Event",
    "EventCounter",
    "Job",
    "JournalEntry",
    "KeptCopy",
    "LogEntry",
    "Server",
    "Tenant",
]
