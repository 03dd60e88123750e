"""The conversion itself. Nothing here knows of Django or of one engine."""
