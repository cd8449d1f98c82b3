"""SIEVE (Zhang et al., NSDI 2024): a hand moves from old pages to new, and evicts the first that was not hit.

Unlike in CLOCK, the pages that it spares stay where they are, so new pages are the next to be tried.
"""

import numpy as np

from hedgerow.jit import Ints, Words, fields, record, words
from hedgerow.paging import cache as c

OWN = record(hand=int)


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    own = fields(cache.own, OWN)
    for page in pages:
        node = c.find(cache, page)
        if node:
            cache.nodes[node].mark = 1
            continue
        if c.is_full(cache):
            hand = np.uint32(own.hand or c.RESIDENT)
            while hand == c.RESIDENT or cache.nodes[hand].mark:
                cache.nodes[hand].mark = 0
                hand = cache.nodes[hand].newer
            own.hand = cache.nodes[hand].newer
            c.evict(cache, hand)
        c.admit(cache, page, c.RESIDENT)
    return 0.0


POLICY = c.Policy("SIEVE", run, c.Shape(own_words=lambda size: words(OWN)))
