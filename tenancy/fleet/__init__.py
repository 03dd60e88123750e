"""Work on many tenants at once: adopting, draining, migrating, and checking their health."""
