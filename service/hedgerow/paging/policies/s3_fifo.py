"""S3-FIFO (Yang et al., SOSP 2023).

New pages pass through a small FIFO, a tenth of the cache. Those hit twice there, and those that return as ghosts,
enter the main queue, a CLOCK that gives up to three chances. While the cache first fills, the small queue's overflow
goes straight to the main one, as in the authors' later version.
"""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policies.clock import sweep
from hedgerow.paging.policy import Policy, Shape

SMALL, MAIN = c.RESIDENT, c.RESIDENT + 1


@c.inlined
def _evict_one(cache: c.Cache, small_size: int) -> None:
    capacity = cache.head.capacity
    if c.length(cache, MAIN) <= capacity - small_size:
        while c.length(cache, SMALL):
            node = c.oldest(cache, SMALL)
            if cache.nodes[node].mark < 2:
                c.evict_to_ghost(cache, node, c.GHOST, capacity * 9 // 10)
                return
            cache.nodes[node].mark = 0
            c.move(cache, node, MAIN)
    sweep(cache, MAIN)


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    cache.nodes[node].mark = min(cache.nodes[node].mark + 1, 3)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    small_size = max(1, cache.head.capacity // 10)
    if ghost:
        c.forget(cache, ghost)
    while c.lacks_room(cache, access.size):
        _evict_one(cache, small_size)
    overflows = not cache.head.evictions and c.length(cache, SMALL) >= small_size
    c.admit(cache, access, MAIN if ghost or overflows else SMALL)


POLICY = Policy("S3-FIFO", hit, miss, shape=Shape(queues=2, ghosts=0.9))
