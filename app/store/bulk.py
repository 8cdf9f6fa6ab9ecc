"""Statements over thousands of rows.

A call a row would give up and win back the GIL each time, so each database gets its own way of
taking many rows in one statement.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

import msgspec
from sqlalchemy import Column, Connection, Integer, LargeBinary, Table, Text

Row = tuple[Any, ...]

_SQLITE_ROWS = 500


def insert(
    connection: Connection, table: Table, rows: Sequence[Row], *, replace: bool = False
) -> None:
    """Writes rows that hold every column in order. With `replace`, they may exist already."""
    if rows:
        columns = dict(zip(table.columns.keys(), zip(*rows, strict=True), strict=True))
        insert_columns(connection, table, columns, replace=replace)


def insert_columns(
    connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], *, replace: bool
) -> None:
    """Writes columns of equal length. A column that is not given is null."""
    # Binding a None is slow, so a column that holds nothing else is left out.
    columns = {name: c for name, c in columns.items() if c[0] is not None or c.count(None) < len(c)}
    names, ending = tuple(columns), _on_conflict(table) * replace
    if connection.dialect.name != "sqlite":
        arrays = tuple(p for name in names for p in _parameters(table.c[name], columns[name]))
        connection.exec_driver_sql(_unnest(table, names) + ending, arrays)
        return
    width = len(names)
    cells: list[Any] = [None] * (width * len(columns[names[0]]))
    for position, column in enumerate(columns.values()):
        stored = table.c[names[position]]
        # sqlite3 seeks an adapter for each `bytes`, but binds a `bytearray` at once.
        blobs = isinstance(stored.type, LargeBinary) and not stored.nullable
        cells[position::width] = map(bytearray, column) if blobs else column
    for start in range(0, len(cells), _SQLITE_ROWS * width):
        chunk = tuple(cells[start : start + _SQLITE_ROWS * width])
        connection.exec_driver_sql(_values(table, names, len(chunk) // width) + ending, chunk)


def select_among(connection: Connection, query: str, numbers: Sequence[int]) -> Sequence[Any]:
    """Runs `query`, in which `{among}` stands for "is one of the numbers"."""
    listed = ",".join(map(str, numbers))
    if connection.dialect.name == "sqlite":
        among, parameter = "IN (SELECT value FROM json_each(?))", f"[{listed}]"
    else:
        among, parameter = "= ANY(%s::bigint[])", f"{{{listed}}}"
    return connection.exec_driver_sql(query.format(among=among), (parameter,)).all()


@lru_cache(maxsize=256)
def _values(table: Table, names: tuple[str, ...], count: int) -> str:
    row = f"({','.join('?' * len(names))})"
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {','.join([row] * count)}"


def _parameters(stored: Column[Any], cells: Sequence[Any]) -> list[bytes | str]:
    """A column for `_unnest`. Psycopg's own arrays cost a microsecond a cell, on each side."""
    if isinstance(stored.type, Integer):
        return [_array(cells)]
    if isinstance(stored.type, Text):
        cells = [cell.encode() for cell in cells]
    blobs = [cell or b"" for cell in cells] if stored.nullable else cells
    sizes = list(map(len, blobs))
    starts = list(accumulate(sizes[:-1], initial=1))
    lengths = [size or None for size in sizes] if stored.nullable else sizes
    return [b"".join(blobs), _array(starts), _array(lengths)]


def _array(numbers: Sequence[int | None]) -> str:
    return f"{{{msgspec.json.encode(numbers).decode()[1:-1]}}}"


@cache
def _unnest(table: Table, names: tuple[str, ...]) -> str:
    blob = "substr(%b, unnest(%s::int[]), unnest(%s::int[]))"
    ways = {LargeBinary: blob, Text: f"convert_from({blob}, 'UTF8')"}
    cells = (ways.get(type(table.c[name].type), "unnest(%s::bigint[])") for name in names)
    return f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(cells)}"


@cache
def _on_conflict(table: Table) -> str:
    key = ", ".join(column.name for column in table.primary_key)
    changes = ", ".join(f"{c.name} = excluded.{c.name}" for c in table.columns if not c.primary_key)
    return f" ON CONFLICT ({key}) DO UPDATE SET {changes}"
