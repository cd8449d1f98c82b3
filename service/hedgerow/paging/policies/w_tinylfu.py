"""W-TinyLFU (Einziger, Friedman and Manes, 2017).

New pages pass through an LRU window. One that leaves it enters the main cache, a segmented LRU, only if it has been
used more often than the page it would replace. Uses are counted in a sketch whose counters are halved as it ages.
"""

from typing import Any

import numpy as np

from hedgerow.jit import Ints, Words, fields, record, rows, span, words
from hedgerow.paging import cache as c

WINDOW, PROBATION, PROTECTED = c.RESIDENT, c.RESIDENT + 1, c.RESIDENT + 2
OWN = record(counted=int)
_OWN_WORDS = words(OWN)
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


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    own, size = fields(cache.own, OWN), cache.head.size
    sketch = rows(span(cache.own, _OWN_WORDS, len(cache.own) - _OWN_WORDS), _WORD)
    window_size = max(1, size // 100)
    protected_size = (size - window_size) * 4 // 5
    for page in pages:
        own.counted += _count(sketch, page)
        if own.counted >= 10 * size:
            own.counted //= 2
            for word in range(len(sketch)):
                sketch[word] = (sketch[word] >> np.uint64(1)) & np.uint64(0x7777777777777777)
        node = c.find(cache, page)
        if node:
            c.move(cache, node, WINDOW if cache.nodes[node].queue == WINDOW else PROTECTED)
            if c.length(cache, PROTECTED) > protected_size:
                c.move(cache, c.oldest(cache, PROTECTED), PROBATION)
            continue
        if c.length(cache, WINDOW) == window_size:
            candidate = c.oldest(cache, WINDOW)
            c.move(cache, candidate, PROBATION)
            if c.is_full(cache):
                rival = c.oldest(cache, PROBATION)
                wins = _uses(sketch, cache.nodes[candidate].page) > _uses(sketch, cache.nodes[rival].page)
                c.evict(cache, rival if wins else candidate)
        c.admit(cache, page, WINDOW)
    return 0.0


POLICY = c.Policy("W-TinyLFU", run, c.Shape(queues=3, own_words=lambda size: _OWN_WORDS + 8 * (size // 2 + 1)))
