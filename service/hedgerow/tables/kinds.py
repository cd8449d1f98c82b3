"""What a column holds, judged by its name and its first rows."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

from hedgerow.jit import Words
from hedgerow.tables.chunks import Chunk
from hedgerow.tables.layout import plain_name
from hedgerow.tables.numbers import to_numbers

ColumnKind = Literal["number", "text", "date", "index", "counter", "empty"]
"""An ``index`` is unnamed or named like one. A ``counter`` has another name, and counts up by one."""

COUNTER_ROWS = 20  # Fewer rows may count up by chance.
_INDEX_NAME = re.compile(
    r"|unnamed:?_?[0-9]*|__index_level_[0-9]+__|level_[0-9]|\.\.\.[0-9]+|index|idx|row_?(id|num)?|#"
)
_DATE_NAME = re.compile(r"(.*_)?(date|datetime|timestamp|time_stamp)|(date|datetime|timestamp)_.*|ds|ts|datum|.*ed_at")
_COUNTER_NAMES = ("t", "i", "n", "no", "nr", "obs", "period", "round", "seq", "step")
_CALENDAR = {"year": 3000, "quarter": 4, "month": 12, "week": 53, "day": 366, "weekday": 7, "hour": 24, "minute": 59}
_DATE = re.compile(
    r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{4}-[0-9]{2}|[0-9]+:[0-9]{2}|.*[A-Za-z]{3}.* [0-9]{4}"
)


def kinds_of(sample: Chunk) -> list[ColumnKind]:
    return [_kind_of(sample, place) for place in range(len(sample.names))]


def _kind_of(sample: Chunk, place: int) -> ColumnKind:
    name, column = plain_name(sample.names[place]), sample.column(place)
    if pa.types.is_temporal(column.type) or _DATE_NAME.fullmatch(name):
        return "date"
    matrix, faults = to_numbers([column], sample.marks)
    values = matrix[~np.isnan(matrix)]
    if not len(values) and not faults:
        return "empty"
    if _INDEX_NAME.fullmatch(name):
        return "index"
    if len(faults) > len(values) and not all("thousands mark" in fault for _, _, fault in faults):
        return "date" if _DATE.match(str(column[faults[0][0]]).strip()) else "text"
    if len(values) and np.isfinite(values).all() and not (values % 1).any():
        if (name in _CALENDAR and values.min() >= 0 and values.max() <= _CALENDAR[name]) or _are_days(values):
            return "date"
        if _are_instants(values):
            return "date"
        if len(values) >= (2 if name in _COUNTER_NAMES else COUNTER_ROWS) and (np.diff(values) == 1).all():
            return "counter"
    return "number"


def _are_instants(values: Words) -> bool:
    """Seconds or milliseconds since 1970, from the years 2001 to 2100, in order."""
    seconds, steps = values / 1000 if values.min() > 1e12 else values, np.diff(values)
    ordered = len(values) > 2 and ((steps >= 0).all() or (steps <= 0).all())
    return bool(ordered and seconds.min() > 1e9 and seconds.max() < 4.1e9)


def _are_days(values: Words) -> bool:
    """Like 20240131."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    days = (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return len(values) > 1 and bool(days.all())
