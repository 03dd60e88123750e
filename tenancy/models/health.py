"""What was last seen on the servers. All of it can be read from them again."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from tenancy.models.jobs import Job
from tenancy.models.servers import Server
from tenancy.models.tenants import Tenant


class ServerHealth(models.Model):
    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="health")
    # When a scheduler last took the check on. Every host has a scheduler.
    claimed_at = models.DateTimeField(null=True)
    checked_at = models.DateTimeField(null=True)
    reachable = models.BooleanField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.server)


class TenantSize(models.Model):
    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="size")
    bytes = models.BigIntegerField()
    measured_at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.bytes)


class Finding(models.Model):
    """Something that does not add up. It goes when a check no longer finds it."""

    class Kind(models.TextChoices):
        UNREACHABLE = "unreachable", _("unreachable server")
        MISSING = "missing", _("missing database")
        UNOWNED = "unowned", _("database without a tenant")
        FENCE = "fence", _("leftover fence")
        SLOT = "slot", _("leftover slot")

    server = models.ForeignKey(
        Server, models.CASCADE, related_name="findings", verbose_name=_("server")
    )
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    name = models.CharField(_("name"), max_length=255)
    message = models.TextField(_("message"))
    since = models.DateTimeField(_("since"), default=timezone.now)

    class Meta:
        ordering = ["server_id", "kind", "name"]
        verbose_name = _("finding")
        verbose_name_plural = _("health")
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(fields=["server", "kind", "name"], name="finding_once")
        ]

    def __str__(self) -> str:
        return self.name

    def as_dict(self) -> dict[str, object]:
        return {
            "server": self.server.name,
            "kind": self.kind,
            "name": self.name,
            "message": self.message,
            "since": self.since.isoformat(),
        }


class SchemaRecord(models.Model):
    tenant = models.OneToOneField(Tenant, models.CASCADE, primary_key=True, related_name="schema")
    # The release whose migrations it has all of, if any.
    release = models.CharField(max_length=64, blank=True)
    pending = models.JSONField(default=list)
    # Why its latest migration failed, or why it could not be read.
    error = models.TextField(blank=True)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")
    seen_at = models.DateTimeField(auto_now=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.release


class TenantSchema(Tenant):
    """A tenant, as the list of migrations shows it."""

    class Standing(models.TextChoices):
        CURRENT = "current", _("current")
        BEHIND = "behind", _("behind")
        FAILED = "failed", _("failed")
        UNKNOWN = "unknown", _("unknown")

    # Present on rows from `fleet.schemas.standings`.
    standing: str

    class Meta:
        proxy = True
        verbose_name = _("tenant's migrations")
        verbose_name_plural = _("tenant migrations")
        default_permissions = ("view",)
        permissions = [("migrate_tenant", "Can run tenants' migrations")]
