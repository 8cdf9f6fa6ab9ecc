"""A throwaway Trino: a coordinator and a worker on loopback, which read local Parquet files."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from tests.postgres import free_port

_STARTING_SECONDS = 600
_JVM = [
    "-Xmx4G",
    "-XX:+UseG1GC",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djdk.attach.allowAttachSelf=true",
]


@contextmanager
def trino(home: Path, folder: Path) -> Iterator[str]:
    """Gives its SQLAlchemy URL. `home` holds Trino's `bin` and `plugin`."""
    ports = {"coordinator": free_port(), "worker": free_port()}
    port = ports["coordinator"]
    # Loading the other plugins would take most of the start.
    (folder / "plugins").mkdir()
    (folder / "plugins/hive").symlink_to(home / "plugin/hive")
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(_node(home, folder, name, own, port)) for name, own in ports.items()
        ]
        _wait_until_started([*ports.values()], nodes, folder)
        yield f"trino://benchmark@127.0.0.1:{port}/hive/shop"


@contextmanager
def _node(
    home: Path, folder: Path, name: str, port: int, coordinator: int
) -> Iterator[subprocess.Popen[bytes]]:
    files = {
        "jvm.config": _JVM,
        "node.properties": [
            "node.environment=benchmark",
            f"node.id={name}",
            "node.bind-ip=127.0.0.1",
            "node.internal-address=127.0.0.1",
        ],
        "config.properties": [
            f"coordinator={str(port == coordinator).lower()}",
            f"http-server.http.port={port}",
            f"discovery.uri=http://127.0.0.1:{coordinator}",
            f"plugin.dir={folder}/plugins",
            "query.max-memory-per-node=2500MB",
        ],
        "catalog/hive.properties": [
            "connector.name=hive",
            "hive.metastore=file",
            f"hive.metastore.catalog.dir=file://{folder}/metastore",
            "hive.parquet.time-zone=UTC",
        ],
    }
    etc = folder / name / "etc"
    (etc / "catalog").mkdir(parents=True)
    for file, lines in files.items():
        (etc / file).write_text("\n".join(lines) + "\n")
    command = [home / "bin/launcher", "run", "--etc-dir", etc, "--data-dir", etc.parent]
    env = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    with (
        (folder / f"{name}.log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def _wait_until_started(
    ports: list[int], nodes: list[subprocess.Popen[bytes]], folder: Path
) -> None:
    def get(port: int, path: str) -> Any:
        url = f"http://127.0.0.1:{port}/v1/{path}"
        return httpx.get(url, headers={"X-Trino-User": "benchmark"}, trust_env=False).json()

    deadline = time.monotonic() + _STARTING_SECONDS
    while time.monotonic() < deadline and all(node.poll() is None for node in nodes):
        time.sleep(1)
        with suppress(httpx.HTTPError, ValueError):
            if not any(get(port, "info")["starting"] for port in ports) and get(ports[0], "node"):
                return
    logs = (log.read_text()[-3000:] for log in folder.glob("*.log"))
    raise RuntimeError("Trino did not start:\n" + "\n".join(logs))
