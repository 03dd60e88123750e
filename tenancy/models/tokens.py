"""Bearer secrets. Each is shown once, and only its digest is kept."""

import hashlib
import secrets
from typing import ClassVar

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from tenancy.models.tenants import Tenant

SHOWN_CHARACTERS = 6


def digest_of(secret: str) -> str:
    # Unsalted and fast, which is safe for 256 random bits and lets a request be looked up by it.
    return hashlib.sha256(secret.encode()).hexdigest()


def bearer_secret(authorization: str) -> str:
    scheme, _space, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Credential(models.Model):
    # Tells a person, or a scanner of leaked secrets, what kind of secret this is.
    PREFIX: ClassVar[str]

    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("starts with", max_length=32, editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)
    created_by = models.CharField(_("created by"), max_length=200, blank=True)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    revoked_at = models.DateTimeField("revoked", null=True, blank=True)

    class Meta:
        abstract = True
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.name} ({self.hint}...)" if self.name else f"{self.hint}..."

    def generate(self) -> str:
        """Returns the secret, which nothing can recover afterwards."""
        secret = self.PREFIX + secrets.token_urlsafe(32)
        self.digest, self.hint = digest_of(secret), secret[: len(self.PREFIX) + SHOWN_CHARACTERS]
        return secret

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    def as_dict(self) -> dict[str, object]:
        return {
            "id": self.pk,
            "name": self.name,
            "starts_with": self.hint,
            "state": self.state,
            "expires_at": self.expires_at and self.expires_at.isoformat(timespec="seconds"),
        }


class ApiToken(Credential):
    PREFIX = "xolo_api_"

    scopes = models.JSONField(default=list)
    # Empty for a token that reaches every tenant.
    tenant = models.ForeignKey(
        Tenant, models.CASCADE, null=True, blank=True, related_name="+", verbose_name=_("tenant")
    )

    # Present on the token of a request.
    tenant_slug: str | None

    class Meta(Credential.Meta):
        verbose_name = _("API token")
        verbose_name_plural = _("API tokens")
        default_permissions = ("add", "change", "view")

    def as_dict(self) -> dict[str, object]:
        tenant = self.tenant and self.tenant.slug
        return super().as_dict() | {"scopes": self.scopes, "tenant": tenant}


class IdempotencyKey(models.Model):
    """Saved in the transaction that saves its job."""

    token = models.ForeignKey(ApiToken, models.CASCADE, related_name="+")
    key = models.CharField(max_length=255)
    # Of the request, so that a key that comes with another is refused.
    digest = models.CharField(max_length=64)
    job = models.ForeignKey("tenancy.Job", models.CASCADE, null=True, related_name="+")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["token", "key"], name="one_use_of_a_key")]

    def __str__(self) -> str:
        return self.key
