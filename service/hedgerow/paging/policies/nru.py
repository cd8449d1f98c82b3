"""NRU: evict a page whose reference bit is clear, the one that has had it clear the longest.

Any use sets the bit. All bits are cleared when a page must go and every one is set. Traces carry no writes, so there
is no modified bit.
"""

from typing import Any

from hedgerow.jit import fields, record
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

OWN = record(flipped=int)  # Clearing every bit only swaps the roles of the two queues.


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    referenced = c.RESIDENT + fields(cache.own, OWN).flipped
    if cache.nodes[node].queue != referenced:
        c.move(cache, node, referenced)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own = fields(cache.own, OWN)
    while c.lacks_room(cache, access.size):
        if not c.length(cache, c.RESIDENT + 1 - own.flipped):
            own.flipped ^= 1
        c.evict(cache, c.oldest(cache, c.RESIDENT + 1 - own.flipped))
    c.admit(cache, access, c.RESIDENT + own.flipped)


POLICY = Policy("NRU", hit, miss, shape=Shape(queues=2, own=OWN))
