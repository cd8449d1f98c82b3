"""The rows of a CSV or TSV file, each with its line.

Every cell is read as text, so that one bad cell costs one row. Arrow counts records, and users count lines: the two
differ by the line breaks inside quotation marks.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hedgerow.jit import Ints
from hedgerow.tables.chunks import Chunk
from hedgerow.tables.files import open_bytes
from hedgerow.tables.layout import Layout
from hedgerow.tables.shutdown import closed_at_exit, shared_with_arrow

MB = 2**20
_RUNS_ON = "runs on for {} more line(s): is a quotation mark left open?"


def text_chunks(
    path: Path, names: Sequence[str], layout: Layout, lenient: bool, advance: Callable[[float], None]
) -> Iterator[Chunk]:
    ragged: list[Any] = []
    record, breaks = layout.skipped + 1, 0
    for cells in closed_at_exit(_batches(path, layout, ragged, advance)):
        records = np.arange(record, record + len(cells) + len(ragged))
        records = records[~np.isin(records, [row.number for row in ragged])][: len(cells)]
        record = int(records[-1]) + 1 if len(records) else record
        inside = _line_breaks(cells)
        above = np.concatenate([[0], inside.cumsum()])
        chunk = Chunk(path, names, cells, records + breaks + above[:-1], layout.marks, lenient)
        passed = [row for row in ragged if row.number < record or not len(cells)]
        del ragged[: len(passed)]
        for row in passed:
            place, more = int(records.searchsorted(row.number)), row.text.count("\n")
            if row.text.strip(f' \t"{layout.separator}'):
                what = f"the row has {row.actual_columns} cells, not {row.expected_columns}"
                chunk.fault(
                    row.number + breaks + int(above[place]), what + f", and {_RUNS_ON.format(more)}" * bool(more)
                )
            if more:
                chunk.lines[place:] += more
            record, breaks = max(record, row.number + 1), breaks + more
        for place in np.flatnonzero(inside).tolist():
            text = "".join(column[place].as_py() or "" for column in cells.columns)
            if text.count(layout.separator) >= max(inside[place] - 1, 1) * (len(names) - 1) > 0:
                chunk.fault(int(chunk.lines[place]), f"a cell {_RUNS_ON.format(inside[place])}")
        breaks += int(above[-1])
        yield _without_blanks(chunk)


def _batches(
    path: Path, layout: Layout, ragged: list[Any], advance: Callable[[float], None]
) -> Generator[Any, None, None]:
    """Rows with too few or too many cells go to ``ragged``. The last batch is empty, to carry the last of those."""
    names, told = [str(place) for place in range(len(layout.names))], 0
    block = min(max(MB, 2**14 * len(names)), 4 * MB)
    stream, file = open_bytes(path, threads=True)
    try:
        for cells in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(use_threads=False, block_size=block, skip_rows=layout.skipped, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=shared_with_arrow(partial(_set_aside, ragged)),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), strings_can_be_null=True, null_values=[""]
            ),
        ):
            advance((read := file.tell()) - told)
            told = read
            yield cells
    except pa.ArrowInvalid as error:
        if "Empty CSV file" not in str(error) and "Could not skip" not in str(error):  # Those two have a header only.
            raise
    finally:
        del stream  # A traceback would keep it.
    yield pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(names), names)


def _set_aside(ragged: list[Any], row: Any) -> str:
    ragged.append(row)
    return "skip"


def _bytes_of(column: Any) -> Any:
    return np.frombuffer(column.buffers()[2] or b"", np.uint8)


def has_no_letters(column: Any) -> bool:
    return bool(_bytes_of(column).max(initial=0) < ord("A"))


def _line_breaks(cells: Any) -> Ints:
    """By row: the line breaks inside its quoted cells."""
    counts = np.zeros(len(cells), np.int64)
    for column in cells.columns:
        if _bytes_of(column).min(initial=255) <= ord("\n"):
            counts += np.array([count or 0 for count in pc.count_substring(column, "\n").to_pylist()], np.int64)
    return counts


def _without_blanks(chunk: Chunk) -> Chunk:
    if not chunk.column(0).null_count:
        return chunk
    filled = np.zeros(len(chunk), bool)
    for column in chunk.cells.columns:
        filled |= np.from_dlpack(column.is_valid().cast(pa.uint8())).view(bool)
        if filled.all():
            return chunk
    return chunk.take(np.flatnonzero(filled))
