"""GDSF, greedy dual size frequency (Cherkasova 1998): evict the page of lowest priority.

At each use, a page's priority becomes its uses over its size, plus the priority of the page evicted last. That second
term rises as time passes, so pages that are no longer used fall behind. Of equal pages, the least recently used goes.
A new page is admitted first, so a large one may be its own victim.

The pages are in a heap with four children to a slot, which is half as deep as a binary one. A hit only raises a
priority, so the heap hears of it when the page reaches the top.
"""

from typing import Any

import numpy as np

from hedgerow.jit import fields, record, rows
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

SCALE = 1e6  # As in libCacheSim, so that rounding breaks the same ties.
OWN = record(now=int, inflation=float)
PAST = record(priority=float, used_at=int, uses=np.uint32, slot=np.uint32)
ENTRY = record(priority=float, used_at=int, node=int)  # Of the heap.


@c.inlined
def _precedes(entry: Any, priority: float, used_at: int) -> bool:
    return (entry.priority < priority) | ((entry.priority == priority) & (entry.used_at < used_at))


@c.inlined
def _earlier(heap: Any, slot: int, other: int) -> int:
    """Of two slots, the one whose page goes first. A branch here would be mispredicted half of the time."""
    entry = heap[np.uint64(slot)]
    return slot + (other - slot) * _precedes(heap[np.uint64(other)], entry.priority, entry.used_at)


@c.inlined
def _settle(cache: c.Cache, slot: int, node: Any) -> None:
    """Put a node in the heap, which has a hole at ``slot``."""
    heap, past, count = rows(cache.by_slot, ENTRY), rows(cache.by_node, PAST), cache.head.resident
    priority, used_at = past[node].priority, past[node].used_at
    while 4 * slot + 1 < count:
        child, last = 4 * slot + 1, count - 1
        pair = _earlier(heap, child, min(child + 1, last))
        child = _earlier(heap, pair, _earlier(heap, min(child + 2, last), min(child + 3, last)))
        if not _precedes(heap[child], priority, used_at):
            break
        heap[slot] = heap[child]
        past[heap[slot].node].slot, slot = slot, child
    while slot and not _precedes(heap[(slot - 1) >> 2], priority, used_at):
        heap[slot] = heap[(slot - 1) >> 2]
        past[heap[slot].node].slot, slot = slot, (slot - 1) >> 2
    heap[slot].priority, heap[slot].used_at, heap[slot].node, past[node].slot = priority, used_at, node, slot


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    own, past = fields(cache.own, OWN), rows(cache.by_node, PAST)[node]
    own.now += 1
    past.uses = min(past.uses + 1, 2**31)
    past.priority, past.used_at = own.inflation + past.uses * SCALE / access.size, own.now


@c.inlined
def remove(cache: c.Cache, node: Any) -> None:
    slot: Any = np.int64(rows(cache.by_node, PAST)[node].slot)
    c.remove(cache, node)
    if slot < cache.head.resident:
        _settle(cache, slot, np.uint32(rows(cache.by_slot, ENTRY)[cache.head.resident].node))


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    top, past = rows(cache.by_slot, ENTRY)[0], rows(cache.by_node, PAST)
    node = c.admit(cache, access, c.RESIDENT)
    past[node].uses = 0
    hit(cache, node, access)
    _settle(cache, cache.head.resident - 1, node)
    while c.lacks_room(cache, 0):
        if top.used_at == past[top.node].used_at:
            fields(cache.own, OWN).inflation = top.priority
            remove(cache, np.uint32(top.node))
        else:
            _settle(cache, 0, np.uint32(top.node))


POLICY = Policy("GDSF", hit, miss, remove, Shape(own=OWN, by_node=PAST, by_slot=ENTRY))
