"""LFU: evict the page with the fewest uses since it came in, and of those the least recently used.

There is a queue for each count, and counts stop at 256.
"""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c

COUNTS = 256


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    for page in pages:
        node = c.find(cache, page)
        if node:
            c.move(cache, node, min(cache.nodes[node].queue + 1, c.RESIDENT + COUNTS - 1))
            continue
        if c.is_full(cache):
            rarest = c.RESIDENT
            while not c.length(cache, rarest):  # No more steps than the last page admitted has had hits.
                rarest += 1
            c.evict(cache, c.oldest(cache, rarest))
        c.admit(cache, page, c.RESIDENT)
    return 0.0


POLICY = c.Policy("LFU", run, c.Shape(queues=COUNTS))
