"""Whoever saves through the ORM gets a revision, and cannot join two tenants' rows."""

from typing import Any

from django.db.models import Model, QuerySet
from django.db.models.signals import m2m_changed, post_delete, post_save, pre_save

from beneficios.configuration.revisions import publish_on_commit
from beneficios.models import Benefit
from beneficios.models.records import LINK_TABLES, TABLES, Link, RecordRow
from tenancy.errors import InvalidInput

TWO_TENANTS = "a benefit can list only its own tenant's branches and customer types."


def keep_tenant(sender: type[RecordRow], instance: RecordRow, **_: Any) -> None:
    others = sender.objects.exclude(tenant_id=instance.tenant_id)
    if instance.pk and others.filter(pk=instance.pk).exists():
        raise InvalidInput(f'"{instance}" cannot pass to another tenant. Add a copy there.')


def record_changed(instance: RecordRow, **_: Any) -> None:
    publish_on_commit(instance.tenant_id)


def links_changed(
    instance: RecordRow, action: str, model: type[RecordRow], pk_set: set[int], **_: Any
) -> None:
    if action == "pre_add":
        if model.objects.filter(pk__in=pk_set).exclude(tenant_id=instance.tenant_id).exists():
            raise InvalidInput(TWO_TENANTS)
    elif action.startswith("post_"):
        publish_on_commit(instance.tenant_id)


def check_link(instance: Any, **_: Any) -> None:
    if instance.benefit.tenant_id != instance.target.tenant_id:
        raise InvalidInput(TWO_TENANTS)


def link_changed(instance: Link, origin: Model | QuerySet[Any] | None = None, **_: Any) -> None:
    # A link that goes with its benefit or its tenant is covered by the benefit's own signal.
    if origin is None or issubclass(getattr(origin, "model", type(origin)), Link):
        owner = Benefit.objects.filter(pk=instance.benefit_id)
        for tenant_id in owner.values_list("tenant_id", flat=True):
            publish_on_commit(tenant_id)


for table in TABLES.values():
    pre_save.connect(keep_tenant, table)
    post_save.connect(record_changed, table)
    post_delete.connect(record_changed, table)
for link in LINK_TABLES.values():
    m2m_changed.connect(links_changed, link)
    pre_save.connect(check_link, link)
    post_save.connect(link_changed, link)
    post_delete.connect(link_changed, link)
