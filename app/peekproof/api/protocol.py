"""Uvicorn's HTTP, with a limit that its fast parser lacks, and an end to endless replies."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LONGEST_HEAD = 64 * 2**10


class BoundedProtocol(HttpToolsProtocol):
    """Hangs up on an address or headers that do not end, which anyone can send with no key."""

    _head = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._packets = _OnePacket(transport)
        self.transport = cast(asyncio.Transport, self._packets)

    def data_received(self, data: bytes) -> None:
        self._head += len(data)
        super().data_received(data)
        if self._head > _LONGEST_HEAD and not self.transport.is_closing():
            self.send_400_response("A request's address and headers may be 64 KiB at most.")

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._packets.flush()
        super().on_response_complete()

    def shutdown(self) -> None:
        """Uvicorn would wait for a stream to end. Its SDK connects again, to another replica."""
        if self.cycle and self.cycle.scope["path"].startswith("/sub/"):
            self.transport.abort()
        else:
            super().shutdown()


class _OnePacket:
    """Sends a reply's headers with its body, unless that is a stream. Packets are dear."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held and data[:5] == b"HTTP/" and b"\r\ncontent-length:" in data:
            self._held = data
        else:
            held, self._held = self._held, b""
            self._transport.write(held + data)

    def flush(self) -> None:
        if self._held and not self.is_closing():
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()
