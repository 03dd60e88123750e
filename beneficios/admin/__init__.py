"""The console's benefit pages. They start from one tenant, so none can join two tenants' rows."""

from beneficios.admin import history, keys, records, tenants

__all__ = ["history", "keys", "records", "tenants"]
