"""LIRS (Jiang and Zhang, SIGMETRICS 2002).

Pages with a short distance between their last two uses (LIR) fill 99% of the cache; the others (HIR) pass through
the rest. A HIR page that is used again while still in the recency stack takes the place of the oldest LIR page.

The stack is not stored: a page is in it if it was used after the oldest LIR page, which times tell. It keeps at most
as many ghosts as the cache has pages.
"""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c

LIR, HIR = c.RESIDENT, c.RESIDENT + 1
_CLOCK = 0  # The policy's own words are the time of each node's last use. Node 0 is no page, so its word is the clock.


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    used_at, size = cache.own, cache.head.size
    lir_size = size - max(1, size // 100)
    for page in pages:
        node = c.find(cache, page)
        queue = cache.nodes[node].queue
        if queue == LIR:
            c.move(cache, node, LIR)
        else:
            in_stack = node != 0 and used_at[node] > used_at[c.oldest(cache, LIR)]
            target = LIR if in_stack or c.length(cache, LIR) < lir_size else HIR
            if queue == HIR:
                c.move(cache, node, target)
            else:
                if node:
                    c.forget(cache, node)
                if c.is_full(cache):
                    victim = c.oldest(cache, HIR)
                    if used_at[victim] > used_at[c.oldest(cache, LIR)]:
                        c.haunt(cache, victim, c.GHOST, size)
                    else:
                        c.evict(cache, victim)
                node = c.admit(cache, page, target)
            if c.length(cache, LIR) > lir_size:
                c.move(cache, c.oldest(cache, LIR), HIR)
        used_at[_CLOCK] += 1
        used_at[node] = used_at[_CLOCK]
    return 0.0


POLICY = c.Policy("LIRS", run, c.Shape(queues=2, ghosts=1.0, node_words=1))
