"""Passwords at rest."""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from tenancy.conf import conf
from tenancy.errors import SecretUnreadable


def cipher() -> MultiFernet:
    try:
        return MultiFernet([Fernet(key) for key in conf.ENCRYPTION_KEYS])
    except ValueError:
        raise SecretUnreadable(
            "XOLO_ENCRYPTION_KEYS must list one or more Fernet keys, newest first. "
            "Make one with cryptography.fernet.Fernet.generate_key()."
        ) from None


def encrypt(secret: str | None) -> str:
    return "" if secret is None else cipher().encrypt(secret.encode()).decode()


def decrypt(stored: str, whose: str) -> str | None:
    if not stored:
        return None
    try:
        return cipher().decrypt(stored).decode()
    except InvalidToken:
        raise SecretUnreadable(
            f"none of XOLO_ENCRYPTION_KEYS opens the password of {whose}. "
            "Put back the key that it was saved with, or save the password again."
        ) from None
