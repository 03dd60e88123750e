from django.db import models


class EventCounter(models.Model):
    """One row, locked while an event is numbered.

    A sequence would hand out numbers that commit out of order, and a reader would skip events.
    """

    last = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.last)


class Event(models.Model):
    number = models.BigIntegerField(primary_key=True)
    name = models.CharField(max_length=64)
    tenant_slug = models.CharField(max_length=48, blank=True)
    data = models.JSONField(default=dict)
    at = models.DateTimeField(auto_now_add=True, db_index=True)

    class Meta:
        ordering = ["number"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.name} {self.number}"

    def as_dict(self) -> dict[str, object]:
        """As the feed and Redis carry it."""
        head = {"number": self.number, "event": self.name, "tenant": self.tenant_slug}
        return {**self.data, **head, "at": self.at.isoformat()}
