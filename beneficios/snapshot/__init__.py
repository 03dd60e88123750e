"""Everything that a request needs, in memory, so that it waits for nothing."""
