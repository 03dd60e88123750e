from typing import TYPE_CHECKING

from django.core.validators import DomainNameValidator, RegexValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from tenancy.encryption import decrypt
from tenancy.engines.base import Login
from tenancy.errors import WrongState
from tenancy.models.servers import Server

if TYPE_CHECKING:
    from tenancy.models.jobs import JournalEntry

DEFAULT_MESSAGE = "We are doing some maintenance and will be back shortly."


def arriving_at(server: Server) -> models.Q:
    """The tenants that a job is bringing to the server."""
    return models.Q(held_by__slot=server, held_by__committed=False)


class Tenant(models.Model):
    class Status(models.TextChoices):
        PROVISIONING = "provisioning", _("Provisioning")
        ACTIVE = "active", _("Active")
        MAINTENANCE = "maintenance", _("Maintenance")
        SUSPENDED = "suspended", _("Suspended")
        FAILED = "failed", _("Failed")

    class Cutover(models.TextChoices):
        """Where a live move stands. Its tenant stays active throughout."""

        NEAR = "near"
        PAUSED = "paused"

    # Short enough that the name of its role fits in PostgreSQL's 63 bytes.
    slug = models.CharField(
        _("slug"),
        max_length=48,
        unique=True,
        validators=[
            RegexValidator(
                r"\A[a-z0-9][a-z0-9_-]*\Z",
                "Use lower-case letters, digits, - and _, and start with a letter or a digit.",
            )
        ],
    )
    status = models.CharField(_("status"), max_length=16, choices=Status, db_index=True)
    message = models.CharField("maintenance message", max_length=500, blank=True)
    cutover = models.CharField(max_length=8, choices=Cutover, blank=True, editable=False)
    hostname = models.CharField(
        "host name",
        max_length=253,
        null=True,
        blank=True,
        unique=True,
        validators=[DomainNameValidator()],
        help_text="A domain of the tenant's own, by which the middleware finds it.",
    )
    # Empty until the database exists.
    server = models.ForeignKey(
        Server,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="tenants",
        verbose_name=_("server"),
    )
    database = models.CharField(_("database"), max_length=255, blank=True)
    owner = models.CharField("database owner", max_length=63, blank=True)
    username = models.CharField("database user", max_length=63, blank=True)
    encrypted_password = models.TextField(blank=True, editable=False)
    adopted = models.BooleanField(default=False)
    # The tenant lock. It is taken and released only by conditional updates.
    held_by = models.OneToOneField(
        "tenancy.Job", models.PROTECT, null=True, blank=True, related_name="held_tenant"
    )
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = _("tenant")
        verbose_name_plural = _("tenants")
        ordering = ["slug"]
        constraints = [
            models.UniqueConstraint(fields=["server", "database"], name="one_tenant_per_database")
        ]
        permissions = [
            ("move_tenant", "Can move a tenant"),
            ("activate_tenant", "Can activate, suspend or pause a tenant"),
            ("drop_tenant", "Can drop a tenant's data"),
            ("reveal_tenant", "Can reveal a tenant's database password"),
        ]

    def __str__(self) -> str:
        return self.slug

    @property
    def login(self) -> Login:
        return Login(self.username, decrypt(self.encrypted_password, f'tenant "{self}"'))

    @property
    def home(self) -> Server:
        if self.server is None:
            raise WrongState(
                f'tenant "{self}" is {self.status} and has no database. '
                "Create it again, or adopt a database under its slug."
            )
        return self.server

    @property
    def held_fences(self) -> "models.QuerySet[JournalEntry]":
        """Those that a job has left on the tenant's own database."""
        standing = self.home.journal.filter(kind="fence", state__in=["open", "held"])
        return standing.filter(job__tenant=self).select_related("job", "server")

    def as_dict(self) -> dict[str, object]:
        return {
            "slug": self.slug,
            "status": self.status,
            "message": self.message,
            "server": self.server and self.server.name,
            "engine": self.server and self.server.engine,
            "database": self.database,
            "user": self.username,
            "hostname": self.hostname,
            "adopted": self.adopted,
            "held_by_job": self.held_by_id,
        }
