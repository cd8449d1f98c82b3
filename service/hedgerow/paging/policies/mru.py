"""MRU: evict the page used last. It suits loops that are longer than the cache."""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policies import lru
from hedgerow.paging.policy import Policy


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    while c.lacks_room(cache, access.size):
        c.evict(cache, c.newest(cache, c.RESIDENT))
    c.admit(cache, access, c.RESIDENT)


POLICY = Policy("MRU", lru.hit, miss)
