"""What the web processes of one host share on its disk."""

import hashlib
import os
import tempfile
from pathlib import Path

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from beneficios.conf import conf


def state_folder(name: str) -> Path:
    """Per control database: installations that share a home must not share their keys."""
    control = settings.DATABASES["default"]
    address = repr([str(control.get(part)) for part in ("HOST", "PORT", "NAME")])
    root = Path(conf.HOME) / f"resolver-{hashlib.sha256(address.encode()).hexdigest()[:12]}"
    try:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / name).mkdir(exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"XOLO_HOME must be a folder that can be written: {error}."
        ) from error
    return root / name


def replace_file(file: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    descriptor, name = tempfile.mkstemp(dir=file.parent, suffix=".draft")
    try:
        with os.fdopen(descriptor, "wb") as draft:
            draft.write(content)
        Path(name).replace(file)
    finally:
        Path(name).unlink(missing_ok=True)
