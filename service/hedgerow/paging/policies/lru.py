"""LRU: evict the page whose last use is the oldest."""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policies import fifo
from hedgerow.paging.policy import Policy


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    c.move(cache, node, c.RESIDENT)


POLICY = Policy("LRU", hit, fifo.miss, trust=30, adapts=True)
