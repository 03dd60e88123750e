from tenancy.models.batches import Batch, BatchItem
from tenancy.models.events import Event, EventCounter
from tenancy.models.health import Finding, SchemaRecord, ServerHealth, TenantSchema, TenantSize
from tenancy.models.jobs import Job, JournalEntry, KeptCopy
from tenancy.models.log import LogEntry
from tenancy.models.servers import Server
from tenancy.models.tenants import Tenant
from tenancy.models.tokens import ApiToken, IdempotencyKey

__all__ = [
    "ApiToken",
    "Batch",
    "BatchItem",
    "Event",
    "EventCounter",
    "Finding",
    "IdempotencyKey",
    "Job",
    "JournalEntry",
    "KeptCopy",
    "LogEntry",
    "SchemaRecord",
    "Server",
    "ServerHealth",
    "Tenant",
    "TenantSchema",
    "TenantSize",
]
