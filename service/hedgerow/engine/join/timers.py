"""Timers: each tenant's deadlines that have an action, in order.

A tenant's timers are a binary heap in memory, rebuilt on start. An entry names a block of rows and a key, which is a
deadline and a serial number. It promises only that none of the tenant's rows in that block has an earlier key, so one
entry serves a whole block, and an entry that is out of date is corrected when it comes to the top.
"""

import heapq
from typing import Any

import numpy as np

from hedgerow.engine.storage.rows import NEVER, ROWS_PER_BLOCK, RowSet, borrow, is_live, is_waiting, row_at
from hedgerow.jit import Ints, address_of, fields, inner, kernel, record, rows, words, words_at
from hedgerow.model.layout import INT

HEAP = record(count=int, room=int, block=int, due=int, serial=int)  # The last three repeat the latest entry.
TIMER = record(due=int, serial=int, block=int)
HEAP_WORDS, TIMER_WORDS = words(HEAP), words(TIMER)
SPARE = 4  # entries that one operation can add


@inner
def heap_of(head: Any) -> Any:
    return fields(words_at(head.timers, HEAP_WORDS), HEAP)


@inner
def entries_of(head: Any) -> Any:
    return rows(words_at(head.timers + 8 * HEAP_WORDS, TIMER_WORDS * heap_of(head).room), TIMER)


@inner
def is_before(due: int, serial: int, other_due: int, other_serial: int) -> bool:
    return due < other_due or (due == other_due and serial < other_serial)


@inner
def put(entry: Any, due: int, serial: int, block: int) -> None:
    entry.due, entry.serial, entry.block = due, serial, block


@inner
def push(head: Any, due: int, serial: int, block: int) -> None:
    heap, entries = heap_of(head), entries_of(head)
    if heap.block == block and not is_before(due, serial, heap.due, heap.serial):
        return
    put(heap, due, serial, block)
    at = heap.count
    heap.count += 1
    while at and is_before(due, serial, entries[(at - 1) // 2].due, entries[(at - 1) // 2].serial):
        parent = entries[(at - 1) // 2]
        put(entries[at], parent.due, parent.serial, parent.block)
        at = (at - 1) // 2
    put(entries[at], due, serial, block)


@inner
def postpone_first(head: Any, due: int, serial: int) -> None:
    """Give the first entry a later key. With ``NEVER`` it is dropped."""
    heap, entries, at = heap_of(head), entries_of(head), 0
    block = entries[0].block
    if heap.block == block:
        heap.block = 0
    if due == NEVER:
        heap.count -= 1
        due, serial, block = entries[heap.count].due, entries[heap.count].serial, entries[heap.count].block
    while 2 * at + 1 < heap.count:
        child = 2 * at + 1
        if child + 1 < heap.count:
            left, right = entries[child], entries[child + 1]
            child += is_before(right.due, right.serial, left.due, left.serial)
        if not is_before(entries[child].due, entries[child].serial, due, serial):
            break
        put(entries[at], entries[child].due, entries[child].serial, entries[child].block)
        at = child
    put(entries[at], due, serial, block)


@kernel
def find_stored(rowset: RowSet, blocks: Ints, retimed: Ints, serials: Ints) -> Ints:
    """The timers of stored rows, as (tenant, due, serial, block).

    The tenants in ``retimed``, which is sorted, changed their deadlines after the questions with those ``serials``.
    What their earlier rows say of deadlines is not believed, so those are looked at as soon as can be.
    """
    rowset, found, count = borrow(rowset), np.empty(4 * ROWS_PER_BLOCK * len(blocks), INT), 0
    for block in blocks:
        for place in range(block * ROWS_PER_BLOCK, (block + 1) * ROWS_PER_BLOCK):
            if not (is_live(rowset, place) and is_waiting(row_at(rowset, place).state)):
                continue
            row = row_at(rowset, place)
            due, serial, at = row.deadline, row.serial + 0, search(retimed, row.tenant)
            if at >= 0 and (serials[at] - serial) % 2**32 < 2**31:
                due = rowset.due[block] = -NEVER
            elif not row.timed:
                continue
            if count and found[count - 4] == row.tenant and found[count - 1] == block:
                if is_before(due, serial, found[count - 3], found[count - 2]):
                    found[count - 3], found[count - 2] = due, serial
            else:
                found[count], found[count + 1], found[count + 2], found[count + 3] = row.tenant, due, serial, block
                count += 4
    return found[:count].copy()


@inner
def search(codes: Ints, code: int) -> int:
    """The place of a code among sorted ones, or -1."""
    low, high = 0, len(codes)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if codes[middle] < code else (low, middle)
    return low if low < len(codes) and codes[low] == code else -1


class Timers:
    """The heaps of one partition by tenant code, and a schedule of when each is next due."""

    def __init__(self) -> None:
        self._heaps: dict[int, Ints] = {}
        self._schedule: list[tuple[int, int]] = []  # (due, code), of which only those in ``_due`` count
        self._due: dict[int, int] = {}

    def restore(self, found: Ints) -> None:
        """Take all that ``find_stored`` gave. A sorted array is a heap."""
        table = found.reshape(-1, 4)
        table = table[np.lexsort(table[:, 2::-1].T)]
        codes, starts = np.unique(table[:, 0], return_index=True)
        for code, entries in zip(codes.tolist(), np.split(table[:, 1:], starts[1:]), strict=False):
            self._replace(code, entries)

    def address(self, code: int) -> int:
        return address_of(self._heaps[code]) if code in self._heaps else 0

    def make_room(self, code: int) -> int:
        """See to it that one more operation's entries fit, and return the heap's address."""
        heap = self._heaps.get(code)
        if heap is not None and heap[0] + SPARE <= heap[1]:
            return address_of(heap)
        return self._replace(code, self._entries(code))

    def reconsider(self, code: int, blocks: Ints) -> int:
        """Have a tenant look at all these blocks before it does anything else. Returns the heap's new address."""
        return self._replace(code, np.column_stack([np.full(len(blocks), -NEVER), np.zeros_like(blocks), blocks]))

    def drop(self, code: int, only_if_empty: bool = False) -> None:
        if code in self._heaps and not (only_if_empty and self._heaps[code][0]):
            del self._heaps[code]
            self._due.pop(code, None)

    def suspend(self, code: int) -> None:
        """Forget a tenant's timers until the next start."""
        if code in self._heaps:
            self._heaps[code][0] = 0

    def schedule(self, code: int) -> None:
        """Call it when a tenant's heap may have changed."""
        if (due := self.first(code)) < self._due.get(code, NEVER):
            self._due[code] = due
            heapq.heappush(self._schedule, (due, code))

    def first(self, code: int) -> int:
        heap = self._heaps.get(code)
        return heap.item(HEAP_WORDS) if heap is not None and heap.item(0) else NEVER

    def any_due(self, until: int) -> bool:
        return bool(self._schedule) and self._schedule[0][0] < until

    def take_due(self, until: int, most: int) -> list[int]:
        """Tenants that may have a deadline before ``until``. They are off the schedule until they are put back."""
        codes: list[int] = []
        while self.any_due(until) and len(codes) < most:
            due, code = heapq.heappop(self._schedule)
            if self._due.get(code) == due:
                del self._due[code]
                codes.append(code)
        return codes

    def first_blocks(self, code: int, most: int) -> Ints:
        """Blocks that the tenant's timers will soon need."""
        return np.unique(self._entries(code)[:most, 2])

    def __bool__(self) -> bool:
        return bool(self._heaps)

    def _entries(self, code: int) -> Ints:
        heap = self._heaps.get(code, np.zeros(HEAP_WORDS, np.int64))
        return heap[HEAP_WORDS:].reshape(-1, TIMER_WORDS)[: heap[0]]

    def _replace(self, code: int, entries: Ints) -> int:
        room = len(entries) + len(entries) // 2 + 2 * SPARE
        heap = self._heaps[code] = np.zeros(HEAP_WORDS + TIMER_WORDS * room, np.int64)
        heap[:2], heap[HEAP_WORDS:][: entries.size] = (len(entries), room), entries.ravel()
        self.schedule(code)
        return address_of(heap)
