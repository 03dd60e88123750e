"""Moving every stored secret to the newest key. A secret is any field named `encrypted_...`."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from django.apps import apps
from django.db.models import Model

from tenancy import encryption
from tenancy.conf import conf
from tenancy.engines.verification import some
from tenancy.errors import InvalidInput
from tenancy.models import LogEntry


class Secret(NamedTuple):
    row: Model
    field: str

    @property
    def stored(self) -> str:
        return str(getattr(self.row, self.field))

    def opens_with(self, key: Fernet) -> bool:
        try:
            key.decrypt(self.stored)
        except (InvalidToken, ValueError):
            return False
        return True

    def __str__(self) -> str:
        return f'{self.row._meta.verbose_name} "{self.row}"'


def stored_secrets() -> Iterator[Secret]:
    for model in apps.get_app_config("tenancy").get_models():
        for field in model._meta.local_fields:
            if field.name.startswith("encrypted_"):
                for row in model._default_manager.exclude(**{field.name: ""}):
                    yield Secret(row, field.name)


def require_readable() -> None:
    keys = encryption.fernets()
    if shut := [str(each) for each in stored_secrets() if not any(map(each.opens_with, keys))]:
        raise encryption.unreadable(some(shut))


def replace_content(file: Path, content: str) -> None:
    """The owner and the mode stay, or a rotation under sudo would lock the service out."""
    was = file.stat()
    with tempfile.NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        try:
            os.fchown(draft.fileno(), was.st_uid, was.st_gid)
            os.fchmod(draft.fileno(), stat.S_IMODE(was.st_mode))
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(file)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def add_key() -> None:
    """The older keys stay: a backup, or a process that is saving a password now, may need one."""
    if not (file := conf.ENCRYPTION_KEY_FILE):
        raise InvalidInput(
            "the keys come from XOLO_ENCRYPTION_KEYS, which Xolo cannot change. Put a new key "
            "first there, on every host, and run `rotate_keys` without --new-key."
        )
    # Replacing a link would leave the file that is backed up without the new key.
    file = file.resolve()
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        # Two rotations at once would each write a file that lacks the other's key.
        fcntl.flock(folder, fcntl.LOCK_EX)
        lines = [Fernet.generate_key().decode(), *encryption.keys()]
        replace_content(file, "".join(f"{key}\n" for key in lines))
        # The key must be on disk before any password depends on it.
        os.fsync(folder)
    finally:
        os.close(folder)


def rotate(new_key: bool = False) -> int:
    """Returns how many secrets it encrypted again. It is safe to interrupt, and to repeat."""
    require_readable()
    if new_key:
        try:
            add_key()
        except OSError as error:
            raise InvalidInput(f"cannot add a key to {encryption.key_source()}: {error}.") from None
    rotated = 0
    # Until a pass finds none, because somebody may save a row as they read it before this began.
    while outdated := not_on_newest_key():
        for secret in outdated:
            fresh = encryption.encrypt(encryption.decrypt(secret.stored, str(secret)))
            # Conditional, so that a password that has just been changed is not put back. One row
            # at a time, so that no cutover waits for this.
            unchanged = {"pk": secret.row.pk, secret.field: secret.stored}
            rows = type(secret.row)._default_manager.filter(**unchanged)
            rotated += rows.update(**{secret.field: fresh})
    message = f"Encrypted {rotated:,} passwords with the newest key."
    LogEntry.objects.create(operation="keys.rotate", message=message)
    return rotated


def not_on_newest_key() -> list[Secret]:
    newest = encryption.fernets()[0]
    return [secret for secret in stored_secrets() if not secret.opens_with(newest)]
