"""S3-FIFO (Yang et al., SOSP 2023).

New pages pass through a small FIFO, a tenth of the cache. Those hit twice there, and those that return as ghosts,
enter the main queue, a CLOCK that gives up to three chances. While the cache first fills, the small queue's overflow
goes straight to the main one, as in the authors' later version.
"""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c
from hedgerow.paging.policies.clock import sweep

SMALL, MAIN = c.RESIDENT, c.RESIDENT + 1


@c.inlined
def _make_room(cache: c.Cache, small_size: int) -> None:
    size = cache.head.size
    if c.length(cache, MAIN) <= size - small_size:
        while c.length(cache, SMALL):
            node = c.oldest(cache, SMALL)
            if cache.nodes[node].mark < 2:
                c.haunt(cache, node, c.GHOST, size * 9 // 10)
                return
            cache.nodes[node].mark = 0
            c.move(cache, node, MAIN)
    sweep(cache, MAIN)


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    small_size = max(1, cache.head.size // 10)
    for page in pages:
        node = c.find(cache, page)
        if c.is_resident(cache, node):
            cache.nodes[node].mark = min(cache.nodes[node].mark + 1, 3)
            continue
        if node:
            c.forget(cache, node)
        if c.is_full(cache):
            _make_room(cache, small_size)
        overflows = not cache.head.evictions and c.length(cache, SMALL) >= small_size
        c.admit(cache, page, MAIN if node or overflows else SMALL)
    return 0.0


POLICY = c.Policy("S3-FIFO", run, c.Shape(queues=2, ghosts=0.9))
