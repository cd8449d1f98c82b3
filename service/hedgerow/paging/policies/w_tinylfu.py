"""W-TinyLFU (Einziger, Friedman and Manes, 2017).

New pages pass through an LRU window. One that leaves it enters the main cache, a segmented LRU, only if it has been
used more often than the page it would replace. Uses are counted in a sketch whose counters are halved as it ages.
"""

from typing import Any

import numpy as np

from hedgerow.jit import compiled, fields, record, rows, span
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

WINDOW, PROBATION, PROTECTED = c.RESIDENT, c.RESIDENT + 1, c.RESIDENT + 2
OWN = record(counted=int, doublings=int)
SKETCH = record(counters=(np.uint64, 4))  # Four words of the sketch for each page.
FIRST_WIDTH = 64  # With sizes, the sketch starts at this many pages, and doubles as the cache holds more.
_WORD = np.dtype(np.uint64)
_FULL = np.uint64(15)


@c.inlined
def _counter(sketch: Any, page: int, row: int) -> tuple[Any, Any]:
    """The word and the shift of one of a page's four 4-bit counters. All four lie in one block of eight words."""
    bits = np.uint64(page)
    block = ((bits & np.uint64(0xFFFFFFFF)) * np.uint64(len(sketch) // 8)) >> np.uint64(32)
    place = (bits >> np.uint64(32 + 5 * row)) & np.uint64(31)
    return block * np.uint64(8) + np.uint64(2 * row) + (place >> np.uint64(4)), (place & _FULL) * np.uint64(4)


@c.inlined
def _uses(sketch: Any, page: int) -> Any:
    fewest = _FULL
    for row in range(4):
        word, shift = _counter(sketch, page, row)
        fewest = min(fewest, (sketch[word] >> shift) & _FULL)
    return fewest


@c.inlined
def _count(sketch: Any, page: int) -> bool:
    """Raise the page's smallest counters. Returns whether they had room."""
    uses = _uses(sketch, page)
    if uses == _FULL:
        return False
    for row in range(4):
        word, shift = _counter(sketch, page, row)
        sketch[word] += np.uint64((sketch[word] >> shift) & _FULL == uses) << shift
    return True


@c.inlined
def _width(cache: c.Cache) -> int:
    """The number of pages that the sketch is made for."""
    return FIRST_WIDTH << fields(cache.own, OWN).doublings if cache.sized else cache.head.capacity


@c.inlined
def _sketch_words(cache: c.Cache) -> int:
    return 4 * _width(cache) if cache.sized else 8 * (_width(cache) // 2 + 1)


@compiled(inline="always")  # A kernel that counts no references cannot return an array.
def _sketch(cache: c.Cache) -> Any:
    return rows(span(cache.by_slot, 0, _sketch_words(cache)), _WORD)


@c.inlined
def _widen(cache: c.Cache) -> None:
    """Double the sketch. Each block becomes two equal ones, so that every page keeps its count."""
    fields(cache.own, OWN).doublings += 1
    sketch = _sketch(cache)
    for word in range(len(sketch) - 1, -1, -1):
        sketch[word] = sketch[word // 16 * 8 + word % 8]


@c.inlined
def _note_use(cache: c.Cache, page: int) -> None:
    own, sketch = fields(cache.own, OWN), _sketch(cache)
    own.counted += _count(sketch, page)
    if own.counted >= 10 * _width(cache):
        own.counted //= 2
        for word in range(len(sketch)):
            sketch[word] = (sketch[word] >> np.uint64(1)) & np.uint64(0x7777777777777777)


@c.inlined
def _window_size(cache: c.Cache) -> int:
    return max(1, cache.head.capacity // 100)


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    _note_use(cache, access.page)
    c.move(cache, node, WINDOW if cache.nodes[node].queue == WINDOW else PROTECTED)
    while c.length(cache, PROTECTED) > (cache.head.capacity - _window_size(cache)) * 4 // 5:
        c.move(cache, c.oldest(cache, PROTECTED), PROBATION)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    if cache.sized and cache.head.resident >= 2 * _width(cache):
        _widen(cache)
    _note_use(cache, access.page)
    sketch, nodes = _sketch(cache), cache.nodes
    while c.length(cache, WINDOW) and c.length(cache, WINDOW) + access.size > _window_size(cache):
        candidate = c.oldest(cache, WINDOW)
        c.move(cache, candidate, PROBATION)
        wins = True
        while wins and c.lacks_room(cache, access.size):
            rival = c.oldest(cache, PROBATION)
            wins = _uses(sketch, nodes[candidate].page) > _uses(sketch, nodes[rival].page)
            c.evict(cache, rival if wins else candidate)
    while c.lacks_room(cache, access.size):
        c.evict(cache, c.oldest(cache, PROBATION if c.length(cache, PROBATION) else PROTECTED))
    c.admit(cache, access, WINDOW)


POLICY = Policy("W-TinyLFU", hit, miss, shape=Shape(queues=3, own=OWN, by_slot=SKETCH))
