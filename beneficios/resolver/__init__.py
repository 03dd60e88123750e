"""The routes that answer from memory: the resolver, readiness and metrics."""
