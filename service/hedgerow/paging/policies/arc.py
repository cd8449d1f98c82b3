"""ARC (Megiddo and Modha, FAST 2003).

T1 holds the pages used once and T2 those used again; B1 and B2 are their ghosts. A hit in B1 raises the target length
of T1, and a hit in B2 lowers it.
"""

from typing import Any

from hedgerow.jit import fields, record
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

B1, B2, T1, T2 = c.GHOST, c.SECOND_GHOST, c.RESIDENT, c.RESIDENT + 1
OWN = record(target=float)


@c.inlined
def _trim(cache: c.Cache, size: int) -> None:
    """Before a new page: keep T1 and B1 within the capacity, and all four queues within twice that."""
    capacity = cache.head.capacity
    while c.length(cache, T1) + c.length(cache, B1) + size > capacity:
        if c.length(cache, B1):
            c.forget(cache, c.oldest(cache, B1))
        else:
            c.evict(cache, c.oldest(cache, T1))
    while c.length(cache, B2) and cache.head.held + c.length(cache, B1) + c.length(cache, B2) + size > 2 * capacity:
        c.forget(cache, c.oldest(cache, B2))


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    c.move(cache, node, T2)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own, capacity, queue = fields(cache.own, OWN), cache.head.capacity, cache.nodes[ghost].queue
    if ghost:
        b1, b2 = c.length(cache, B1), c.length(cache, B2)
        step = max(b2 / b1, 1.0) if queue == B1 else -max(b1 / b2, 1.0)
        own.target = min(max(own.target + step * access.size, 0.0), capacity)
        c.forget(cache, ghost)
    else:
        _trim(cache, access.size)
    while c.lacks_room(cache, access.size):
        t1 = c.length(cache, T1)
        if t1 and (t1 > own.target or (queue == B2 and t1 == own.target) or not c.length(cache, T2)):
            c.evict_to_ghost(cache, c.oldest(cache, T1), B1, capacity)
        else:
            c.evict_to_ghost(cache, c.oldest(cache, T2), B2, capacity)
    c.admit(cache, access, T2 if ghost else T1)


POLICY = Policy("ARC", hit, miss, shape=Shape(queues=2, ghosts=1.0, own=OWN), adapts=True)
