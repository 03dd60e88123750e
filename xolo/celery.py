import os

from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "xolo.settings")
TRANSPORT_ALIASES["folder"] = "xolo.broker:Transport"
TRANSPORT_ALIASES["redis"] = TRANSPORT_ALIASES["rediss"] = "xolo.redis_broker:Transport"

app = Celery("xolo")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
