"""2Q (Johnson and Shasha, VLDB 1994), the full version with the paper's sizes.

New pages pass through a FIFO of a quarter of the cache, and leave ghosts for half the cache's size. Only a page that
returns as a ghost enters the main LRU queue.
"""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

TRIAL, MAIN = c.RESIDENT, c.RESIDENT + 1


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    if cache.nodes[node].queue == MAIN:
        c.move(cache, node, MAIN)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    capacity = cache.head.capacity
    if ghost:
        c.forget(cache, ghost)
    while c.lacks_room(cache, access.size):
        if c.length(cache, TRIAL) > capacity // 4 or not c.length(cache, MAIN):
            c.evict_to_ghost(cache, c.oldest(cache, TRIAL), c.GHOST, capacity // 2)
        else:
            c.evict(cache, c.oldest(cache, MAIN))
    c.admit(cache, access, MAIN if ghost else TRIAL)


POLICY = Policy("2Q", hit, miss, shape=Shape(queues=2, ghosts=0.5))
