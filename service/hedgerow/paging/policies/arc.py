"""ARC (Megiddo and Modha, FAST 2003).

T1 holds the pages used once and T2 those used again; B1 and B2 are their ghosts. A hit in B1 raises the target length
of T1, and a hit in B2 lowers it.
"""

from hedgerow.jit import Ints, Words, fields, record, words
from hedgerow.paging import cache as c

B1, B2, T1, T2 = c.GHOST, c.SECOND_GHOST, c.RESIDENT, c.RESIDENT + 1
OWN = record(target=float)


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    own, size = fields(cache.own, OWN), cache.head.size
    for page in pages:
        node = c.find(cache, page)
        if c.is_resident(cache, node):
            c.move(cache, node, T2)
            continue
        queue, t1, b1, b2 = cache.nodes[node].queue, c.length(cache, T1), c.length(cache, B1), c.length(cache, B2)
        if node:
            step = max(b2 / b1, 1.0) if queue == B1 else -max(b1 / b2, 1.0)
            own.target = min(max(own.target + step, 0.0), size)
            c.forget(cache, node)
        elif t1 == size:
            c.evict(cache, c.oldest(cache, T1))
        elif t1 + b1 == size:
            c.forget(cache, c.oldest(cache, B1))
        elif b1 + b2 == size:
            c.forget(cache, c.oldest(cache, B2))
        if c.is_full(cache):
            if t1 and (t1 > own.target or (queue == B2 and t1 == own.target) or t1 == size):
                c.haunt(cache, c.oldest(cache, T1), B1, size)
            else:
                c.haunt(cache, c.oldest(cache, T2), B2, size)
        c.admit(cache, page, T2 if node else T1)
    return 0.0


POLICY = c.Policy("ARC", run, c.Shape(queues=2, ghosts=1.0, own_words=lambda size: words(OWN)))
