"""Moving a tenant between servers. Start with `move.py`."""
