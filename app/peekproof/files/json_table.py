"""JSON records as a table. A nested field is a column such as `properties.revenue`."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from peekproof.errors import Fault, InvalidInputError
from peekproof.files.opener import File
from peekproof.files.table import CHUNK_ROWS, Chunk, Table, chunk_of

Record = dict[str, Any]
Records = Callable[[], Iterable[tuple[int, Record]]]
"""Gives each record with its line or its number, as often as it is called."""

MAX_COLUMNS = 1000

_USUAL_COLUMNS = 200
_NESTING = frozenset({dict, list})
_ASIDE = re.compile(r"\s*(?:$|#|//|```)")


class RecordTable(Table):
    def __init__(self, records: Records, counted_in: str = "record") -> None:
        self._records, self.counted_in = records, counted_in
        names: Record = {}
        for _, record in records():
            names |= flattened(record)
            if len(names) > MAX_COLUMNS:
                raise InvalidInputError(f"The records may have {MAX_COLUMNS:,} fields in all.")
        self.header = list(names)

    def chunks(self) -> Iterator[Chunk]:
        records = iter(self._records())
        while part := {line: flattened(record) for line, record in islice(records, CHUNK_ROWS)}:
            columns = ([record.get(name) for record in part.values()] for name in self.header)
            yield from chunk_of(list(part), columns)


def flattened(record: Record) -> Record:
    if _NESTING.isdisjoint(map(type, record.values())):
        return record
    flat: Record = {}
    for name, cell in record.items():
        cell = _by_key(cell) if isinstance(cell, list) else cell
        if isinstance(cell, dict):
            flat |= {f"{name}.{inner}": value for inner, value in flattened(cell).items()}
        else:
            flat[name] = cell
    return flat


def _by_key(cells: list[Any]) -> object:
    """Google Analytics lists its parameters, each with a field for every type that it may have."""
    found = {}
    for cell in cells:
        match cell:
            case {"key": str(key), "value": dict(typed)}:
                given = (
                    v for kind, v in typed.items() if kind.endswith("_value") and v is not None
                )
                found[key] = next(given, None)
            case _:
                return cells
    return found


def filled_lines(file: File) -> Iterator[tuple[int, str]]:
    """The lines with their numbers, but for empty ones and remarks."""
    with file.lines() as lines:
        for number, line in enumerate(lines, 1):
            if line[0] == "{" or not _ASIDE.match(line):
                yield number, line


def line_records(file: File) -> Iterator[tuple[int, Record]]:
    for number, line in filled_lines(file):
        try:
            record = from_json(line)
        except ValueError as error:
            record = error
        if not isinstance(record, dict):
            cause = f": {record}" if isinstance(record, ValueError) else ""
            fault = Fault(location=f"line {number}", detail=f"It is not a JSON object{cause}.")
            raise InvalidInputError("The file cannot be read as one record a line.", [fault])
        yield number, record


def document(file: File) -> Any:
    try:
        return from_json("".join(line for _, line in filled_lines(file)))
    except ValueError as error:
        raise InvalidInputError(f"The file is not valid JSON: {error}.") from None


def listed_records(parsed: Any) -> list[Record]:
    """The records of an array, of an object around one array, or of an object of columns."""
    if isinstance(parsed, dict):
        if (records := _frame_records(parsed)) is not None:
            return records
        lists = {name: cells for name, cells in parsed.items() if isinstance(cells, list)}
        if len(lists) == len(parsed) > 1 and len(set(map(len, lists.values()))) == 1:
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        parsed = next(iter(lists.values())) if len(lists) == 1 else [parsed]
    if not all(isinstance(record, dict) for record in parsed):
        raise InvalidInputError('Write the JSON as records, such as [{"id": 1, "old": 0.5}].')
    return list(parsed)


def _frame_records(parsed: Record) -> list[Record] | None:
    """A frame as pandas saves it: by column and then index, the other way round, or split.

    The index becomes a first column with no name, as in CSV.
    """
    match parsed:
        case {"columns": [*names], "data": [*rows]} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            index = parsed.get("index")
            records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            if not (isinstance(index, list) and len(index) == len(rows)):
                return records
            return [{"": label} | record for label, record in zip(index, records, strict=True)]
    if not (parsed and all(isinstance(cells, dict) for cells in parsed.values())):
        return None
    labels = dict.fromkeys(chain.from_iterable(parsed.values()))
    are_numbered = all(map(str.isdigit, parsed)) and not all(map(str.isdigit, labels))
    if are_numbered or len(parsed) > _USUAL_COLUMNS >= len(labels):
        return [{"": label} | record for label, record in parsed.items()]
    if len(parsed) >= MAX_COLUMNS:
        raise InvalidInputError(
            f"The object has {len(parsed):,} keys, too many for columns. Write the JSON as "
            'records; in pandas, with orient="records".'
        )
    return [
        {"": label} | {name: cells[label] for name, cells in parsed.items() if label in cells}
        for label in labels
    ]
