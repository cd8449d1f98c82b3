"""Where the table lies in a text file: its separator, its header, and its decimal mark."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import islice
from typing import NamedTuple

from hedgerow.errors import InputError
from hedgerow.tables.numbers import Marks, find_marks, is_number

SEPARATORS = "\t;|,"  # On a tie the earlier wins, as commas also occur in numbers.
SAMPLE_ROWS = 200

Row = tuple[int, list[str]]  # the line on which it ends, and its cells


class Layout(NamedTuple):
    separator: str
    names: list[str]
    skipped: int  # lines before the first row of data
    titles: int  # lines of text above the header
    marks: Marks


def plain_name(name: str) -> str:
    """
    >>> plain_name(" Label Time "), plain_name("label-time")
    ('label_time', 'label_time')
    """
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", name).strip().lower())


def find_layout(text: str, expect: str | None, header: bool | None) -> Layout:
    """
    >>> find_layout("Forecasts, 2024\\n\\nA;B; Label\\n0,5;1;1\\n0,25;0;0\\n", "label", True)
    Layout(separator=';', names=['A', 'B', 'Label'], skipped=3, titles=1, marks=Marks(decimal=',', grouped=False))
    """
    readings = {separator: _rows(text, separator) for separator in SEPARATORS}
    if not any(readings.values()):
        raise InputError("the file is empty")
    separator = max(SEPARATORS, key=lambda separator: _fit(readings[separator], expect))
    rows = readings[separator]
    if _usual_width(rows) == 1 and not _naming(rows, expect):
        separator, rows = "\t", readings["\t"]
    top = _header_place(rows, expect)
    line, names = rows[top]
    if header is False or (header is None and all(map(is_number, filter(None, names)))):
        top = next((place for place, row in enumerate(rows) if len(row[1]) == _usual_width(rows)), 0)
        line, names, data = rows[top][0] - 1, [""] * len(rows[top][1]), rows[top:]
    else:
        data = rows[top + 1 :]
        names = _widened(names, data)
    marks = find_marks((cell for _, cells in data for cell in cells[:50]), separator == ";")
    return Layout(separator, names, line, top, marks)


def _rows(text: str, separator: str) -> list[Row]:
    """The first rows that are not blank."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(islice((row for row in rows if any(row[1])), SAMPLE_ROWS))
    except csv.Error:  # A cell longer than the module allows: a wide row, cut at the wrong separator.
        return []


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _naming(rows: list[Row], expect: str | None) -> list[int]:
    """The places of the early rows that hold the expected name."""
    return [
        place
        for place, (_, cells) in enumerate(rows[:30])
        if any(plain_name(cell) == expect for cell in cells if expect and not cell[-1:].isdigit())
    ]


def _fit(rows: list[Row], expect: str | None) -> tuple[bool, int]:
    width = _usual_width(rows)
    return bool(_naming(rows, expect)), sum(len(cells) == width for _, cells in rows) if width > 1 else 0


def _header_place(rows: list[Row], expect: str | None) -> int:
    """A title has fewer cells than the table, or leaves most of them empty."""
    width = _usual_width(rows)
    used = max((sum(map(bool, cells)) for _, cells in rows if len(cells) == width), default=1)
    if naming := _naming(rows, expect):
        return max(naming, key=lambda place: sum(map(bool, rows[place][1])))
    for place, (_, cells) in enumerate(rows):
        filled = sum(map(bool, cells)) + (not cells[0])  # The corner above row names may be empty.
        below = rows[place + 1][1] if place + 1 < len(rows) else []
        outdone = sum(map(bool, below)) > filled and not any(map(is_number, below))
        if len(cells) >= max(used - 1, min(width, 2)) and 2 * filled > used and not outdone:
            return place
    return 0


def _widened(names: list[str], data: list[Row]) -> list[str]:
    """The header, made as wide as the rows. They may end with a separator, or start with R's unnamed row names."""
    width = _usual_width(data) if data else len(names)
    usual = [cells for _, cells in data if len(cells) == width]
    if not any(names[width:]) and not any(any(cells[len(names) :]) for cells in usual):
        return (names + [""] * width)[:width]
    if width == len(names) + 1 and [cells[0] for _, cells in data] == [str(row + 1) for row in range(len(data))]:
        return ["", *names]
    if any(len(cells) == len(names) for _, cells in data):
        return names
    raise InputError(
        f"the header has {len(names)} cells, but line {data[0][0]} has {len(data[0][1])}; "
        "a cell that holds the separator, such as a number with a decimal comma, needs quotation marks"
    )
