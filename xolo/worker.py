"""A gunicorn worker in which a payment never waits behind the console.

In the stock threaded worker, a few console requests on a hung database take every thread. This
one peeks at each request before it gives it a thread, and sends it down one of three lanes:

- a payment that has arrived whole is answered at once, by the loop itself;
- any other request that is answered from memory has threads of its own;
- the rest share the stock pool, behind a queue of limited length.
"""

import re
import select
import selectors
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

FROM_MEMORY = re.compile(rb"[A-Z]+ /(?:resolver(?:/\w*)?|healthz|readyz|metrics)[ ?]")
PAYMENT = re.compile(rb"POST /resolver/? ")
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d{1,5})\r\n", re.IGNORECASE)
# What gunicorn takes in one read.
PEEK_BYTES = 8192
MEMORY_THREADS = 32
LONGEST_QUEUE = 128
BUSY = (
    b"HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nConnection: close\r\n\r\n"
    b"Too many requests are waiting. Is the control database answering?\n"
)


def is_whole_payment(data: bytes) -> bool:
    """Whether reading it cannot block."""
    head = data.find(b"\r\n\r\n") + 4
    length = PAYMENT.match(data) and CONTENT_LENGTH.search(data, 0, head)
    return bool(length and len(data) == head + int(length[1]))


def can_write(sock: socket.socket) -> bool:
    """False for a client that has stopped reading its answers, which would block the loop."""
    poll = select.poll()
    poll.register(sock, select.POLLOUT)
    return bool(poll.poll(0))


class Finished:
    """What `finish_request` needs of a future, for a request that took no thread."""

    def __init__(self, keep_alive: bool) -> None:
        self.result = lambda: keep_alive

    def cancelled(self) -> bool:
        return False


class LaneWorker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self.memory_pool = ThreadPoolExecutor(MEMORY_THREADS)
        self.in_stock_pool: set[Any] = set()
        super().init_process()

    def enqueue_req(self, conn: Any) -> None:
        if self.cfg.is_ssl:
            # There is nothing to peek at. End TLS in a proxy to have the lanes.
            super().enqueue_req(conn)
            return
        read_ahead = conn.parser.unreader.buf.getvalue() if conn.parser else b""
        try:
            data = read_ahead or conn.sock.recv(PEEK_BYTES, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            self.park(conn, self.on_pending_socket_readable)
            return
        except OSError:
            data = b""
        conn.data_ready = True
        if not data:
            self.drop(conn)
        elif not read_ahead and is_whole_payment(data) and can_write(conn.sock):
            self.finish_request(conn, Finished(self.handle(conn)))
        elif FROM_MEMORY.match(data):
            done = partial(self.method_queue.defer, self.finish_request, conn)
            self.memory_pool.submit(self.handle, conn).add_done_callback(done)
        elif len(self.in_stock_pool) < LONGEST_QUEUE:
            self.in_stock_pool.add(conn)
            super().enqueue_req(conn)
        else:
            # Left to pile up, they would use all the connections that a worker may have.
            with suppress(OSError):
                conn.sock.send(BUSY, socket.MSG_DONTWAIT)
            self.linger(conn)

    def finish_request(self, conn: Any, fs: Future[Any] | Finished) -> None:
        self.in_stock_pool.discard(conn)
        with suppress(Exception):
            if not fs.cancelled() and not fs.result() and not self.cfg.is_ssl:
                self.linger(conn)
                return
        super().finish_request(conn, fs)

    def park(self, conn: Any, when_readable: Any) -> None:
        conn.timeout = time.monotonic() + self.cfg.keepalive
        self.poller.register(conn.sock, selectors.EVENT_READ, partial(when_readable, conn))
        self.pending_conns.append(conn)

    def linger(self, conn: Any) -> None:
        """Close once the client has. gunicorn waits for that in the loop, for up to two seconds."""
        try:
            conn.sock.shutdown(socket.SHUT_WR)
        except OSError:
            self.drop(conn)
        else:
            self.park(conn, self.discard_input)

    def discard_input(self, conn: Any, sock: socket.socket) -> None:
        with suppress(OSError):
            if sock.recv(65536, socket.MSG_DONTWAIT):
                return
        self.poller.unregister(sock)
        self.pending_conns.remove(conn)
        self.drop(conn)

    def murder_pending(self) -> None:
        if not self.alive:
            # A browser's spare connection, which never sends anything, must not delay a stop.
            for conn in self.pending_conns:
                conn.timeout = min(conn.timeout, time.monotonic() + 1)
        super().murder_pending()

    def drop(self, conn: Any) -> None:
        self.nr_conns -= 1
        conn.close()
