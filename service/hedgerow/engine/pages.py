"""Moves pages of rows between the store and a bounded arena, and keeps their directory. See ``engine.rows``."""

import secrets
from collections.abc import Iterator

import numpy as np

from hedgerow.engine import rows
from hedgerow.engine.rows import ABSENT, CURSOR, NEVER, PAGE_WORDS, ROWS_CHANGED, Book
from hedgerow.engine.storage.store import PAGE_PREFIX, StateStore
from hedgerow.jit import Ints, Words, words

GROUP = 128  # pages whose masks are stored together
CHUNK = 1024  # pages read at a time by a pass over all of them


class Pages:
    """Once the arena is over its budget it is emptied, which costs each page still in use one more read."""

    def __init__(self, table: StateStore, budget: int) -> None:
        self._table, self._budget = table, budget // 8
        masks = {int.from_bytes(key[1:]): np.frombuffer(value, np.int64) for key, value in table.scan(b"l")}
        live = np.zeros(GROUP * (max(masks, default=0) + 1), np.int64)
        for group, mask in masks.items():
            live[group * GROUP : (group + 1) * GROUP] = mask
        cursor, free = np.zeros(words(CURSOR)), np.flatnonzero(live == 0)[:0:-1]
        self.cursor = cursor.view(CURSOR)[0]
        self.cursor["due"], self.cursor["salt"], self.cursor["free"] = NEVER, secrets.randbits(63), len(free)
        self._stored = live != 0
        self.book = Book(
            cursor=cursor,
            arena=np.empty(16 * PAGE_WORDS),
            slots=np.zeros(_slots_for(int(np.bitwise_count(live.view(np.uint64)).sum())), np.int64),
            live=live,
            due=np.full(len(live), NEVER),
            at=np.full(len(live), ABSENT),
            changed=np.zeros(len(live), np.uint8),
            free=_lengthen(free, len(live), 0),
        )
        for pages in _chunks(np.flatnonzero(live)):
            self.load(pages)
            rows.enter_pages(self.book, pages)
            self._empty()

    def load(self, pages: Ints) -> None:
        """Bring pages into the arena."""
        pages = pages[self.book.at[pages] < 0]
        if not len(pages):
            return
        values = self._table.need(_keys(PAGE_PREFIX, pages))
        self._grow_arena(sum(map(len, values)) // 8)
        arena, used, starts = self.book.arena.data.cast("B"), 8 * int(self.cursor["used"]), []
        for value in values:
            starts.append(used // 8)
            arena[used : (used := used + len(value))] = value
        self.book.at[pages], self.cursor["used"] = starts, used // 8

    def fetch(self, keys: Ints) -> None:
        """Bring in the pages that ``rows.find`` will look at for these keys."""
        if len(wanted := rows.want_pages(self.book, keys)):
            self.load(np.sort(wanted))

    def make_room(self, size: int) -> None:
        """See to it that ``rows.has_room`` holds."""
        self._grow_arena(3 * (PAGE_WORDS + size))
        book, count = self.book, len(self.book.live)
        if (slots := _slots_for(int(self.cursor["rows"]))) > len(book.slots):
            self._rehash(slots)
        if (free := int(self.cursor["free"])) < 3:
            stack = np.concatenate([np.arange(2 * count - 1, count - 1, -1), book.free[:free]])
            self.cursor["free"], self._stored = len(stack), _lengthen(self._stored, 2 * count, False)
            self.book = self.book._replace(
                live=_lengthen(book.live, 2 * count, 0),
                due=_lengthen(book.due, 2 * count, NEVER),
                at=_lengthen(book.at, 2 * count, ABSENT),
                changed=_lengthen(book.changed, 2 * count, 0),
                free=_lengthen(stack, 2 * count, 0),
            )

    def overdue(self, most: int) -> Ints:
        """Load and return pages that may hold rows whose deadline the clock has passed."""
        pages = np.flatnonzero(self.book.due < self.cursor["clock"])[:most]
        self.load(pages)
        return pages

    def erase(self, tenant: int) -> list[int]:
        """Remove every trace of a tenant, in one pass over the pages. Returns its early labels' serial numbers."""
        self.save()
        mark, serials = tenant.to_bytes(8, "little"), []
        for pages in _chunks(np.flatnonzero(self.book.live)):
            holding = pages[[mark in bytes(value) for value in self._table.need(_keys(PAGE_PREFIX, pages))]]
            self.load(holding)
            serials += rows.erase(self.book, holding, tenant).tolist()
            self.save()
            self.trim()
        return serials

    def save(self) -> None:
        """Put what has changed in the table, and free the pages that have died."""
        book, table = self.book, self._table
        changed = np.flatnonzero(book.changed.view(bool))
        if not len(changed):
            return
        alive = book.live[changed] != 0
        written = changed[alive & (book.changed[changed] == ROWS_CHANGED)]
        starts = book.at[written]
        ends = starts + book.arena.view(np.int32)[2 * starts + 1]  # PAGE.used
        for key, start, end in zip(_keys(PAGE_PREFIX, written), starts.tolist(), ends.tolist(), strict=True):
            table.put(key, book.arena[start:end].data)
        for group in {page // GROUP for page in changed.tolist()}:
            mask = book.live[group * GROUP : (group + 1) * GROUP]
            if mask.any():
                table.put(b"l" + group.to_bytes(4), mask.data)
            else:
                table.delete(b"l" + group.to_bytes(4))
        book.changed[changed], self._stored[written] = 0, True
        if not alive.all():
            self._release(changed[~alive])

    def trim(self) -> None:
        """Give back memory. Everything must have been saved."""
        if self.cursor["used"] > self._budget:
            self._empty()
            if len(self.book.arena) > 4 * self._budget:
                self.book = self.book._replace(arena=np.empty(2 * self._budget))
        if len(self.book.slots) > 2**16 and 16 * self.cursor["rows"] < len(self.book.slots):
            self._rehash(2 * _slots_for(int(self.cursor["rows"])))

    def words_at(self, start: int) -> Words:
        return self.book.arena[start:]

    def _release(self, dead: Ints) -> None:
        book, free, lanes = self.book, int(self.cursor["free"]), self.cursor["open"]
        for key in _keys(PAGE_PREFIX, dead[self._stored[dead]]):
            self._table.delete(key)
        self._stored[dead], book.at[dead], book.due[dead] = False, ABSENT, NEVER
        book.free[free : free + len(dead)], self.cursor["free"] = dead[::-1], free + len(dead)
        lanes[book.at[lanes] == ABSENT] = 0

    def _empty(self) -> None:
        self.book.at[:], self.cursor["used"], self.cursor["open"] = ABSENT, 0, 0

    def _grow_arena(self, more: int) -> None:
        used = int(self.cursor["used"])
        if used + more > len(self.book.arena):
            arena = np.empty(2 * (used + more))
            arena[:used] = self.book.arena[:used]
            self.book = self.book._replace(arena=arena)

    def _rehash(self, count: int) -> None:
        slots = np.zeros(count, np.int64)
        rows.rehash(self.book.slots, slots)
        self.book = self.book._replace(slots=slots)


def _slots_for(count: int) -> int:
    """The least power of two that keeps the index under three quarters full."""
    return 1 << max(10, (4 * (count + 3) // 3).bit_length())


def _keys(prefix: bytes, numbers: Ints) -> list[bytes]:
    return [prefix + number.to_bytes(4) for number in numbers.tolist()]


def _chunks(pages: Ints) -> Iterator[Ints]:
    return (pages[start : start + CHUNK] for start in range(0, len(pages), CHUNK))


def _lengthen(array: np.ndarray, length: int, fill: int) -> np.ndarray:
    return np.concatenate([array, np.full(length - len(array), fill, array.dtype)])
