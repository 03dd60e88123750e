"""The console's pages. They work in Django's own admin, and take Unfold's look where it is in use.

Another app adds to a tenant's page through `TenantAdmin.page_actions` and `TenantAdmin.panels`.
"""

from tenancy.admin import batches, copies, fleet, health, jobs, log, servers, tenants, tokens

__all__ = ["batches", "copies", "fleet", "health", "jobs", "log", "servers", "tenants", "tokens"]
