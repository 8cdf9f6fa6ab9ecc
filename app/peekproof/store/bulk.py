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

from peekproof.store import driver

Parameters = tuple[Any, ...]
_CellsByColumn = Mapping[str, Sequence[Any]]

_SQLITE_ROWS = 500
# PostgreSQL plans a prepared statement anew each time if it can see how short its arrays are.
_NUMBERS = "(SELECT ?::bigint[])::bigint[]"


class Writes:
    """Inserts that are made ready first, then sent together. No two may touch the same row."""

    def __init__(self, connection: Connection) -> None:
        self.on_sqlite = connection.dialect.name == "sqlite"
        self._connection = connection
        self._statements: list[tuple[str, Parameters]] = []

    def add(self, statement: str, parameters: Parameters) -> None:
        self._statements.append((statement, parameters))

    def insert(self, table: Table, rows: Sequence[Parameters], *, replace: bool = False) -> None:
        """Takes rows that hold every column in order. With `replace`, they may exist already."""
        if rows:
            columns = dict(zip(table.columns.keys(), zip(*rows, strict=True), strict=True))
            self.insert_columns(table, columns, replace=replace)

    def insert_columns(self, table: Table, columns: _CellsByColumn, *, replace: bool) -> None:
        """Takes columns of equal length. A column that is not given is null."""
        # Binding a None is slow, so a column that holds nothing else is left out.
        columns = {n: c for n, c in columns.items() if c[0] is not None or c.count(None) < len(c)}
        names, ending = tuple(columns), _on_conflict(table) * replace
        if self.on_sqlite:
            cells, size = _cells(table, columns), _SQLITE_ROWS * len(names)
            for start in range(0, len(cells), size):
                chunk = tuple(cells[start : start + size])
                self.add(_values(table, names, len(chunk) // len(names)) + ending, chunk)
        else:
            arrays = (part for name in names for part in _arrays(table.c[name], columns[name]))
            self.add(_unnest(table, names) + ending, tuple(arrays))

    def send(self) -> None:
        statements = self._statements
        if statements and not self.on_sqlite:
            # One round trip for all.
            parts = ", ".join(f"w{at} AS ({sql})" for at, (sql, _) in enumerate(statements))
            statements = [(f"WITH {parts} SELECT", sum((given for _, given in statements), ()))]
        for statement, parameters in statements:
            driver.run(self._connection, statement, parameters)


def select_among(
    connection: Connection, query: str, numbers: Sequence[int], *before: int
) -> Sequence[Any]:
    """Runs `query`, in which `{among}` stands for "is one of the numbers", and follows any `?`."""
    if not numbers:
        return []
    listed = ",".join(map(str, numbers))
    if connection.dialect.name == "sqlite":
        among, parameter = "IN (SELECT value FROM json_each(?))", f"[{listed}]"
    else:
        among, parameter = f"= ANY({_NUMBERS})", f"{{{listed}}}"
    return driver.run(connection, query.format(among=among), (*before, parameter))


def select_by_key(
    connection: Connection,
    columns: str,
    source: str,
    keys: Sequence[bytes],
    numbers: Sequence[int] | None = None,
) -> Sequence[Any]:
    """Selects from `source` for each `{key}` and `{number}`. A row starts with their position."""
    if not keys:
        return []
    listed, joined = msgspec.json.encode(numbers or [0] * len(keys)).decode(), b"".join(keys)
    in_columns, in_source = [joined] * columns.count("{key}"), [joined] * source.count("{key}")
    if connection.dialect.name == "sqlite":
        key = "substr(?, sought.key * 16 + 1, 16)"
        query = f"SELECT sought.key, {columns} FROM json_each(?) AS sought CROSS JOIN {source}"
        parameters = *in_columns, listed, *in_source
    else:
        key = "substr(?, sought.n::int * 16 - 15, 16)"
        # The offset keeps the planner from scanning a table whose size it does not know yet.
        query = (
            f"SELECT sought.n - 1, found.* FROM unnest({_NUMBERS}) WITH ORDINALITY "
            f"AS sought(value, n), LATERAL (SELECT {columns} FROM {source} OFFSET 0) AS found"
        )
        parameters = f"{{{listed[1:-1]}}}", *in_columns, *in_source
    return driver.run(connection, query.format(key=key, number="sought.value"), parameters)


def _cells(table: Table, columns: _CellsByColumn) -> list[Any]:
    """The columns row by row, for `_values`."""
    cells: list[Any] = [None] * sum(map(len, columns.values()))
    for position, (name, column) in enumerate(columns.items()):
        # sqlite3 seeks an adapter for each `bytes`, but binds a `bytearray` at once.
        blobs = isinstance(table.c[name].type, LargeBinary) and not table.c[name].nullable
        cells[position :: len(columns)] = map(bytearray, column) if blobs else column
    return cells


@lru_cache(maxsize=256)
def _values(table: Table, names: tuple[str, ...], count: int) -> str:
    row = f"({','.join('?' * len(names))})"
    return f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {','.join([row] * count)}"


def _arrays(stored: Column[Any], cells: Sequence[Any]) -> list[bytes | str]:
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
    blob = "substr(?, unnest((SELECT ?::int[])), unnest((SELECT ?::int[])))"
    ways = {LargeBinary: blob, Text: f"convert_from({blob}, 'UTF8')"}
    cells = (ways.get(type(table.c[name].type), f"unnest({_NUMBERS})") for name in names)
    return f"INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(cells)}"


@cache
def _on_conflict(table: Table) -> str:
    key = ", ".join(column.name for column in table.primary_key)
    changes = ", ".join(f"{c.name} = excluded.{c.name}" for c in table.columns if not c.primary_key)
    return f" ON CONFLICT ({key}) DO UPDATE SET {changes}"
