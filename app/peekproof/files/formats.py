"""Opens paths, uploads and frames as tables. A file's format is told by its content."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from pydantic_core import from_json

from peekproof.errors import InvalidInputError, PeekproofError
from peekproof.files import json_table, logs
from peekproof.files.csv_table import CsvTable
from peekproof.files.frames import FrameTable
from peekproof.files.opener import File
from peekproof.files.table import Table

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

MAX_FILES = 2000

_PARQUET, _ZIP, _OLD_WORKBOOK = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_JSON = re.compile(r'\s*(\{\s*("|$)|\[\s*([{[]|$))')
_LOG_NAMES = ("samples_*.jsonl", "samples_*.jsonl.gz", "*.eval")
_JSON_NAMES = ("*.json", "*.json.gz")

TableSource = File | FrameTable


def sources_of(data: object) -> list[TableSource]:
    """`data` is a path, a file's bytes, a `File` or a frame, or a list of them."""
    each = data if isinstance(data, list | tuple) else [data]
    try:
        sources = [source for one in each for source in _sources(one)]
    except OSError as error:
        raise InvalidInputError(f"{error.strerror}: {error.filename}") from None
    if not 1 <= len(sources) <= MAX_FILES:
        raise InvalidInputError(f"Give 1 to {MAX_FILES:,} files, not {len(sources):,}.")
    return sources


def _sources(data: object) -> list[TableSource]:
    if isinstance(data, File):
        return [data]
    if isinstance(data, bytes):
        return [File(data)]
    if not isinstance(data, str | os.PathLike):
        return [FrameTable(data)]
    path = Path(data)
    if not path.is_dir():
        # A pipe can be read only once.
        return [File(path if path.is_file() else path.read_bytes(), str(path))]
    found = _files_in(path, _LOG_NAMES) + list(
        filter(logs.is_inspects, _files_in(path, _JSON_NAMES))
    )
    if not found:
        raise InvalidInputError(
            f"{path} is a folder with no evaluation logs in it: name its files."
        )
    return [*sorted(found, key=lambda file: Path(file.name))]


def _files_in(folder: Path, patterns: Collection[str]) -> list[File]:
    paths = (path for pattern in patterns for path in folder.rglob(pattern))
    return [File(path, str(path)) for path in paths if path.is_file()]


@contextmanager
def naming(name: str, counted_in: str = "line") -> Iterator[None]:
    """Says in a refusal which of several files it is about, and what its rows are called."""
    try:
        yield
    except PeekproofError as error:
        error.detail = f"{name}: {error.detail}" if name else error.detail
        error.args = (error.detail,)
        for fault in error.faults:
            fault["location"] = re.sub("^line ", f"{counted_in} ", fault.get("location", ""))
        raise


def table_of(
    source: TableSource, expected: Collection[str], sheet: str | None, cleanup: ExitStack
) -> Table:
    """`expected` are names that would mark the header among a CSV file's first rows."""
    table = source if isinstance(source, Table) else _table(source, expected, sheet, cleanup)
    if not table.header:
        raise InvalidInputError("The file has no header: its first row must name the columns.")
    return table


def _table(file: File, expected: Collection[str], sheet: str | None, cleanup: ExitStack) -> Table:
    start = file.start()
    if start.startswith(_PARQUET):
        from peekproof.files.parquet import ParquetTable  # Slow to load.

        return ParquetTable(file, cleanup)
    if start.startswith(_ZIP):
        return _from_zip(file, expected, sheet)
    if start.startswith(_OLD_WORKBOOK):
        raise InvalidInputError("The workbook is old or locked. Save it as xlsx, with no password.")
    if first := first_records(file, 1):
        records = partial(json_table.line_records, file)
        if len(list(islice(json_table.filled_lines(file), 2))) > 1:
            log = logs.log_of_lines(records, first[0], file.name)
            return log or json_table.RecordTable(records, "line")
    if _JSON.match(next(json_table.filled_lines(file), (0, ""))[1]):
        return _from_document(json_table.document(file))
    return CsvTable(file, expected)


def first_records(file: File, count: int) -> list[json_table.Record]:
    """Those that a file begins with, if it has a JSON object a line."""
    records = []
    with suppress(InvalidInputError):
        for _, record in islice(json_table.line_records(file), count):
            records.append(record)
    return records


def _from_document(parsed: object) -> Table:
    if log := logs.log_of_document(parsed):
        return log
    records = json_table.listed_records(parsed)
    return json_table.RecordTable(lambda: enumerate(records, 1))


def _from_zip(file: File, expected: Collection[str], sheet: str | None) -> Table:
    try:
        with file.open() as source, zipfile.ZipFile(source) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
            if {"header.json", "summaries.json"} <= sizes.keys():
                file.check_size(sizes["header.json"] + sizes["summaries.json"])
                samples = from_json(archive.read("summaries.json"))
                return _from_document(from_json(archive.read("header.json")) | {"samples": samples})
    except PeekproofError:
        raise
    except Exception as error:  # Each way of packing has errors of its own.
        raise InvalidInputError(f"The workbook or zip is damaged: {error!s:.200}.") from None
    if "xl/workbook.xml" not in sizes:
        raise InvalidInputError(
            "The zip is neither an xlsx workbook nor a finished Inspect log: unpack it, or save "
            "it as xlsx."
        )
    from peekproof.files.workbook import sheet_as_csv  # Slow to load.

    file.check_size(sum(sizes.values()))
    table = CsvTable(text := sheet_as_csv(file, sheet), expected)
    table.counted_in, table.headings = "row", [text.name, *table.headings]
    return table
