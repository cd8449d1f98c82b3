"""FIFO: evict the page that came in first."""

from typing import Any

from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, ignore


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    while c.lacks_room(cache, access.size):
        c.evict(cache, c.oldest(cache, c.RESIDENT))
    c.admit(cache, access, c.RESIDENT)


POLICY = Policy("FIFO", ignore, miss)
