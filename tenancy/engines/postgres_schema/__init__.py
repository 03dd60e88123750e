"""Schema mode: a server is one shared PostgreSQL database, and a tenant is a schema in it."""
