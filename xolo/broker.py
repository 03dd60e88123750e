"""The embedded broker: a folder per queue and a file per message.

Kombu's own filesystem transport can show a consumer a file that is half written. Here a message
appears, and is taken, by a rename. Like Kombu's, it forgets a message once a worker has taken it.
"""

import json
import time
import uuid
from pathlib import Path
from queue import Empty
from typing import Any
from urllib.parse import quote

from kombu.transport import virtual


class Channel(virtual.Channel):
    connection: Any

    def _folder(self, queue: str) -> Path:
        root = Path(self.connection.client.transport_options["folder"])
        folder = root / quote(queue, safe="")
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
        return folder

    def _waiting(self, queue: str) -> list[Path]:
        return sorted(self._folder(queue).glob("*.message"))

    def _put(self, queue: str, message: Any, **_: Any) -> None:
        draft = self._folder(queue) / f"{time.time_ns()}-{uuid.uuid4().hex}.draft"
        draft.write_text(json.dumps(message))
        draft.rename(draft.with_suffix(".message"))

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for file in self._waiting(queue):
            try:
                taken = file.rename(file.with_suffix(".taken"))
            except FileNotFoundError:
                continue
            content = taken.read_text()
            taken.unlink()
            return json.loads(content)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._waiting(queue))

    def _purge(self, queue: str) -> int:
        files = self._waiting(queue)
        for file in files:
            file.unlink(missing_ok=True)
        return len(files)


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "folder"
