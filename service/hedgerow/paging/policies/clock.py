"""CLOCK (Corbató 1968): FIFO, but a page that was hit since the hand last passed gets a second chance."""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c


@c.inlined
def sweep(cache: c.Cache, queue: int) -> None:
    """Evict the first page with no chances left. Each page passed spends one, and goes round again."""
    hand = c.oldest(cache, queue)
    while cache.nodes[hand].mark:
        cache.nodes[hand].mark -= 1
        c.move(cache, hand, queue)
        hand = c.oldest(cache, queue)
    c.evict(cache, hand)


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    for page in pages:
        node = c.find(cache, page)
        if node:
            cache.nodes[node].mark = 1
            continue
        if c.is_full(cache):
            sweep(cache, c.RESIDENT)
        c.admit(cache, page, c.RESIDENT)
    return 0.0


POLICY = c.Policy("CLOCK", run)
