"""The log: the journals of all a partition's tenants, in pages that they share.

A batch appends a *record* for each tenant, so it stores a few pages and not a value for each. A record points back to
its tenant's last one, which makes a *chain*. A checkpoint of the tenant ends its chain, with an empty record. Pages are
deleted from the front, up to the start of the oldest chain, and ``overdue`` names the chains that must end for the log
to stay short.

A *position* is a page's number times ``PAGE_WORDS``, plus a word of that page. Where each chain starts and ends is kept
in memory, and found again when the partition opens.
"""

import struct
from collections import deque
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from hedgerow.engine.storage.int_map import IntMap, put_all, swap
from hedgerow.engine.storage.store import LOG_PREFIX, StateStore
from hedgerow.errors import DamagedStateError
from hedgerow.jit import Ints, Words, fields, kernel, record, span, words

PAGE_WORDS = 512  # A page ends with the record that passes this. A long one takes as many numbers as it fills.
SPARE_WORDS, MOST_WORDS = 2**19, 2**30
PER_WEIGHT = 2  # words of the log for each word of the checkpoints that would end all its chains
PACE = 4  # While the log is too long, so many words of checkpoints are asked for with each word that is added.
CHUNK = 1024  # pages read at a time by a pass over all of them

# ``back`` is how far back the tenant's last record lies. A chain's first record has minus its *weight* instead: the
# words of the tenant's state. ``size`` words follow.
RECORD = record(code=int, back=np.int32, size=np.int32)
RECORD_WORDS = words(RECORD)
_RECORD, _KEY = struct.Struct("=qii"), struct.Struct(">cQ")
_WEIGHTS = 2**32


class Log:
    """It keeps to about ``budget`` bytes."""

    def __init__(self, store: StateStore, budget: int) -> None:
        self._store, self._most = store, min(budget // 8, MOST_WORDS)
        self._pages, self._next = deque[int](), 1
        self._firsts: dict[int, int] = {}  # by code, oldest first: a chain's first page times _WEIGHTS, plus its weight
        self._lasts = IntMap()  # by code: the position of a chain's last record
        self._ended: set[int] = set()
        stored = ((_KEY.unpack(key)[1], page) for key, page in store.scan(LOG_PREFIX))
        while chunk := dict(islice(stored, CHUNK)):
            self._index(chunk)
        self._lasts.put(0, 0)
        if len(self._lasts) != len(self._firsts):
            raise DamagedStateError("the first pages of the stored log are missing")
        self._weight, self._owed = sum(first % _WEIGHTS for first in self._firsts.values()), 0

    def has(self, code: int) -> bool:
        return code in self._firsts

    def read(self, code: int) -> bytes:
        """What a tenant's chain holds, from first to last."""
        pieces, position = [], code in self._firsts and self._lasts.get(code)
        while position:
            number, word = divmod(position, PAGE_WORDS)
            page, start = self._store.get(_KEY.pack(LOG_PREFIX, number)), 8 * (word + RECORD_WORDS)
            if page is None:
                raise DamagedStateError(f"the page {number} of the stored log is missing")
            _, back, size = _RECORD.unpack_from(page, 8 * word)
            pieces.append(page[start : start + 8 * size])
            position = position - back if back > 0 else 0
        return b"".join(reversed(pieces))

    def end(self, code: int) -> None:
        """Forget a tenant's chain, if it has one."""
        if code in self._firsts:
            self._lasts.put(code, 0)
            self._weight -= self._firsts.pop(code) % _WEIGHTS
            self._ended.add(code)

    def overdue(self) -> list[int]:
        """The tenants whose chains should end now. They are asked for at the pace at which the log grows."""
        oldest = self._next - min(SPARE_WORDS + PER_WEIGHT * self._weight, self._most) // PAGE_WORDS
        codes: list[int] = []
        if self._pages and self._pages[0] < oldest:
            for code, first in self._firsts.items():
                if first // _WEIGHTS >= oldest:
                    break
                if self._owed <= 0:
                    return codes
                self._owed -= first % _WEIGHTS
                codes.append(code)
        self._owed = 0
        return codes

    def save(self, count: int, records: Words) -> None:
        """End a batch. Up to ``count`` tenants have a record, each filled in as if it were the first of a chain."""
        if self._ended:
            oldest = next(iter(self._firsts.values()), self._next * _WEIGHTS) // _WEIGHTS
            while self._pages and self._pages[0] < oldest:
                self._store.delete(_KEY.pack(LOG_PREFIX, self._pages.popleft()))
            if self._pages:
                ends = b"".join(_RECORD.pack(code, 0, 0) for code in self._ended)
                records = np.concatenate([np.frombuffer(ends), records])
            self._ended = set()
        if len(records):
            self._append(count, records)

    def erase(self, codes: Ints) -> Iterator[None]:
        """Blank all the records of some tenants, whose chains have ended. It yields after each step."""
        numbers = list(self._pages)
        for start in range(0, len(numbers), CHUNK):
            oldest = self._pages[0] if self._pages else self._next
            if keys := [_KEY.pack(LOG_PREFIX, it) for it in numbers[start : start + CHUNK] if it >= oldest]:
                for key, page in zip(keys, self._store.need(keys), strict=True):
                    if blank(copy := np.frombuffer(page).copy(), codes):
                        self._store.put(key, copy.data)
                yield

    def _append(self, count: int, records: Words) -> None:
        new, cuts = np.empty((count, 2), np.int64), np.zeros(len(records) // PAGE_WORDS + 2, np.int64)
        first, (pages, chains) = self._next, link(records, self._next, self._lasts.with_room(count), new, cuts)
        for start, end in pairwise(cuts[: pages + 1].tolist()):
            self._store.put(_KEY.pack(LOG_PREFIX, self._next), records[start:end].data)
            self._add_page(self._next, end - start)
        self._owed += PACE * PAGE_WORDS * (self._next - first)
        for code, first in new[:chains].tolist() if chains else ():
            self._firsts[code], weight = first, first % _WEIGHTS
            self._weight, self._owed = self._weight + weight, self._owed + weight

    def _add_page(self, number: int, size: int) -> None:
        self._pages.append(number)
        self._next = number + max(size // PAGE_WORDS, 1)

    def _index(self, pages: dict[int, memoryview]) -> None:
        stored, sizes = np.frombuffer(bytearray().join(pages.values())), [len(page) // 8 for page in pages.values()]
        starts, page_starts = record_starts(stored), np.cumsum(sizes) - sizes
        heads, page = stored[starts[:, None] + range(RECORD_WORDS)].ravel().view(RECORD), np.array(list(pages))
        place = page_starts.searchsorted(starts, "right") - 1
        positions = page[place] * PAGE_WORDS + starts - page_starts[place]
        put_all(self._lasts.with_room(len(heads)), heads["code"].copy(), positions)
        turning = heads["back"] <= 0
        for (code, back, _), position in zip(heads[turning].tolist(), positions[turning].tolist(), strict=True):
            self._firsts.pop(code, None)
            if back:
                self._firsts[code] = position // PAGE_WORDS * _WEIGHTS - back
            elif self._lasts.get(code) == position:
                self._lasts.put(code, 0)
        for number, size in zip(pages, sizes, strict=True):
            if self._pages and number != self._next:
                raise DamagedStateError(f"the page {self._next} of the stored log is missing")
            self._add_page(number, size)


@kernel
def link(records: Words, number: int, lasts: Ints, new: Ints, cuts: Ints) -> tuple[int, int]:
    """Lay records out in pages from this number on, which end at ``cuts[1:]``, and link each to its tenant's last.

    Each chain that starts gets a row of ``new``, as ``Log._firsts`` has it. Returns the counts of pages and of those.
    """
    at = chains = pages = 0
    while at < len(records):
        head, position = fields(span(records, at, RECORD_WORDS), RECORD), number * PAGE_WORDS + at - cuts[pages]
        if head.size:
            last = swap(lasts, head.code, position)
            if last:
                head.back = position - last
            else:
                new[chains, 0], new[chains, 1], chains = head.code, number * _WEIGHTS - head.back, chains + 1
        at += RECORD_WORDS + head.size
        if at - cuts[pages] >= PAGE_WORDS or at == len(records):
            number, pages = number + (at - cuts[pages]) // PAGE_WORDS, pages + 1
            cuts[pages] = at
    return pages, chains


@kernel
def record_starts(records: Words) -> Ints:
    starts, count, at = np.empty(len(records) // RECORD_WORDS, np.int64), 0, 0
    while at < len(records):
        starts[count], count = at, count + 1
        at += RECORD_WORDS + fields(span(records, at, RECORD_WORDS), RECORD).size
    return starts[:count]


@kernel
def blank(page: Words, codes: Ints) -> bool:
    """Empty the records of the sorted ``codes``, which then belong to nobody. Returns whether there were any."""
    found = False
    for at in record_starts(page):
        head = fields(span(page, at, RECORD_WORDS), RECORD)
        if codes[min(np.searchsorted(codes, head.code), len(codes) - 1)] == head.code:
            head.code, head.back, found = 0, 1, True
            span(page, at + RECORD_WORDS, np.int64(head.size))[:] = 0
    return found
