"""LFU: evict the page with the fewest uses since it came in, and of those the least recently used.

There is a queue for each count, and counts stop at 256.
"""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

COUNTS = 256


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    c.move(cache, node, min(cache.nodes[node].queue + 1, c.RESIDENT + COUNTS - 1))


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    rarest = c.RESIDENT
    while c.lacks_room(cache, access.size):
        while not c.length(cache, rarest):
            rarest += 1
        c.evict(cache, c.oldest(cache, rarest))
    c.admit(cache, access, c.RESIDENT)


POLICY = Policy("LFU", hit, miss, shape=Shape(queues=COUNTS))
