"""What every reader of traces takes and gives, and the steps that follow any of them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hedgerow.errors import InputError
from hedgerow.jit import Ints
from hedgerow.paging.pages import accesses_of

LONGEST_RUN = 2**20  # The most pages that one request may span.
BLOCK = 2**20  # The most accesses that are given at a time from runs.
SECTOR = 512
SIZES_IGNORED = "the trace has sizes, but every page counts as one: use them with --bytes, or with --page-size"


class Reading(NamedTuple):
    """How to read a trace. A column is a name, or a number from 1."""

    format: str | None = None  # By default the file's name tells.
    columns: Sequence[str] = ()  # Those of the key. With `page_size`, the last one is the offset.
    size_column: str | None = None
    op_column: str | None = None  # That of the operations, some of which delete.
    sized: bool = False  # Whether sizes are wanted.
    page_size: int | None = None  # Cut each request into pages of so many bytes.
    offset_unit: int | None = None  # The bytes in a unit of the offset.
    rate: float | None = None  # Accesses a second, in place of the trace's own times.
    advance: Callable[[float], None] = lambda _: None  # It is told of bytes read.
    note: Callable[[str], None] = lambda _: None  # It is told of what was passed over or assumed.

    @property
    def chosen(self) -> list[str]:
        """All the columns that are named."""
        return [*self.columns, *filter(None, [self.size_column, self.op_column])]


class Block(NamedTuple):
    """Accesses, as ``page_ids``. A size of 0 is a deletion, and times are in milliseconds."""

    ids: Ints
    sizes: Ints | None = None
    times: Ints | None = None

    def take(self, rows: Ints) -> "Block":
        return Block(self.ids[rows], *(column if column is None else column[rows] for column in self[1:]))


def combined(first: Ints, second: Ints) -> Ints:
    """One id for each pair of ids."""
    return accesses_of(first)["page"] + second


def runs_of(counts: Ints) -> Iterator[tuple[Ints, Ints]]:
    """For runs of these lengths, a block at a time: each member's run, and its place in that run."""
    ends = counts.cumsum()
    for at in range(0, int(counts.sum()), BLOCK):
        places = np.arange(at, min(at + BLOCK, ends[-1]))
        run = np.searchsorted(ends, places, "right")
        yield run, places - (ends - counts)[run]


def cut(path: Path, requests: Block, offsets: Ints, lengths: Ints, unit: int, page_size: int) -> Iterator[Block]:
    """An access to each page that a request touches. The requests' ids name their devices, and size 0 deletes."""
    if len(offsets) and not 0 <= offsets.min() <= offsets.max() <= 2**62 // unit:
        raise InputError(f"{path} has an offset below 0 or above 2^62 bytes, so it cannot be cut into pages")
    first = offsets * unit // page_size
    counts = np.where(lengths > 0, (offsets * unit + lengths - 1) // page_size - first + 1, 0)
    if counts.max(initial=0) > LONGEST_RUN:
        raise InputError(f"{path} has a request of over {LONGEST_RUN:,} pages: is --page-size in bytes?", "limit")
    for run, place in runs_of(counts):
        devices, sizes, times = requests.take(run)
        assert sizes is not None
        yield Block(combined(devices, first[run] + place), np.where(sizes, page_size, 0), times)


def finished(path: Path, blocks: Iterator[Block], reading: Reading) -> Iterator[Block]:
    """With sizes only as they are wanted, and with the times that ``reading.rate`` gives."""
    done, noted = 0, reading.sized or reading.page_size is not None
    for ids, sizes, times in blocks:
        if sizes is None and (reading.sized or reading.page_size):
            option = "--bytes" if reading.sized else "--page-size"
            raise InputError(f"{path} gives no sizes, which {option} needs: name their column with --size-column")
        if sizes is not None and not reading.sized:
            if not noted and (noted := sizes.max(initial=0) > 1):
                reading.note(SIZES_IGNORED)
            sizes = None if sizes.all() else np.minimum(sizes, 1)
        if reading.rate:
            times = 1 + (np.arange(done, done + len(ids)) * (1000 / reading.rate)).astype(np.int64)
        done += len(ids)
        yield Block(ids, sizes, times)
