"""The project: settings, URLs, Celery and the web server. Wiring only."""
