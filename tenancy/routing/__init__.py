"""What an application uses to reach its tenants' databases. See docs/applications.md."""

from tenancy.routing.context import TenantContext, current_tenant, tenant
from tenancy.routing.middleware import TenantMiddleware
from tenancy.routing.router import TenantRouter

__all__ = ["TenantContext", "TenantMiddleware", "TenantRouter", "current_tenant", "tenant"]
