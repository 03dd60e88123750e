"""Requests at a steady rate, timed from when each was due, so that a stall hides nothing."""

import itertools
import re
import socket
import threading
import time
from collections.abc import Iterable
from typing import NamedTuple, Self


class Reply(NamedTuple):
    status: int
    body: bytes
    due: float
    seconds: float
    # From when it was really sent.
    waited: float


def http_request(path: str, key: str, body: bytes | None = None) -> bytes:
    head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Authorization: Bearer {key}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body or b'')}\r\n\r\n".encode() + (body or b"")


class Connection:
    """Kept alive, as a gateway's is."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def exchange(self, request: bytes) -> tuple[int, bytes]:
        self.socket.sendall(request)
        received = b""
        while chunk := self.socket.recv(65536):
            received += chunk
            head, ended, body = received.partition(b"\r\n\r\n")
            length = re.search(rb"Content-Length: (\d+)", head)
            if ended and length and len(body) >= int(length[1]):
                break
        return int(received[9:12] or 0), received.partition(b"\r\n\r\n")[2]

    def close(self) -> None:
        self.socket.close()


class Load(threading.Thread):
    def __init__(
        self, port: int, requests: Iterable[bytes], rate: float = 200, connections: int = 4
    ) -> None:
        super().__init__(daemon=True)
        self.replies: list[Reply] = []
        self._requests, self._rate = requests, rate
        self._connections = [Connection(port) for _ in range(connections)]
        self._stopping = False

    def run(self) -> None:
        due = time.perf_counter()
        turns = zip(itertools.cycle(self._requests), itertools.cycle(self._connections))
        for request, connection in turns:
            due += 1 / self._rate
            time.sleep(max(0, due - time.perf_counter()))
            if self._stopping:
                return
            sent = time.perf_counter()
            try:
                status, body = connection.exchange(request)
            except OSError as error:
                status, body = 0, str(error).encode()
            now = time.perf_counter()
            self.replies.append(Reply(status, body, due, now - due, now - sent))

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.join()
        for connection in self._connections:
            connection.close()


def percentile(replies: Iterable[Reply], share: float) -> float:
    """In milliseconds."""
    times = sorted(reply.seconds for reply in replies)
    return 1000 * times[min(len(times) - 1, int(share * len(times)))]
