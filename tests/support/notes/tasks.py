from celery import shared_task

from tenancy.routing.task import TenantTask
from tests.support.notes.models import Note


@shared_task(base=TenantTask, name="notes.write", max_retries=0)
def write(tenant, text):
    Note.objects.create(text=text)
