from django.conf import settings
from django.db import models

from tenancy.models import Tenant


class Assignment(models.Model):
    """Lets a user's benefit permissions apply to a tenant."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    tenant = models.ForeignKey(Tenant, models.CASCADE, related_name="assignments")

    class Meta:
        default_permissions = ()
        permissions = [
            ("view_every_tenant", "Can use permissions to read benefits on every tenant"),
            ("change_every_tenant", "Can use permissions to change benefits on every tenant"),
        ]
        constraints = [models.UniqueConstraint(fields=["user", "tenant"], name="assigned_once")]

    def __str__(self) -> str:
        return f"{self.user} edits {self.tenant}"
