"""The console and the tables that every report is printed with."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Column, Table


def plain_console(**options: Any) -> Console:
    # Names are the user's text, so nothing in them is markup.
    return Console(markup=False, emoji=False, highlight=False, **options)


def table_of(
    titles: Sequence[str], rows: Iterable[Sequence[str]], justify: JustifyMethod = "left"
) -> Table:
    """`justify` is for the columns after the first, which names the rows."""
    columns = [
        Column(title, overflow="fold", justify=justify if index else "left")
        for index, title in enumerate(titles)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*row)
    return table
