"""Sorting a table that need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from hedgerow.jit import Words
from hedgerow.tables import Chunk

RUN_BYTES = 2**25  # sorted in memory at a time
CHUNK_ROWS = 2**15


def sorted_chunks(chunks: Iterable[Chunk], key: Callable[[Chunk], Words], keys: Words, size: int) -> Iterator[Chunk]:
    """The rows by rising key, with ties in their first order. ``keys`` is a sample of them, ``size`` all their bytes.

    Rows are dealt into a temporary file by range of key, and each range is then sorted by itself.
    """
    ranges = size // RUN_BYTES + 1
    edges = np.sort(keys)[len(keys) * np.arange(1, ranges) // ranges]
    pieces: list[list[tuple[int, int]]] = [[] for _ in range(ranges)]
    with TemporaryFile() as file:
        for chunk in chunks:
            values = key(chunk)
            homes, empty = edges.searchsorted(values, "right"), chunk.take(np.arange(0))
            for home in np.unique(homes).tolist():
                rows = np.flatnonzero(homes == home)
                part = chunk.take(rows)
                pieces[home].append((file.tell(), len(rows)))
                file.write(values[rows].tobytes() + part.lines.tobytes())
                file.write((cells := part.cells.serialize()).size.to_bytes(8) + cells.to_pybytes())
            yield empty  # It carries the faults of lines that became no row.
        for run in filter(None, pieces):
            values_of, lines_of, cells_of = [], [], []
            for start, count in run:
                file.seek(start)
                values_of.append(np.frombuffer(file.read(8 * count)))
                lines_of.append(np.frombuffer(file.read(8 * count), np.int64))
                cells_of.append(
                    pa.ipc.read_record_batch(pa.py_buffer(file.read(int.from_bytes(file.read(8)))), empty.cells.schema)
                )
            whole = replace(empty, cells=pa.concat_batches(cells_of), lines=np.concatenate(lines_of))
            order = np.concatenate(values_of).argsort(kind="stable")
            for start in range(0, len(order), CHUNK_ROWS):
                yield replace(whole.take(order[start : start + CHUNK_ROWS]), faults={})
