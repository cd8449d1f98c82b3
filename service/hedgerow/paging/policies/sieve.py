"""SIEVE (Zhang et al., NSDI 2024): a hand moves from old pages to new, and evicts the first that was not hit.

Unlike in CLOCK, the pages that it spares stay where they are, so new pages are the next to be tried.
"""

from typing import Any

import numpy as np

from hedgerow.jit import fields, record
from hedgerow.paging import cache as c
from hedgerow.paging.policies import clock
from hedgerow.paging.policy import Policy, Shape

OWN = record(hand=int)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own = fields(cache.own, OWN)
    while c.lacks_room(cache, access.size):
        hand = np.uint32(own.hand or c.RESIDENT)
        while hand == c.RESIDENT or cache.nodes[hand].mark:
            cache.nodes[hand].mark = 0
            hand = cache.nodes[hand].newer
        own.hand = cache.nodes[hand].newer
        c.evict(cache, hand)
    c.admit(cache, access, c.RESIDENT)


@c.inlined
def remove(cache: c.Cache, node: Any) -> None:
    own = fields(cache.own, OWN)
    if own.hand == node:
        own.hand = cache.nodes[node].newer
    c.remove(cache, node)


POLICY = Policy("SIEVE", clock.hit, miss, remove, Shape(own=OWN))
