"""What commands print: JSON Lines, tables and progress bars."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click
import msgspec

if TYPE_CHECKING:
    from hedgerow.reports import Block, Section

WIDE = 120  # columns, from which a cell's note is printed beside it

json_option = click.option(
    "--json",
    "as_json",
    is_flag=True,
    callback=lambda context, _, value: value or context.meta.get("json", False),
    help="Print JSON Lines and nothing else on standard output.",
)


def print_json(value: Any) -> None:
    """Print one line of JSON. NaN and infinities become null."""
    click.echo(msgspec.json.encode(value))


def printable(value: Any) -> str:
    """A value as text that cannot steer a terminal.

    >>> printable(1234.56789), printable(None), printable("a\\x1b[2J")
    ('1234.57', '-', 'a\\\\x1b[2J')
    """
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def moment(milliseconds: int) -> str:
    """A time as commands print it.

    >>> moment(86_400_999)
    '1970-01-02 00:00:00 UTC'
    """
    return f"{datetime.fromtimestamp(milliseconds // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def print_table(columns: Sequence[str], lines: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Print a table whose first column names the rows. Cells stay text: nothing in them is markup."""
    _print_cells(columns, ([printable(cell) for cell in line] for line in lines), title, edges=True)


def _print_cells(columns: Sequence[str], lines: Iterable[Sequence[str]], title: str | None, edges: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(title=Text(printable(title)) if title else None, title_justify="left", box=box.SIMPLE_HEAD)
    table.show_edge = table.pad_edge = edges
    for place, column in enumerate(columns):
        table.add_column(Text(printable(column)), justify="right" if place else "left", overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    Console(width=_width()).print(table)


def _width() -> int:
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 200


def print_sections(sections: "Iterable[Section]") -> None:
    """Print a report, but for its charts."""
    for section in sections:
        if section.heading:
            click.secho(f"{printable(section.heading)}\n", bold=True, underline=True)
        for block in filter(None, section.blocks):
            _print_block(block)
            click.echo()


def _print_block(block: "Block") -> None:
    from hedgerow.reports import Advice, Facts, Grid
    from hedgerow.reports.blocks import as_cell

    if isinstance(block, Advice):
        click.secho(_wrapped(f"{block.title}: {block.headline}"), bold=True)
        for line in (*block.reasons, *block.cautions):
            click.echo(_wrapped(line, "  "))
    elif isinstance(block, Facts):
        width = max(map(len, block.by_name)) + 2
        for name, value in block.by_name.items():
            click.echo(_wrapped(value, printable(name).ljust(width)))
    elif isinstance(block, Grid):
        gap = " " if _width() >= WIDE else "\n"
        cells = (map(as_cell, row) for row in block.rows)
        rows = ([gap.join(map(printable, filter(None, (it.text, it.note)))) for it in row] for row in cells)
        if block.title:
            click.secho(_wrapped(block.title), bold=True)
        _print_cells(block.columns, rows, None, edges=False)
        if block.caption:
            click.echo(_wrapped(block.caption))
    elif isinstance(block, str):
        click.echo(_wrapped(block))


def _wrapped(text: str, start: str = "") -> str:
    """On a terminal, lines break between words. For a program, each stays whole."""
    if not sys.stdout.isatty():
        return start + printable(text)
    width = _width()
    return textwrap.fill(
        printable(text), width, initial_indent=start, subsequent_indent=" " * min(len(start), width // 2)
    )


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A progress bar on standard error, if that is a terminal. Call the result with each amount of work done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(description)), total=total)
        yield lambda amount: bar.advance(task, amount)
