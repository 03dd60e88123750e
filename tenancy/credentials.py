"""Issuing and revoking API tokens, and other apps' credentials."""

from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from tenancy import bus
from tenancy.errors import InvalidInput
from tenancy.models import Tenant
from tenancy.models.tokens import ApiToken, Credential
from tenancy.scopes import SCOPES
from tenancy.tenants import note
from tenancy.validation import validate

CREDENTIALS_CHANGED = "credentials.changed"
LONGEST_DAYS = 3650
TOKEN_DAYS = 365


def prepare(credential: Credential, days: int | None, actor: str) -> str:
    """Check it, and return its secret. With no `days`, it lasts until it is revoked."""
    if days is not None:
        if not 1 <= days <= LONGEST_DAYS:
            raise InvalidInput(f"the days until it expires must be from 1 to {LONGEST_DAYS}.")
        credential.expires_at = timezone.now() + timedelta(days=days)
    credential.created_by = actor
    secret = credential.generate()
    validate(credential)
    return secret


def issue(credential: Credential) -> None:
    _save(credential, "issue", "Issued", credential.created_by)


def revoke(credential: Credential, actor: str = "") -> None:
    if not credential.revoked_at:
        credential.revoked_at = timezone.now()
        _save(credential, "revoke", "Revoked", actor)


def _save(credential: Credential, operation: str, done: str, actor: str) -> None:
    slug = str(getattr(credential, "tenant", None) or "")
    with transaction.atomic():
        credential.save()
        message = f"{done} {credential._meta.verbose_name} {credential}"
        note(slug, f"credential.{operation}", message, actor)
        bus.publish(CREDENTIALS_CHANGED, slug)


def issue_token(
    name: str,
    scopes: Collection[str],
    tenant: Tenant | None = None,
    days: int = TOKEN_DAYS,
    actor: str = "",
) -> tuple[ApiToken, str]:
    if not scopes or not SCOPES.keys() >= set(scopes):
        raise InvalidInput(f"a token needs one or more of these scopes: {', '.join(SCOPES)}.")
    if tenant and (wider := [scope for scope in scopes if not SCOPES[scope].per_tenant]):
        raise InvalidInput(f"{wider[0]} covers every tenant, so one tenant's token cannot have it.")
    token = ApiToken(name=name, scopes=sorted(set(scopes)), tenant=tenant)
    secret = prepare(token, days, actor)
    issue(token)
    return token, secret
