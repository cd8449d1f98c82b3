"""NRU: evict a page whose reference bit is clear, the one that has had it clear the longest.

Any use sets the bit. All bits are cleared when a page must go and every one is set. Traces carry no writes, so there
is no modified bit.
"""

from hedgerow.jit import Ints, Words, fields, record, words
from hedgerow.paging import cache as c

OWN = record(flipped=int)  # Clearing every bit only swaps the roles of the two queues.


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    own = fields(cache.own, OWN)
    for page in pages:
        referenced, clear = c.RESIDENT + own.flipped, c.RESIDENT + 1 - own.flipped
        node = c.find(cache, page)
        if node:
            if cache.nodes[node].queue == clear:
                c.move(cache, node, referenced)
            continue
        if c.is_full(cache):
            if not c.length(cache, clear):
                own.flipped ^= 1
                referenced, clear = clear, referenced
            c.evict(cache, c.oldest(cache, clear))
        c.admit(cache, page, referenced)
    return 0.0


POLICY = c.Policy("NRU", run, c.Shape(queues=2, own_words=lambda size: words(OWN)))
