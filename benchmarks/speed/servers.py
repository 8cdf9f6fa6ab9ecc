"""Servers of this checkout and of release 0.2.0, and the processor time that they take."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.server import PEEKPROOF, Server


def program(release: Path | None) -> tuple[list[str], dict[str, str]]:
    """The `peekproof` command and its environment: ours, or 0.2.0's from its source."""
    if not release:
        return [PEEKPROOF], {}
    start = "from app.cli.main import main; main()"
    return [sys.executable, "-P", "-c", start], {"PYTHONPATH": str(release.resolve())}


def server_of(release: Path | None, url: str, folder: str) -> Server:
    server = Server(url, folder)
    server.command[:1], environment = program(release)
    server.env |= environment
    return server


def processor_seconds(server: Server) -> float:
    """The server's and its database connections', background work included."""
    database = server.env["PEEKPROOF_DATABASE_URL"].rpartition("/")[2]
    ticks = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            ours = int(process.name) == server.process.pid
            if ours or f"postgres {database} ".encode() in (process / "cmdline").read_bytes():
                fields = (process / "stat").read_text().rpartition(")")[2].split()
                ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def rest(server: Server) -> None:
    """Waits for its background work to end."""
    for _ in range(120):
        before = processor_seconds(server)
        time.sleep(0.5)
        if processor_seconds(server) - before < 0.025:
            return
