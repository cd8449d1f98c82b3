"""Cells as times: microseconds since 1970, in floats. A time that names no zone is in UTC."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.jit import Words
from hedgerow.tables.chunks import Chunk
from hedgerow.tables.numbers import is_missing, parse_number, to_numbers
from hedgerow.tables.table import Table

_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2[0-9]{2}")
_DAY_AND_CLOCK = re.compile(r"(.*?)(?:[ T,]+([0-9]{1,2}:[0-9]{2}.*))?", re.DOTALL)
_WHOLE_DAY = re.compile(r"[0-9]+[-/.][0-9]+[-/.][0-9]+|[0-9]{4}[-/][0-9]{2}|.*[A-Za-z]{3}.*[0-9]{2}")


def from_epoch(values: Any) -> Any:
    """Seconds, milliseconds, microseconds or nanoseconds, whichever makes it a date before the year 5000.

    >>> from_epoch(np.array([1.5, 1.7e9, 1.7e12, 1.7e18])).tolist()
    [1500000.0, 1700000000000000.0, 1700000000000000.0, 1700000000000000.0]
    """
    size = np.abs(values)
    return values * np.select([size < 1e11, size < 1e14, size < 1e17, size < 1e20], [1e6, 1e3, 1.0, 1e-3], math.nan)


def day_first_of(table: Table, places: list[int]) -> bool | None:
    """Whether the dates in these columns start with the day. The table is read only if its first rows leave a doubt."""
    if not any("--day-first" in fault for at in places for fault in to_times(table.sample, at, None)[1].values()):
        return None
    signs = (day_first_in(chunk, at) for chunk in table.chunks(lenient=True) for at in places)
    return next((sign for sign in signs if sign is not None), None)


def day_first_in(chunk: Chunk, place: int) -> bool | None:
    """Whether dates like 31/01/2024 start with the day. None if no cell settles that."""
    if not _is_text(chunk.column(place)) or _as_standard(chunk.column(place)) is not None:
        return None
    for match in filter(None, map(_DAY_AND_MONTH.match, chunk.texts(place))):
        if (first := int(match[1]) > 12 or match[2] == ".") or int(match[3]) > 12:
            return first
    return None


def parse_time(cell: str, day_first: bool | None = None) -> float:
    """NaN for a missing value. Raises ``ValueError``.

    >>> {parse_time(cell, True) for cell in ("1970-01-02T01:00+01:00", "2/1/1970", "2 Jan 1970 12:00 AM", "86400")}
    {86400000000.0}
    """
    if is_missing(cell):
        return math.nan
    if cell.replace(".", "", 1).isdigit():
        return float(from_epoch(parse_number(cell)))
    try:
        return _microseconds(datetime.fromisoformat(cell))
    except ValueError:
        day, clock = _DAY_AND_CLOCK.fullmatch(cell).groups()  # type: ignore[union-attr]
    ambiguous = _DAY_AND_MONTH.match(day)
    if ambiguous and day_first is None:
        raise ValueError("could start with the day or the month: give --day-first or --month-first")
    if not _WHOLE_DAY.fullmatch(day) or (ambiguous and int(ambiguous[3 if day_first else 1]) > 12):
        raise ValueError("is not a date like the others" if ambiguous else "is not a date or a number of seconds")
    return _parsed(day, bool(ambiguous and day_first)) + (_parsed(f"1970-01-01 {clock}", False) if clock else 0)


def to_times(chunk: Chunk, place: int, day_first: bool | None) -> tuple[Words, dict[int, str]]:
    """NaN where a cell is empty or bad, and the faults by line."""
    if (times := _as_standard(chunk.column(place))) is not None:
        return times, {}
    texts, codes = chunk.codes(place)
    values, faults = np.full(len(texts), math.nan), {}
    for code, text in enumerate(texts):
        try:
            values[code] = parse_time(text.replace(",", ".") if text.replace(",", "").isdigit() else text, day_first)
        except ValueError as error:
            faults[code] = f"{chunk.title(place)}: {text[:60]!r} {error}"
    bad = np.flatnonzero(np.isin(codes, list(faults)))
    return values[codes], {int(chunk.lines[row]): faults[codes[row]] for row in bad}


def _is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _as_standard(column: Any) -> Words | None:
    """Arrow's reading, if every cell is a time already, or in ISO 8601, or a number."""
    kinds = (
        [pa.timestamp("us"), pa.timestamp("us", "UTC")] if _is_text(column) or pa.types.is_temporal(column.type) else []
    )
    start = column[:20]  # A cast that fails takes as long as the whole column.
    for kind in [*kinds, pa.float64()]:
        try:
            start.cast(kind, safe=False)
            cast = column.cast(kind, safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
        values = to_numbers([cast.cast(pa.int64()) if kind in kinds else cast])[0][:, 0]
        return values if kind in kinds else from_epoch(values)
    return None


@lru_cache(maxsize=2**17)
def _parsed(text: str, day_first: bool) -> float:
    """Days and times of day recur, though their pairs do not."""
    from dateutil.parser import parse

    try:
        return _microseconds(parse(text, dayfirst=day_first, default=datetime(1970, 1, 1)))
    except (ValueError, OverflowError):
        raise ValueError("is not a date or a number of seconds") from None


def _microseconds(time: datetime) -> float:
    return round((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1e6, 0)
