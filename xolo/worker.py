"""A gunicorn worker in which a payment never waits behind the console.

In the stock threaded worker, a few console requests on a hung database take every thread. This
one looks at each request before it gives it a thread, and sends it down one of three lanes:

- a payment that has arrived whole is answered at once, by the loop itself;
- any other request that is answered from memory has threads of its own;
- the rest share the stock pool, in turns, behind a queue of limited length.

The first lane makes few system calls, because after each the loop must win the interpreter back
from whichever threads are rendering pages.
"""

import re
import selectors
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from gunicorn.workers.gthread import ThreadWorker

from xolo.turns import Turns

FROM_MEMORY = re.compile(rb"[A-Z]+ /(?:resolver(?:/\w*)?|healthz|readyz|metrics)[ ?]")
PAYMENT = re.compile(rb"POST /resolver/? ")
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d{1,5})\r\n", re.IGNORECASE)
READ_BYTES = 16384
SEND_SECONDS = 5
# How long a thread may keep the interpreter from the others. A page or a rebuild gives way almost
# at once, and a payment, once begun, is not interrupted.
OTHERS_TURN_SECONDS, PAYMENTS_TURN_SECONDS = 0.00005, 0.005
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


class Gathering:
    """Stands in for a socket, so that an answer is one system call, which never blocks."""

    def __init__(self, sock: socket.socket) -> None:
        self.sock, self.written = sock, b""

    def sendall(self, data: bytes) -> None:
        self.written += data

    def setblocking(self, _: object) -> None:
        pass

    settimeout = setblocking

    def flush(self) -> bytes:
        """Returns what the socket would not take."""
        try:
            return self.written[self.sock.send(self.written, socket.MSG_DONTWAIT) :]
        except OSError:
            return self.written

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sock, name)


def waiting_input(conn: Any) -> bytes | None:
    """Left for gunicorn's parser to read. None if there is nothing yet, and empty at the end."""
    unreader = conn.parser.unreader
    if read_ahead := unreader.buf.getvalue():
        return bytes(read_ahead)
    try:
        data: bytes = conn.sock.recv(READ_BYTES, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return None
    except OSError:
        return b""
    unreader.unread(data)
    return data


def send_rest(sock: socket.socket, unsent: bytes, keep_alive: bool) -> bool:
    sock.settimeout(SEND_SECONDS)
    sock.sendall(unsent)
    return keep_alive


class LaneWorker(ThreadWorker):  # type: ignore[misc]
    def init_process(self) -> None:
        self.memory_pool = ThreadPoolExecutor(MEMORY_THREADS)
        self.in_stock_pool: set[Any] = set()
        self.turns = Turns()
        self.notified = 0.0
        super().init_process()

    def run(self) -> None:
        sys.setswitchinterval(OTHERS_TURN_SECONDS)
        super().run()

    def notify(self) -> None:
        # gunicorn calls it on every turn of the loop.
        if time.monotonic() - self.notified > 0.5:
            self.notified = time.monotonic()
            super().notify()

    def on_client_socket_readable(self, conn: Any, sock: socket.socket) -> None:
        """The usual case, a payment on a kept connection, which then never leaves the poller."""
        if self.cfg.is_ssl or not is_whole_payment(waiting_input(conn) or b""):
            super().on_client_socket_readable(conn, sock)
            return
        self.keepalived_conns.remove(conn)
        unsent, keep_alive = self.answer(conn)
        if keep_alive and not unsent:
            conn.set_timeout()
            self.keepalived_conns.append(conn)
        else:
            self.poller.unregister(sock)
            self.conclude(conn, unsent, keep_alive)

    def enqueue_req(self, conn: Any) -> None:
        if self.cfg.is_ssl:
            # Even a look would need a handshake. End TLS in a proxy to have the lanes.
            super().enqueue_req(conn)
            return
        conn.init()
        if (data := waiting_input(conn)) is None:
            self.park(conn, self.on_pending_socket_readable)
        elif not data:
            self.drop(conn)
        elif is_whole_payment(data):
            conn.sock.setblocking(False)
            self.conclude(conn, *self.answer(conn))
        elif FROM_MEMORY.match(data):
            self.in_memory_pool(conn, partial(self.handle, conn))
        elif len(self.in_stock_pool) < LONGEST_QUEUE:
            self.in_stock_pool.add(conn)
            super().enqueue_req(conn)
        else:
            # Left to pile up, they would use all the connections that a worker may have.
            with suppress(OSError):
                conn.sock.send(BUSY, socket.MSG_DONTWAIT)
            self.linger(conn)

    def handle_request(self, req: Any, conn: Any) -> Any:
        if conn in self.in_stock_pool:
            with self.turns.take():
                return super().handle_request(req, conn)
        if req.method == "POST":
            self.turns.note_payment()
        return super().handle_request(req, conn)

    def answer(self, conn: Any) -> tuple[bytes, bool]:
        """In the loop itself. Returns what is left to send, and whether to keep the connection."""
        conn.sock = conn.parser.unreader.sock = gathering = Gathering(conn.sock)
        sys.setswitchinterval(PAYMENTS_TURN_SECONDS)
        try:
            keep_alive = self.handle(conn)
        finally:
            sys.setswitchinterval(OTHERS_TURN_SECONDS)
            conn.sock = conn.parser.unreader.sock = gathering.sock
        return gathering.flush(), keep_alive

    def conclude(self, conn: Any, unsent: bytes, keep_alive: bool) -> None:
        if unsent:
            self.in_memory_pool(conn, partial(send_rest, conn.sock, unsent, keep_alive))
        else:
            done: Future[bool] = Future()
            done.set_result(keep_alive)
            self.finish_request(conn, done)

    def in_memory_pool(self, conn: Any, work: Callable[[], bool]) -> None:
        finish = partial(self.method_queue.defer, self.finish_request, conn)
        self.memory_pool.submit(work).add_done_callback(finish)

    def finish_request(self, conn: Any, fs: Future[bool]) -> None:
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
