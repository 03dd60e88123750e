"""Live moves, over logical replication."""
