"""Reading settings from the environment, strictly: a typing slip is an error, not a default."""

import os
import secrets
import tempfile
from collections.abc import Callable
from configparser import ConfigParser
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def text(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def words(name: str, default: str = "") -> list[str]:
    return text(name, default).replace(",", " ").split()


def flag(name: str, default: bool) -> bool:
    try:
        return ConfigParser.BOOLEAN_STATES[text(name, str(default)).lower()]
    except KeyError:
        raise ImproperlyConfigured(f"{name} must be true or false.") from None


def seconds(name: str, default: float) -> float:
    with suppress(ValueError):
        if 1 <= (value := float(text(name, str(default)))) <= 86_400:
            return value
    raise ImproperlyConfigured(f"{name} must be a number of seconds, from 1 to 86400.")


def count(name: str, default: int) -> int:
    with suppress(ValueError):
        if (value := int(text(name, str(default)))) >= 1:
            return value
    raise ImproperlyConfigured(f"{name} must be a whole number, 1 or more.")


def stored_key(file: Path, generate: Callable[[], str]) -> str:
    if not file.exists():
        # Written whole and then linked, so that processes starting together agree on one key.
        with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
            draft.write(generate())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, file)
    return file.read_text(errors="replace").strip()


def new_secret_key() -> str:
    return secrets.token_urlsafe(50)


def new_encryption_key() -> str:
    from cryptography.fernet import Fernet

    return Fernet.generate_key().decode()


def embedded_keys(home: Path, control_database: Path) -> tuple[str, Path | None]:
    """Django's key, and the file of encryption keys unless the environment has them."""
    secret_key = text("XOLO_SECRET_KEY") or stored_key(home / "secret.key", new_secret_key)
    if words("XOLO_ENCRYPTION_KEYS"):
        return secret_key, None
    key_file = home / "encryption.keys"
    if control_database.exists() and not key_file.exists():
        raise ImproperlyConfigured(
            f"{key_file} is missing, and a new key could not open the stored passwords. "
            "Restore the file, or set XOLO_ENCRYPTION_KEYS."
        )
    stored_key(key_file, new_encryption_key)
    return secret_key, key_file


def required_secret_key() -> str:
    for name in ("XOLO_SECRET_KEY", "XOLO_ENCRYPTION_KEYS"):
        if not text(name):
            raise ImproperlyConfigured(
                f"{name} is required with XOLO_DATABASE_URL, so that every host has the same key. "
                "docs/deployment.md shows how to make one."
            )
    return text("XOLO_SECRET_KEY")
