"""Converts a database's identifiers to UUIDs: diagnose, plan, apply."""
