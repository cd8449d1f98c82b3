"""Redis's own policies, with its default settings: ``allkeys-lru``, ``allkeys-lfu`` and ``allkeys-random``.

Redis keeps no queue. For each eviction it scores a few random keys, adds them to a small pool of the best victims seen,
and evicts the best of the pool. LRU scores by idle time, in whole seconds. LFU scores by a logarithmic counter of uses,
which loses one for each idle minute.

Accesses that carry no time are taken to come from a cache that turns over in much more than a second, and much less
than a minute: LRU tells all of them apart, and LFU's counters do not fall.
"""

from typing import Any

import numpy as np

from hedgerow.jit import fields, record, rows
from hedgerow.paging import cache as c
from hedgerow.paging.pages import spread
from hedgerow.paging.policy import Policy, Shape, ignore

SAMPLES = 5  # maxmemory-samples
LOG_FACTOR = 10  # lfu-log-factor
DECAY_SECONDS = 60  # lfu-decay-time
POOL = 16
FIRST_COUNT, LAST_COUNT = 5, 255

# The pool is in order of rising score.
OWN = record(draws=int, second=int, now=int, pooled=int, pool_pages=(int, POOL), pool_scores=(int, POOL))
PAST = record(used_at=int, slot=np.uint32, count=np.uint32)
SLOT = record(node=int)  # The resident pages, side by side, to draw from.


@c.inlined
def _random(own: Any) -> float:
    own.draws += 1
    return (np.uint64(spread(own.draws * 0x2545F4914F6CDD1D)) >> np.uint64(11)) * 2.0**-53


@c.inlined
def _random_node(cache: c.Cache) -> Any:
    return np.uint32(rows(cache.by_slot, SLOT)[int(_random(fields(cache.own, OWN)) * cache.head.resident)].node)


@c.inlined
def _tick(own: Any, access: Any) -> None:
    """``second`` is the latest time seen. ``now`` is LRU's clock: it moves with that, or else with each access."""
    second = max(access.time // 1000, own.second)
    own.now += second - own.second if access.time else 1
    own.second = second


@c.inlined
def _add(cache: c.Cache, access: Any) -> Any:
    """Admit a page. Returns its ``PAST`` record."""
    node = c.admit(cache, access, c.RESIDENT)
    past = rows(cache.by_node, PAST)[node]
    past.slot = cache.head.resident - 1
    rows(cache.by_slot, SLOT)[past.slot].node = node
    return past


@c.inlined
def remove(cache: c.Cache, node: Any) -> None:
    slots, past = rows(cache.by_slot, SLOT), rows(cache.by_node, PAST)
    c.remove(cache, node)
    last = slots[cache.head.resident].node
    slots[past[node].slot].node, past[last].slot = last, past[node].slot


@c.inlined
def _add_to_pool(own: Any, page: int, score: int) -> None:
    """Add a page to the pool, below those of equal score. A full pool loses its lowest."""
    pages, scores, place = own.pool_pages, own.pool_scores, 0
    while place < own.pooled and scores[place] < score:
        place += 1
    if own.pooled < POOL:
        for other in range(own.pooled, place, -1):
            pages[other], scores[other] = pages[other - 1], scores[other - 1]
        own.pooled += 1
    elif place:
        place -= 1
        for other in range(place):
            pages[other], scores[other] = pages[other + 1], scores[other + 1]
    else:
        return
    pages[place], scores[place] = page, score


@c.inlined
def _count(own: Any, past: Any) -> int:
    return max(0, past.count - (own.second // DECAY_SECONDS - past.used_at // DECAY_SECONDS))


@c.inlined
def _score(own: Any, past: Any, by_count: bool) -> int:
    return LAST_COUNT - _count(own, past) if by_count else own.now - past.used_at


@c.inlined
def _make_room(cache: c.Cache, size: int, by_count: bool) -> None:
    """As in Redis, a page in the pool keeps its score even if it is used again."""
    own, past = fields(cache.own, OWN), rows(cache.by_node, PAST)
    while c.lacks_room(cache, size):
        for _ in range(SAMPLES):
            node = _random_node(cache)
            _add_to_pool(own, cache.nodes[node].page, _score(own, past[node], by_count))
        while own.pooled:
            own.pooled -= 1
            victim = c.find(cache, own.pool_pages[own.pooled])
            if victim:
                remove(cache, victim)
                break


@c.inlined
def lru_hit(cache: c.Cache, node: Any, access: Any) -> None:
    own = fields(cache.own, OWN)
    _tick(own, access)
    rows(cache.by_node, PAST)[node].used_at = own.now


@c.inlined
def lru_miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own = fields(cache.own, OWN)
    _tick(own, access)
    _make_room(cache, access.size, False)
    _add(cache, access).used_at = own.now


@c.inlined
def lfu_hit(cache: c.Cache, node: Any, access: Any) -> None:
    own, past = fields(cache.own, OWN), rows(cache.by_node, PAST)[node]
    _tick(own, access)
    count = _count(own, past)
    rises = count < LAST_COUNT and _random(own) * (max(count - FIRST_COUNT, 0) * LOG_FACTOR + 1) < 1
    past.count, past.used_at = count + rises, own.second


@c.inlined
def lfu_miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own = fields(cache.own, OWN)
    _tick(own, access)
    _make_room(cache, access.size, True)
    past = _add(cache, access)
    past.count, past.used_at = FIRST_COUNT, own.second


@c.inlined
def random_miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    while c.lacks_room(cache, access.size):
        remove(cache, _random_node(cache))
    _add(cache, access)


_SHAPE = Shape(own=OWN, by_node=PAST, by_slot=SLOT)
LRU = Policy("allkeys-lru", lru_hit, lru_miss, remove, _SHAPE, trust=30)
LFU = Policy("allkeys-lfu", lfu_hit, lfu_miss, remove, _SHAPE)
RANDOM = Policy("allkeys-random", ignore, random_miss, remove, _SHAPE)
