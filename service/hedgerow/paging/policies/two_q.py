"""2Q (Johnson and Shasha, VLDB 1994), the full version with the paper's sizes.

New pages pass through a FIFO of a quarter of the cache, and leave ghosts for half the cache's size. Only a page that
returns as a ghost enters the main LRU queue.
"""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c

TRIAL, MAIN = c.RESIDENT, c.RESIDENT + 1


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    size = cache.head.size
    for page in pages:
        node = c.find(cache, page)
        queue = cache.nodes[node].queue
        if queue == MAIN:
            c.move(cache, node, MAIN)
        elif queue != TRIAL:
            if node:
                c.forget(cache, node)
            if c.is_full(cache):
                if c.length(cache, TRIAL) > size // 4:
                    c.haunt(cache, c.oldest(cache, TRIAL), c.GHOST, size // 2)
                else:
                    c.evict(cache, c.oldest(cache, MAIN))
            c.admit(cache, page, MAIN if node else TRIAL)
    return 0.0


POLICY = c.Policy("2Q", run, c.Shape(queues=2, ghosts=0.5))
