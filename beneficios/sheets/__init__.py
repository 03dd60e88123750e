"""Configurations as files: JSON, and sheets as people really save them."""
