"""Tables that are not read straight from a file: one in memory, and one made of another's rows and further columns."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words
from hedgerow.tables.chunks import Chunk, arrow_ints
from hedgerow.tables.table import Advance, Table, without_views


class MemoryTable(Table):
    """An Arrow table. Its lines are its rows' numbers, from 1, and messages call it ``name``."""

    def __init__(self, name: str, table: Any) -> None:
        super().__init__(Path(name), None, table.column_names, table.nbytes)
        self._table = table

    def _chunks(self, lenient: bool, advance: Advance) -> Iterator[Chunk]:
        done = 0
        for batch in self._table.to_batches(max(2**18 // max(len(self.names), 1), 256)):
            cells = _batch([without_views(column) for column in batch.columns])
            yield self._chunk(cells, np.arange(len(batch)) + done + 1, lenient)
            done += len(batch)


class ExtendedTable(Table):
    """The rows of ``source`` on these rising ``lines``, with ``added`` Arrow arrays that have an entry for each.

    ``faults`` say why other lines were dropped. With ``hold`` the rows are read once, and then kept in memory.
    """

    def __init__(
        self, source: Table, lines: Ints, added: Mapping[str, Any], faults: dict[int, str], hold: bool
    ) -> None:
        super().__init__(source.path, None, [*source.names, *added], source.size)
        self._source, self._lines, self._added, self._faults = source, lines, added, faults
        self.notes, self.marks = source.notes, source.marks
        self._held = list(self._extended(lambda _: None)) if hold else None

    def _chunks(self, lenient: bool, advance: Advance) -> Iterator[Chunk]:
        faults = self._faults
        for cells, lines in self._extended(advance) if self._held is None else self._held:
            chunk = self._chunk(cells, lines, lenient)
            chunk.faults, faults = dict(faults), {}
            yield chunk
            if self._held is not None:
                advance(self.size * len(lines) / len(self._lines))

    def _extended(self, advance: Advance) -> Iterator[tuple[Any, Ints]]:
        for chunk in filter(len, self._source.chunks(True, advance)):
            rows = np.arange(*self._lines.searchsorted([chunk.lines[0], chunk.lines[-1] + 1]))
            kept = chunk if len(rows) == len(chunk) else chunk.take(chunk.lines.searchsorted(self._lines[rows]))
            added = [column.take(arrow_ints(rows)) for column in self._added.values()]
            if len(rows):
                yield _batch([*kept.cells.columns, *added]), kept.lines


def _batch(columns: list[Any]) -> Any:
    return pa.RecordBatch.from_arrays(columns, [str(place) for place in range(len(columns))])


def arrow_array(kind: Any, values: NDArray[Any], valid: NDArray[np.bool_]) -> Any:
    """``pa.array`` would import pandas."""
    buffers = np.packbits(valid, bitorder="little"), np.ascontiguousarray(values)
    return pa.Array.from_buffers(kind, len(values), list(map(pa.py_buffer, buffers)))


def arrow_numbers(values: Words) -> Any:
    return arrow_array(pa.float64(), values, ~np.isnan(values))


def arrow_times(microseconds: Words) -> Any:
    return arrow_array(pa.timestamp("us"), np.nan_to_num(microseconds).astype(np.int64), ~np.isnan(microseconds))
