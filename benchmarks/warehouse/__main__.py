"""python -m benchmarks.warehouse TRINO_HOME: exits with 1 if the two engines' figures differ."""

import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from benchmarks.warehouse import shop
from benchmarks.warehouse.cluster import trino
from tests.server import Server

TOLERANCE = 1e-6
_BUSY_NODES = "SELECT node_id, SUM(raw_input_rows) FROM system.runtime.tasks GROUP BY 1 ORDER BY 1"


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks.warehouse", description=__doc__)
    parser.add_argument("home", type=Path, help="the folder with Trino's bin and plugin")
    parser.add_argument("--units", type=int, default=10_000_000)
    options = parser.parse_args()
    with TemporaryDirectory() as name, Server(f"sqlite:///{name}/service.db", name) as server:
        folder = Path(name)
        buyers = shop.write(folder, options.units)
        (folder / "query.sql").write_text(shop.QUERY)
        local = _sync(server, "duckdb", _duckdb_tables(folder), options.units)
        with trino(options.home.resolve(), folder) as url:
            distributed = _sync(server, "trino", _trino_tables(folder, url), options.units)
            for node, rows in _execute(url, _BUSY_NODES):
                print(f"The {node}'s tasks took in {rows:,} rows.")
    gaps = list(_gaps(local, distributed))
    print(f"{len(gaps):,} figures; the largest relative difference is {max(gaps):.1e}.")
    arms = [distributed["results"][0][side] for side in ("control", "treatment")]
    found = [round(arm["n"] * arm["mean"]) for arm in arms]
    print(f"Buyers by variant: {found} through Trino, and {buyers} as generated.")
    return int(max(gaps) > TOLERANCE or found != buyers)


def _duckdb_tables(folder: Path) -> str:
    url = f"duckdb:///{folder}/shop.duckdb"
    for name in shop.TABLES:
        _execute(url, f"CREATE VIEW {name} AS SELECT * FROM '{folder / name}/*.parquet'")
    return url


def _trino_tables(folder: Path, url: str) -> str:
    _execute(url, "CREATE SCHEMA shop")
    for name, columns in shop.TABLES.items():
        files = f"format = 'PARQUET', external_location = 'file://{folder / name}'"
        _execute(url, f"CREATE TABLE {name} ({columns}) WITH ({files})")
    return url


def _execute(url: str, sql: str) -> list[Any]:
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        result = connection.exec_driver_sql(sql)
        return list(result) if result.returns_rows else []


def _sync(server: Server, key: str, url: str, units: int) -> dict[str, Any]:
    server.client.post("/v1/experiments", json=shop.registration(key, units)).raise_for_status()
    start = time.perf_counter()
    done = server.run("sync", key, "--url", url, "--sql", "query.sql")
    print(f"{key}, {time.perf_counter() - start:.0f} s: {done.stdout}{done.stderr}", flush=True)
    done.check_returncode()
    status = server.client.get(f"/v1/experiments/{key}/status").json()
    return {part: status[part] for part in ("verdict", "units", "results", "segments")}


def _gaps(first: Any, second: Any) -> Iterator[float]:
    """The relative difference in each number, times aside. Any other difference is infinite."""
    match first, second:
        case dict(), dict() if first.keys() == second.keys():
            for key in first.keys() - {"at"}:
                yield from _gaps(first[key], second[key])
        case list(), list() if len(first) == len(second):
            for pair in zip(first, second, strict=True):
                yield from _gaps(*pair)
        case float(), float():
            yield abs(first - second) / (max(abs(first), abs(second)) or 1)
        case _ if first != second:
            yield inf


if __name__ == "__main__":
    sys.exit(main())
