from typing import TYPE_CHECKING, Any, Self

from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Coalesce
from django.utils.translation import gettext_lazy as _

from tenancy.encryption import decrypt
from tenancy.engines import open_engine
from tenancy.engines.base import Address, Engine, Login, Supervisor

if TYPE_CHECKING:
    from tenancy.models.jobs import JournalEntry

TLS_OPTIONS = ("sslmode", "sslrootcert", "sslcert", "sslkey")
HOST_AND_PORT = r"\A([\w.-]+|\[[0-9a-fA-F:]+\])(:([1-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d))?\Z"


def count_of(relation: Any) -> Coalesce:
    rows = relation.related_model.objects.filter(**{relation.field.name: models.OuterRef("pk")})
    counted = rows.order_by().values(relation.field.name).annotate(n=models.Count("pk")).values("n")
    return Coalesce(models.Subquery(counted), 0)


class ServerQuerySet(models.QuerySet["Server"]):
    def with_load(self) -> Self:
        """`load` is counted, not stored, so a crash cannot leak a slot."""
        field = self.model._meta.get_field
        return self.annotate(load=count_of(field("tenants")) + count_of(field("reservations")))


class Server(models.Model):
    class Engines(models.TextChoices):
        POSTGRES = "postgres", "PostgreSQL"
        POSTGRES_SCHEMA = "postgres_schema", _("PostgreSQL, a schema per tenant")
        MYSQL = "mysql", _("MySQL or MariaDB")
        SQLITE = "sqlite", "SQLite"

    class SslMode(models.TextChoices):
        DISABLE = "disable", "disable"
        PREFER = "prefer", "prefer"
        REQUIRE = "require", "require"
        VERIFY_CA = "verify-ca", "verify-ca"
        VERIFY_FULL = "verify-full", "verify-full"

    name = models.SlugField(_("name"), max_length=63, unique=True)
    engine = models.CharField(_("engine"), max_length=16, choices=Engines, default=Engines.POSTGRES)
    host = models.CharField(_("host"), max_length=255, blank=True)
    port = models.PositiveIntegerField(_("port"), null=True, blank=True)
    admin_user = models.CharField(_("admin user"), max_length=63, blank=True)
    encrypted_password = models.TextField(blank=True, editable=False)
    path = models.CharField(
        _("database or folder"),
        max_length=1024,
        blank=True,
        help_text=_(
            "PostgreSQL: the database that the admin connects to (postgres if empty). "
            "A schema per tenant: the database that they share. "
            "SQLite: the absolute path of the folder."
        ),
    )
    sslmode = models.CharField(
        _("TLS mode"),
        max_length=16,
        choices=SslMode,
        blank=True,
        help_text=_("If empty: prefer on this machine, require for any other."),
    )
    sslrootcert = models.CharField(_("CA certificate file"), max_length=1024, blank=True)
    sslcert = models.CharField(_("client certificate file"), max_length=1024, blank=True)
    sslkey = models.CharField(_("client key file"), max_length=1024, blank=True)
    replication_address = models.CharField(
        _("replication address"),
        max_length=262,
        blank=True,
        validators=[RegexValidator(HOST_AND_PORT, "Use HOST or HOST:PORT.")],
        help_text=_(
            "HOST:PORT by which other servers reach this one in a live move, if it differs."
        ),
    )
    max_tenants = models.PositiveIntegerField(
        _("max tenants"), null=True, blank=True, help_text=_("Empty for no limit.")
    )
    version = models.CharField(_("version"), max_length=64, blank=True, editable=False)
    fingerprint = models.CharField(max_length=64, blank=True, editable=False)
    checked_at = models.DateTimeField("last reached", null=True, editable=False)

    objects = ServerQuerySet.as_manager()

    # Present on rows from `with_load`.
    load: int

    class Meta:
        verbose_name = _("server")
        verbose_name_plural = _("servers")
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def url(self) -> str:
        if self.engine == self.Engines.SQLITE:
            return f"sqlite:///{self.path}"
        host = f"[{self.host}]" if ":" in self.host else self.host
        scheme, _joint, mode = self.engine.partition("_")
        return (
            f"{scheme}://{self.admin_user}@{host}:{self.port}/{self.path}{mode and '?mode='}{mode}"
        )

    @property
    def instance(self) -> str:
        """A shared database's fingerprint is its instance's, a slash, and its own number."""
        return self.fingerprint.partition("/")[0]

    @property
    def has_room(self) -> bool:
        return self.max_tenants is None or self.load < self.max_tenants

    def unfinished_work_on(self, database: str) -> "JournalEntry | None":
        return self.journal.filter(name=database, state="open").exclude(kind="role").first()

    def address(self, admin: Login | None = None) -> Address:
        return Address(
            self.name,
            self.engine,
            self.host,
            self.port,
            admin or Login(self.admin_user, decrypt(self.encrypted_password, f'server "{self}"')),
            self.path,
            {option: value for option in TLS_OPTIONS if (value := getattr(self, option))},
            self.replication_address,
        )

    def open(self, supervisor: Supervisor | None = None) -> Engine:
        return open_engine(self.address(), supervisor)
