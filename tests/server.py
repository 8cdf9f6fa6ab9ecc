"""A real `peekproof serve` process on loopback."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.postgres import free_port

ADMIN_KEY = "test-admin-key"
PEEKPROOF = str(Path(sys.executable).with_name("peekproof"))


def peak_memory(pid):
    """The most that a process has held resident, in MB. None once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return found and int(found[1]) * 1024 / 1e6


class Server:
    """`client` talks to it as an admin, and `env` points commands at it."""

    def __init__(self, database_url, folder, *arguments, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = Path(folder)
        self.log = self.folder / f"server-{self.port}.log"
        self.command = [PEEKPROOF, "serve", "--port", str(self.port), *arguments]
        settings = {
            "database_url": database_url,
            "admin_key": ADMIN_KEY,
            "url": self.url,
        } | settings
        self.env = os.environ | {
            f"PEEKPROOF_{name.upper()}": value for name, value in settings.items()
        }
        self.client = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}, timeout=120
        )

    def __enter__(self):
        self.start()
        self.wait_until_ready()
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.terminate()
        self.process.wait(30)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )

    def wait_until_ready(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if self.client.get("/readyz").is_success:
                    return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def peak_memory(self):
        return peak_memory(self.process.pid)

    def run(self, *arguments, **options):
        """Runs a `peekproof` command against this server."""
        command = [PEEKPROOF, *map(str, arguments)]
        return subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, **options
        )
