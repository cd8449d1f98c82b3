"""Moves blocks of rows between the store and a bounded arena, and keeps their directory. See ``storage.rows``."""

import secrets
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.storage import arena, rows
from hedgerow.engine.storage.arena import GROUP
from hedgerow.engine.storage.rows import ABSENT, BLOCK_WORDS, CURSOR, NEVER, RowSet
from hedgerow.engine.storage.schemas import Schemas
from hedgerow.engine.storage.store import BLOCK_PREFIX, StateStore
from hedgerow.jit import Ints, Words, words

SPARE_WORDS = 2**17  # The arena is compacted once it has doubled, and grown by so many words.
CHUNK = 1024  # blocks read at a time by a pass over all of them
_KEY = struct.Struct(">cI").pack


class Blocks:
    """Once its waiting rows alone fill its budget the arena is emptied, which costs each of their blocks one read."""

    def __init__(self, store: StateStore, schemas: Schemas) -> None:
        self._store, self._schemas = store, schemas
        self._changes, self._compact_at = np.empty((arena.LISTED, 3), np.int64), SPARE_WORDS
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
        room, used, starts = self.rowset.arena.data.cast("B"), 8 * int(self.cursor["used"]), []
        for value in values:
            starts.append(used // 8)
            room[used : (used := used + len(value))] = value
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
        rowset, store, count = self.rowset, self._store, arena.LISTED
        while count + GROUP >= arena.LISTED:
            count = arena.list_changes(rowset, self._stored, self._changes)
            for number, start, end in self._changes[:count].tolist():
                key = _KEY(BLOCK_PREFIX, number) if number >= 0 else _KEY(b"l", -1 - number)
                if end:
                    store.put(key, (rowset.arena if number >= 0 else rowset.live)[start:end].data)
                else:
                    store.delete(key)

    def trim(self, budget: int) -> None:
        """Keep the arena small, and within so many bytes. Everything must have been saved."""
        if len(self.rowset.slots) > 2**16 and 16 * self.cursor["rows"] < len(self.rowset.slots):
            self._rehash(2 * _slots_for(int(self.cursor["rows"])))
        if (used := int(self.cursor["used"])) < min(self._compact_at, budget // 8):
            return
        blocks = (self.rowset.at >= 0).nonzero()[0]
        arena.compact(self.rowset, blocks[self.rowset.at[blocks].argsort()])
        if 8 * self.cursor["used"] > 0.75 * budget:
            self._empty()
        self._compact_at = 2 * int(self.cursor["used"]) + SPARE_WORDS
        if len(self.rowset.arena) > max(4 * used, budget // 2):
            self.rowset = self.rowset._replace(arena=self.rowset.arena[: 2 * used].copy())

    def read(self, start: int, size: int) -> Words:
        return self.rowset.arena[start : start + size]

    def _empty(self) -> None:
        self.rowset.at[:], self.cursor["used"], self.cursor["open"] = ABSENT, 0, 0

    def _grow_arena(self, more: int) -> None:
        used = int(self.cursor["used"])
        if used + more > len(self.rowset.arena):
            larger = np.empty(2 * (used + more))
            larger[:used] = self.rowset.arena[:used]
            self.rowset = self.rowset._replace(arena=larger)

    def _rehash(self, count: int) -> None:
        slots = np.zeros(count, np.int64)
        rows.rehash(self.rowset.slots, slots)
        self.rowset = self.rowset._replace(slots=slots)


def _slots_for(count: int) -> int:
    """The least power of two that keeps the index under three quarters full."""
    return 1 << max(10, (4 * (count + 3) // 3).bit_length())


def _keys(prefix: bytes, numbers: Ints) -> list[bytes]:
    return [_KEY(prefix, number) for number in numbers.tolist()]


def _chunks(blocks: Ints) -> Iterator[Ints]:
    return (blocks[start : start + CHUNK] for start in range(0, len(blocks), CHUNK))


def _lengthen(array: np.ndarray, length: int, fill: int) -> np.ndarray:
    return np.concatenate([array, np.full(length - len(array), fill, array.dtype)])
