"""One schema of a PostgreSQL database that other tenants share."""
