"""A sheet of an xlsx workbook as the CSV file that it would be saved as."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice

import openpyxl

from peekproof.errors import InvalidInputError, PeekproofError
from peekproof.files.cells import listed, shown
from peekproof.files.json_table import MAX_COLUMNS
from peekproof.files.opener import File
from peekproof.files.question import AmbiguousFileError, Reading
from peekproof.files.table import text_of

_MOST_ROWS = 2**20


def sheet_as_csv(file: File, sheet: str | None) -> File:
    """The file that it gives has the sheet's name."""
    try:
        # The library warns of styles and extensions that it skips, none of which holds a cell.
        with file.open() as source, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(source, read_only=True, data_only=True, keep_links=False)
            sheets = {page.title: page for page in book.worksheets}
            for page in sheets.values():
                page.reset_dimensions()  # Some writers state a size that leaves rows out.
            filled = [n for n, page in sheets.items() if _is_table(_rows(page.values, file))]
            sheet = _chosen(list(sheets), filled, sheet)
            rows = list(_rows(sheets[sheet].values, file))
    except PeekproofError:
        raise
    except Exception as error:  # A damaged workbook raises whatever its zip or its XML does.
        raise InvalidInputError(f"The workbook cannot be read: {error!s:.200}") from None
    width, text = max(map(len, rows), default=0), io.StringIO()
    file.check_size(width * len(rows))
    csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
    return File(text.getvalue().encode(errors="replace"), sheet)


def _is_table(rows: Iterator[list[str]]) -> bool:
    """Whether two rows have two cells each, which a sheet of notes seldom does."""
    return len(list(islice((row for row in rows if sum(map(bool, row)) > 1), 2))) == 2


def _chosen(sheets: list[str], filled: list[str], sheet: str | None) -> str:
    if sheet is None and len(filled) > 1:
        readings = [Reading(f"the sheet {shown(name)}", {"sheet": name}) for name in filled]
        raise AmbiguousFileError("The workbook has several tables. Which one is meant?", readings)
    if sheet is not None and sheet not in sheets:
        raise InvalidInputError(f"No sheet is named {shown(sheet)}: there are {listed(sheets)}.")
    return sheet or (filled or sheets)[0]


def _rows(values: Iterable[tuple[object, ...]], file: File) -> Iterator[list[str]]:
    size = 0
    for row in islice(values, _MOST_ROWS):
        # Without breaks inside cells, a message's line is the sheet's row.
        cells = [text_of(cell).replace("\n", " ") for cell in row[:MAX_COLUMNS]]
        file.check_size(size := size + len(row) + sum(map(len, cells)))
        yield cells
