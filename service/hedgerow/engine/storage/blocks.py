"""Moves blocks of rows between the store and a bounded arena, and keeps their directory. See ``storage.rows``."""

import secrets
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.storage import rows
from hedgerow.engine.storage.rows import ABSENT, BLOCK_WORDS, CURSOR, NEVER, ROWS_CHANGED, RowSet
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import BLOCK_PREFIX, StateStore
from hedgerow.jit import Ints, Words, words

GROUP = 128  # blocks whose masks are stored together
REWRITTEN_WORDS = 256  # A block past this takes no rows from a later batch, which would write it all again.
CHUNK = 1024  # blocks read at a time by a pass over all of them


class Blocks:
    """Once the arena is over its budget it is emptied, which costs each block still in use one more read."""

    def __init__(self, store: StateStore, schemas: Schemas) -> None:
        self._store, self._schemas = store, schemas
        masks = {int.from_bytes(key[1:]): np.frombuffer(value, np.int64) for key, value in store.scan(b"l")}
        live = np.zeros(GROUP * (max(masks, default=0) + 1), np.int64)
        for group, mask in masks.items():
            live[group * GROUP : (group + 1) * GROUP] = mask
        cursor, free = np.zeros(words(CURSOR)), np.flatnonzero(live == 0)[:0:-1]
        self.cursor = cursor.view(CURSOR)[0]
        self.cursor["due"], self.cursor["salt"], self.cursor["free"] = NEVER, secrets.randbits(63), len(free)
        self.cursor["schema"], self._stored = schemas.current, live != 0
        self.rowset = RowSet(
            cursor=cursor,
            arena=np.empty(16 * BLOCK_WORDS),
            slots=np.zeros(_slots_for(int(np.bitwise_count(live.view(np.uint64)).sum())), np.int64),
            live=live,
            due=np.full(len(live), NEVER),
            at=np.full(len(live), ABSENT),
            changed=np.zeros(len(live), np.uint8),
            free=_lengthen(free, len(live), 0),
        )

    def index_stored(self) -> Iterator[Ints]:
        """Build the index, which must be done first. It yields each run of blocks while that is in the arena."""
        for blocks in _chunks(np.flatnonzero(self.rowset.live)):
            self.load(blocks)
            rows.enter_blocks(self.rowset, blocks)
            yield blocks
            self._empty()

    def load(self, blocks: Ints) -> None:
        """Bring blocks into the arena."""
        blocks = blocks[self.rowset.at[blocks] < 0]
        if not len(blocks):
            return
        values = list(map(self._schemas.upgrade_block, self._store.need(_keys(BLOCK_PREFIX, blocks))))
        self._grow_arena(sum(map(len, values)) // 8)
        arena, used, starts = self.rowset.arena.data.cast("B"), 8 * int(self.cursor["used"]), []
        for value in values:
            starts.append(used // 8)
            arena[used : (used := used + len(value))] = value
        self.rowset.at[blocks], self.cursor["used"] = starts, used // 8

    def fetch(self, operations: NDArray[Any]) -> None:
        """Bring in the blocks that ``rows.find`` will look at for these operations."""
        if len(wanted := rows.want_blocks(self.rowset, operations)):
            self.load(np.sort(wanted))

    def make_room(self, size: int) -> None:
        """See to it that ``rows.has_room`` holds."""
        self._grow_arena(3 * (BLOCK_WORDS + size))
        rowset, count = self.rowset, len(self.rowset.live)
        if (slots := _slots_for(int(self.cursor["rows"]))) > len(rowset.slots):
            self._rehash(slots)
        if (free := int(self.cursor["free"])) < 3:
            stack = np.concatenate([np.arange(2 * count - 1, count - 1, -1), rowset.free[:free]])
            self.cursor["free"], self._stored = len(stack), _lengthen(self._stored, 2 * count, False)
            self.rowset = self.rowset._replace(
                live=_lengthen(rowset.live, 2 * count, 0),
                due=_lengthen(rowset.due, 2 * count, NEVER),
                at=_lengthen(rowset.at, 2 * count, ABSENT),
                changed=_lengthen(rowset.changed, 2 * count, 0),
                free=_lengthen(stack, 2 * count, 0),
            )

    def overdue(self, until: int, most: int) -> Ints:
        """Load and return blocks that may hold rows whose deadline is before ``until``."""
        blocks = np.flatnonzero(self.rowset.due < until)[:most]
        self.load(blocks)
        return blocks

    def reconsider(self, blocks: Ints) -> None:
        """Have the next sweep look at these blocks, whatever their deadlines."""
        self.rowset.due[blocks[self.rowset.live[blocks] != 0]] = -NEVER
        self.cursor["due"] = self.rowset.due.min()

    def erase(self, tenants: Ints, first: int) -> tuple[int | None, list[int]]:
        """Remove every trace of some tenants, whose codes are sorted, from a run of blocks that starts at ``first``.

        Returns where the next run starts, or None after the last, and the origins of the early labels that it met.
        """
        self.save()
        holding = blocks = first + np.flatnonzero(self.rowset.live[first:])[:CHUNK]
        if len(tenants) == 1:
            mark = tenants.tobytes()
            holding = blocks[[mark in bytes(value) for value in self._store.need(_keys(BLOCK_PREFIX, blocks))]]
        self.load(holding)
        origins = rows.erase(self.rowset, holding, tenants).tolist()
        self.save()
        return int(blocks[-1]) + 1 if len(blocks) == CHUNK else None, origins

    def save(self) -> None:
        """Put what has changed in the store, and free the blocks that have died."""
        rowset, store = self.rowset, self._store
        changed = np.flatnonzero(rowset.changed.view(bool))
        if not len(changed):
            return
        alive = rowset.live[changed] != 0
        written = changed[alive & (rowset.changed[changed] == ROWS_CHANGED)]
        starts = rowset.at[written]
        ends = starts + rowset.arena.view(np.int32)[2 * starts + 1]  # BLOCK.used
        for key, start, end in zip(_keys(BLOCK_PREFIX, written), starts.tolist(), ends.tolist(), strict=True):
            store.put(key, rowset.arena[start:end].data)
        for group in {block // GROUP for block in changed.tolist()}:
            mask = rowset.live[group * GROUP : (group + 1) * GROUP]
            if mask.any():
                store.put(b"l" + group.to_bytes(4), mask.data)
            else:
                store.delete(b"l" + group.to_bytes(4))
        rowset.changed[changed], self._stored[written] = 0, True
        if not alive.all():
            self._release(changed[~alive])
        filling = self.cursor["open"]
        for block, size in zip(written.tolist(), (ends - starts).tolist(), strict=True) if len(written) < 8 else ():
            if size > REWRITTEN_WORDS:
                filling[filling == block] = 0

    def trim(self, budget: int) -> None:
        """Give back memory, if the arena holds more than so many bytes. Everything must have been saved."""
        if 8 * self.cursor["used"] > budget:
            self._empty()
            if self.rowset.arena.nbytes > 4 * budget:
                self.rowset = self.rowset._replace(arena=np.empty(2 * budget // 8))
        if len(self.rowset.slots) > 2**16 and 16 * self.cursor["rows"] < len(self.rowset.slots):
            self._rehash(2 * _slots_for(int(self.cursor["rows"])))

    def read(self, start: int, size: int) -> Words:
        return self.rowset.arena[start : start + size]

    def _release(self, dead: Ints) -> None:
        rowset, free, filling = self.rowset, int(self.cursor["free"]), self.cursor["open"]
        for key in _keys(BLOCK_PREFIX, dead[self._stored[dead]]):
            self._store.delete(key)
        self._stored[dead], rowset.at[dead], rowset.due[dead] = False, ABSENT, NEVER
        rowset.free[free : free + len(dead)], self.cursor["free"] = dead[::-1], free + len(dead)
        filling[rowset.at[filling] == ABSENT] = 0

    def _empty(self) -> None:
        self.rowset.at[:], self.cursor["used"], self.cursor["open"] = ABSENT, 0, 0

    def _grow_arena(self, more: int) -> None:
        used = int(self.cursor["used"])
        if used + more > len(self.rowset.arena):
            arena = np.empty(2 * (used + more))
            arena[:used] = self.rowset.arena[:used]
            self.rowset = self.rowset._replace(arena=arena)

    def _rehash(self, count: int) -> None:
        slots = np.zeros(count, np.int64)
        rows.rehash(self.rowset.slots, slots)
        self.rowset = self.rowset._replace(slots=slots)


def _slots_for(count: int) -> int:
    """The least power of two that keeps the index under three quarters full."""
    return 1 << max(10, (4 * (count + 3) // 3).bit_length())


def _keys(prefix: bytes, numbers: Ints) -> list[bytes]:
    return [prefix + number.to_bytes(4) for number in numbers.tolist()]


def _chunks(blocks: Ints) -> Iterator[Ints]:
    return (blocks[start : start + CHUNK] for start in range(0, len(blocks), CHUNK))


def _lengthen(array: np.ndarray, length: int, fill: int) -> np.ndarray:
    return np.concatenate([array, np.full(length - len(array), fill, array.dtype)])
