"""Cells as numbers."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.jit import Words

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_PLAIN = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}(\{mark}[0-9]{{3}})+") for mark in ".,"}
_SPACED = re.compile(r"(?<=[0-9])[ '’](?=[0-9]{3}(?![0-9]))")


class Marks(NamedTuple):
    """How a table writes its numbers."""

    decimal: str = "."
    grouped: bool = False  # whether it is known to put the other mark between thousands


PLAIN = Marks()


def parse_number(cell: str, marks: Marks = PLAIN) -> float:
    """NaN for a missing value. Raises ``ValueError`` if the cell is no number, or could be either of two.

    >>> [parse_number(cell) for cell in ("1,234.5", "1.234,5", "1 234,5", "−0,125", "TRUE", "n/a")]
    [1234.5, 1234.5, 1234.5, -0.125, 1.0, nan]
    >>> parse_number("1,234", Marks(",")), parse_number("1,234", Marks(".", grouped=True))
    (1.234, 1234.0)
    """
    text = _SPACED.sub("", unicodedata.normalize("NFKC", cell).strip().lower().replace("−", "-"))
    if text in _MISSING or text in _TRUTHS:
        return _TRUTHS.get(text, math.nan)
    point, group = (",", ".") if text.rfind(",") > text.rfind(".") else (".", ",")
    whole, _, fraction = text.rpartition(point)
    if group in text:
        text = f"{whole.replace(group, '')}.{fraction}" if _GROUPED[group].fullmatch(whole) else ""
    elif _GROUPED[point].fullmatch(text) and (point in whole or (point != marks.decimal and marks.grouped)):
        text = text.replace(point, "")
    elif _GROUPED[point].fullmatch(text) and point != marks.decimal:
        raise ValueError(f"could have a decimal mark or a thousands mark: write it without {point!r} between thousands")
    if not _PLAIN.fullmatch(text := text.replace(",", ".")):
        raise ValueError("is not a number")
    return float(text)


def is_number(cell: str) -> bool:
    """Whether ``parse_number`` gives a number for it, with no knowledge of its table."""
    try:
        return not math.isnan(parse_number(cell))
    except ValueError:
        return False


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def find_marks(cells: Iterable[str], semicolons: bool) -> Marks:
    """If no cell settles whether a comma is the decimal mark, it is so between semicolons.

    >>> find_marks(["1,234", "1.234,5"], False), find_marks(["1,234", "0.5"], True)
    (Marks(decimal=',', grouped=True), Marks(decimal='.', grouped=False))
    """
    votes, doubtful, grouped = 0, False, False
    for cell in cells:
        mark = "," if cell.rfind(",") > cell.rfind(".") else "."
        if mark in cell and _GROUPED[mark].fullmatch(cell):
            doubtful |= mark == ","
        elif mark in cell and is_number(cell):
            votes += 1 if mark == "," else -1
            grouped |= "," in cell and "." in cell
            if abs(votes) > 200:
                break
    return Marks("," if votes > 0 or (votes == 0 and semicolons and doubtful) else ".", grouped)


def to_numbers(columns: Sequence[Any], marks: Marks = PLAIN) -> tuple[Words, list[tuple[int, int, str]]]:
    """Arrow arrays as a matrix with NaN for what is missing, and the row, column and fault of each bad cell."""
    try:
        return _matrix([_cast(column, marks) for column in columns]), []
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    values, faults = np.empty((len(columns[0]), len(columns))), []
    for place, column in enumerate(columns):
        try:
            values[:, place] = _matrix([_cast(_tidied(column), marks)])[:, 0]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            for row, cell in enumerate(column.to_pylist()):
                try:
                    values[row, place] = math.nan if cell is None else parse_number(str(cell), marks)
                except ValueError as error:
                    values[row, place] = math.nan
                    faults.append((row, place, f"{str(cell)[:60]!r} {error}"))
    return values, faults


def _cast(column: Any, marks: Marks) -> Any:
    if marks.decimal == "," and pa.types.is_string(column.type):
        if pc.any(pc.match_substring(column, ".")).as_py():
            raise pa.ArrowInvalid("the point may stand between thousands")
        column = pc.replace_substring(column, ",", ".")
    return column.cast(pa.float64(), safe=False)


def _tidied(column: Any) -> Any:
    if not pa.types.is_string(column.type):
        return column
    column = pc.utf8_trim_whitespace(column)
    missing = pc.match_substring_regex(column, f"^({'|'.join(map(re.escape, _MISSING))})$", ignore_case=True)
    return pc.if_else(missing, pa.nulls(len(column), pa.string()), column)


def _matrix(columns: list[Any]) -> Words:
    """Arrow's more usual conversions to NumPy import pandas where it is installed, which takes longer than a replay."""
    batch = pa.RecordBatch.from_arrays(columns, [""] * len(columns))
    return np.array(batch.to_tensor(null_to_nan=True)) if len(batch) else np.empty((0, len(columns)))
