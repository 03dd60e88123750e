"""Passwords at rest."""

from collections.abc import Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from tenancy.conf import conf
from tenancy.errors import SecretUnreadable


def key_source() -> str:
    return str(conf.ENCRYPTION_KEY_FILE or "XOLO_ENCRYPTION_KEYS")


def keys() -> Sequence[str]:
    """Newest first. A file is read each time, so that running processes follow a rotation."""
    if not conf.ENCRYPTION_KEY_FILE:
        return conf.ENCRYPTION_KEYS
    try:
        return conf.ENCRYPTION_KEY_FILE.read_text(errors="replace").split()
    except OSError as error:
        raise SecretUnreadable(
            f"cannot read {key_source()}: {error.strerror}. Restore the file: a new key could not "
            "open the stored passwords."
        ) from None


def fernets() -> list[Fernet]:
    try:
        if found := [Fernet(key) for key in keys()]:
            return found
    except ValueError:
        pass
    raise SecretUnreadable(
        f"{key_source()} must list one or more Fernet keys, newest first. If passwords are stored, "
        "put their key back. Otherwise make one with cryptography.fernet.Fernet.generate_key()."
    )


def cipher() -> MultiFernet:
    return MultiFernet(fernets())


def encrypt(secret: str | None) -> str:
    return "" if secret is None else cipher().encrypt(secret.encode()).decode()


def unreadable(whose: str) -> SecretUnreadable:
    return SecretUnreadable(
        f"no key in {key_source()} opens the password of {whose}. "
        "Put back the key that it was saved with, or save the password again."
    )


def decrypt(stored: str, whose: str) -> str | None:
    if not stored:
        return None
    try:
        return cipher().decrypt(stored).decode()
    except InvalidToken:
        raise unreadable(whose) from None
