"""Kernels that keep the arena of blocks in order between batches. See ``storage.rows`` and ``storage.blocks``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.storage.rows import (
    ABSENT,
    BLOCK,
    BLOCK_HEAD,
    CURSOR,
    NEVER,
    ROWS_CHANGED,
    ROWS_PER_BLOCK,
    RowSet,
    is_waiting,
    row_at,
)
from hedgerow.jit import Ints, fields, inner, kernel, rows, span
from hedgerow.model.layout import INT, copy

GROUP = 128  # blocks whose masks are stored together
REWRITTEN_WORDS = 256  # A block past this takes no rows from a later batch, which would write it all again.
LISTED = 8 * (GROUP + 1)  # changes that one call of ``list_changes`` has room for


@inner
def size_of(rowset: RowSet, block: int) -> int:
    return fields(span(rowset.arena, rowset.at[block], BLOCK_HEAD), BLOCK).used + 0


@kernel
def list_changes(rowset: RowSet, stored: NDArray[np.bool_], changes: NDArray[Any]) -> int:
    """List what the store must be told, and free the blocks that have died. Returns how many changes there are.

    A change is a block, with its start and end in the arena, or minus 1 less a group, with its start and end in
    ``live``. An end of 0 deletes. If there is no room for another group's changes, more may be left to list.
    """
    cursor, count = fields(rowset.cursor, CURSOR), 0
    for group in range(len(rowset.live) // GROUP):
        changed = live = 0
        for word in rows(span(rowset.changed, group * GROUP, GROUP), INT):
            changed |= word
        if not changed:
            continue
        if count + GROUP >= len(changes):
            break
        for block in range((group + 1) * GROUP - 1, group * GROUP - 1, -1):
            change, rowset.changed[block], start = rowset.changed[block], 0, rowset.at[block]
            live, closes = live | rowset.live[block], False
            if change and not rowset.live[block]:
                changes[count, 0], changes[count, 2], count = block, 0, count + stored[block]
                stored[block], rowset.at[block], rowset.due[block], closes = False, ABSENT, NEVER, True
                rowset.free[cursor.free], cursor.free = block, cursor.free + 1
            elif change == ROWS_CHANGED:
                changes[count, 0], changes[count, 1], changes[count, 2] = block, start, start + size_of(rowset, block)
                stored[block], closes, count = True, size_of(rowset, block) > REWRITTEN_WORDS, count + 1
            for kind in range(2 * closes):
                cursor.open[kind] *= cursor.open[kind] != block
        changes[count, 0], changes[count, 1] = -1 - group, group * GROUP
        changes[count, 2], count = (group + 1) * GROUP if live else 0, count + 1
    return count


@kernel
def compact(rowset: RowSet, blocks: Ints) -> None:
    """Keep only the blocks of waiting rows, which labels will ask for. ``blocks`` are the arena's, in order."""
    cursor, end = fields(rowset.cursor, CURSOR), 0
    for block in blocks:
        if is_waiting(row_at(rowset, block * ROWS_PER_BLOCK).state):
            start, size = rowset.at[block], size_of(rowset, block)
            if start > end:
                copy(span(rowset.arena, start, size), rowset.arena, end)
            rowset.at[block], end = end, end + size
        else:
            rowset.at[block] = ABSENT
    cursor.used, cursor.open[0], cursor.open[1] = end, 0, 0
