"""Columns whose text holds IDs: JSON documents and EventQL queries."""
