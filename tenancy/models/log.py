import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import models, transaction
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

_actor = ContextVar("xolo_actor", default="")
# Silent until it is given a level of its own: commands and the console show the log already.
logger = logging.getLogger("tenancy.log")


@contextmanager
def acting_as(actor: str) -> Iterator[None]:
    """Around a command or a request. A line of the log that names nobody gets this actor."""
    reset = _actor.set(actor)
    try:
        yield
    finally:
        _actor.reset(reset)


class LogEntry(models.Model):
    """A line of a tenant's log. It names the tenant by slug, so that it outlives it.

    A line about a server, a user or the keys has no slug.
    """

    class Level(models.TextChoices):
        INFO = "info", _("Info")
        WARNING = "warning", _("Warning")
        ERROR = "error", _("Error")

    tenant_slug = models.CharField(_("tenant"), max_length=48)
    job = models.ForeignKey("tenancy.Job", models.SET_NULL, null=True, related_name="log")
    at = models.DateTimeField(_("time"), default=timezone.now)
    level = models.CharField(_("level"), max_length=8, choices=Level, default=Level.INFO)
    operation = models.CharField(_("operation"), max_length=64)
    message = models.TextField()
    data = models.JSONField(default=dict)
    actor = models.CharField(_("by"), max_length=200, blank=True)

    class Meta:
        verbose_name = _("log entry")
        verbose_name_plural = _("log")
        ordering = ["id"]
        default_permissions = ("view",)
        indexes = [
            models.Index(fields=["tenant_slug", "id"], name="log_by_tenant"),
            models.Index(fields=["level", "id"], name="log_by_level"),
        ]

    def __str__(self) -> str:
        return f"{self.operation} {self.pk}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.actor = self.actor or _actor.get()
        super().save(*args, **kwargs)
        transaction.on_commit(self.emit)

    def emit(self) -> None:
        if logger.level:
            fields = {"tenant": self.tenant_slug, "job": self.job_id, "actor": self.actor}
            level = logging.getLevelNamesMapping()[self.level.upper()]
            extra = fields | {"operation": self.operation, "data": self.data}
            logger.log(level, "%s", self.message, extra=extra)

    def as_dict(self) -> dict[str, object]:
        return {
            **self.data,
            "at": self.at.isoformat(),
            "level": self.level,
            "operation": self.operation,
            "message": self.message,
            "job": self.job_id,
            "actor": self.actor,
        }
