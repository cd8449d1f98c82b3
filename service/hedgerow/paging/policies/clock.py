"""CLOCK (Corbató 1968): FIFO, but a page that was hit since the hand last passed gets a second chance."""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy


@c.inlined
def sweep(cache: c.Cache, queue: int) -> None:
    """Evict the first page with no chances left. Each page passed spends one, and goes round again."""
    hand = c.oldest(cache, queue)
    while cache.nodes[hand].mark:
        cache.nodes[hand].mark -= 1
        c.move(cache, hand, queue)
        hand = c.oldest(cache, queue)
    c.evict(cache, hand)


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    cache.nodes[node].mark = 1


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    while c.lacks_room(cache, access.size):
        sweep(cache, c.RESIDENT)
    c.admit(cache, access, c.RESIDENT)


POLICY = Policy("CLOCK", hit, miss)
