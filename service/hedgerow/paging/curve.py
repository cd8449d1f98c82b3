"""The miss ratio curve: LRU's misses at several cache sizes, from one pass (Mattson et al. 1970).

A larger LRU cache holds all that a smaller one does. So one cache of the largest size is cut into queues, each ending
where one of the sizes is full, and the queue in which a page is found says which sizes would have hit.
"""

from typing import Any

from hedgerow.jit import fields, record
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

SCALES = (1 / 4, 1 / 2, 1, 2, 4)  # Each is twice the last.
POINTS, LARGEST_SCALE = len(SCALES), 4
OWN = record(hits=(float, (POINTS, 2)))  # For each queue, the hits and their bytes since the reader cleared them.


@c.inlined
def _capacity(cache: c.Cache, point: int) -> int:
    return cache.head.capacity >> (POINTS - 1 - point)


@c.inlined
def _first_queue(cache: c.Cache, size: int) -> int:
    """That of the smallest cache that the page fits."""
    point = 0
    while size > _capacity(cache, point) and point < POINTS - 1:
        point += 1
    return c.RESIDENT + point


@c.inlined
def _push_down(cache: c.Cache) -> None:
    """Move each queue's surplus to the next. With sizes that is quicker in bulk, so the ends swing by ``slack``."""
    held, slack = 0, _capacity(cache, 0) // 16 if cache.sized else 0
    if c.length(cache, c.RESIDENT) <= _capacity(cache, 0) + slack and cache.head.held <= cache.head.capacity + slack:
        return
    for point in range(POINTS):
        queue = c.RESIDENT + point
        while c.length(cache, queue) and held + c.length(cache, queue) > _capacity(cache, point) - slack:
            if point < POINTS - 1:
                c.move(cache, c.oldest(cache, queue), queue + 1)
            else:
                c.evict(cache, c.oldest(cache, queue))
        held += c.length(cache, queue)


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    hits, point = fields(cache.own, OWN).hits, cache.nodes[node].queue - c.RESIDENT
    hits[point, 0] += 1
    hits[point, 1] += access.size
    c.move(cache, node, _first_queue(cache, access.size))
    _push_down(cache)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    c.admit(cache, access, _first_queue(cache, access.size))
    _push_down(cache)


STACK = Policy("curve", hit, miss, shape=Shape(queues=POINTS, own=OWN))
