"""A loopback proxy between a replica and PostgreSQL, which can strike at a commit."""

import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from socketserver import BaseRequestHandler, ThreadingTCPServer

# From then on, only the statement's name is sent.
_PREPARES_UNITS = re.compile(rb"(peekproof_\d+\0)[^\0]*INTO units")


class Link(BaseRequestHandler):
    """One connection."""

    def handle(self) -> None:
        self._swallowing = False
        with suppress(OSError), socket.create_connection(self.server.upstream) as self._database:
            for end in (self.request, self._database):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._relay_replies, daemon=True)
            replies.start()
            with suppress(OSError):
                self._relay_statements()
            self.cut()
            replies.join()

    def cut(self) -> None:
        for end in (self.request, self._database):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut_at_reply(self) -> None:
        self._swallowing = True

    def _relay_statements(self) -> None:
        signs, wrote_units = [b"INTO units"], False
        while sent := self.request.recv(2**16):
            signs += _PREPARES_UNITS.findall(sent)
            wrote_units = any(s in sent for s in signs) or (wrote_units and b"BEGIN" not in sent)
            if wrote_units and sent.endswith(b"COMMIT\0"):
                with suppress(Empty):
                    self.server.strikes.get_nowait()(self)
            self._database.sendall(sent)

    def _relay_replies(self) -> None:
        with suppress(OSError):
            while (reply := self._database.recv(2**16)) and not self._swallowing:
                self.request.sendall(reply)
        self.cut()


class Proxy(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", 0), Link)
        self.port = self.server_address[1]
        self.upstream = ("127.0.0.1", upstream_port)
        self.strikes: SimpleQueue[Callable[[Link], None]] = SimpleQueue()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def at_next_commit(self, strike: Callable[[Link], object]) -> None:
        """Waits for a transaction that wrote units, and strikes before passing its COMMIT on."""
        begun = threading.Event()

        def announced(link: Link) -> None:
            begun.set()
            strike(link)

        self.strikes.put(announced)
        if not begun.wait(120):
            raise TimeoutError("The replica committed no units.")
