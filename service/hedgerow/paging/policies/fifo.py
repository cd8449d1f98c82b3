"""FIFO: evict the page that came in first."""

from hedgerow.jit import Ints, Words
from hedgerow.paging import cache as c


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    for page in pages:
        if not c.find(cache, page):
            if c.is_full(cache):
                c.evict(cache, c.oldest(cache, c.RESIDENT))
            c.admit(cache, page, c.RESIDENT)
    return 0.0


POLICY = c.Policy("FIFO", run)
