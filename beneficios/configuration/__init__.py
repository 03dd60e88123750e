"""Editing a tenant's configuration, and turning each committed edit into a revision."""
