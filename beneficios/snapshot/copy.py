"""The last good snapshot, on this host's disk, for a process that starts without a database."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from beneficios.files import replace_file
from beneficios.snapshot.state import Expiries, Facts, Snapshot

# Another process may have saved a document that this one has yet to hear of.
UNUSED_SECONDS = 600

logger = logging.getLogger(__name__)


class Index(msgspec.Struct):
    tenants: list[Facts]
    metrics_tokens: Expiries


@contextmanager
def best_effort() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        logger.warning("Cannot keep a copy of the snapshot on disk: %s", error)


class DiskCopy:
    """A document is saved before the index that names it, so the index is always whole."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = folder / "index"

    def _document(self, digest: str) -> Path:
        return self._folder / f"{digest}.document"

    def save_document(self, digest: str, document: bytes) -> None:
        with best_effort():
            replace_file(self._document(digest), document)

    def save(self, snapshot: Snapshot) -> None:
        tenants = [served.facts for served in snapshot.tenants.values()]
        with best_effort():
            replace_file(
                self._index, msgspec.msgpack.encode(Index(tenants, snapshot.metrics_tokens))
            )

    def read_index(self) -> Index | None:
        try:
            return msgspec.msgpack.decode(self._index.read_bytes(), type=Index)
        except FileNotFoundError:
            return None
        except (OSError, msgspec.DecodeError) as error:
            logger.warning("The copy of the snapshot in %s is of no use: %s", self._folder, error)
            return None

    def read_documents(self, digests: set[str]) -> Iterator[tuple[str, bytes]]:
        for digest in digests:
            with suppress(OSError):
                yield digest, self._document(digest).read_bytes()

    def tidy(self, snapshot: Snapshot) -> None:
        used = {served.facts.digest for served in snapshot.tenants.values()}
        with best_effort(), suppress(FileNotFoundError):
            for file in self._folder.glob("*.document"):
                if file.stem not in used and time.time() - file.stat().st_mtime > UNUSED_SECONDS:
                    file.unlink()
