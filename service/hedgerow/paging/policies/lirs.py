"""LIRS (Jiang and Zhang, SIGMETRICS 2002).

Pages with a short distance between their last two uses (LIR) fill 99% of the cache; the others (HIR) pass through
the rest. A HIR page that is used again while still in the recency stack takes the place of the oldest LIR page.

The stack is not stored: a page is in it if it was used after the oldest LIR page, which times tell. It keeps at most
as many ghosts as the cache has pages.
"""

from typing import Any

from hedgerow.jit import fields, record, rows
from hedgerow.paging import cache as c
from hedgerow.paging.policy import Policy, Shape

LIR, HIR = c.RESIDENT, c.RESIDENT + 1
OWN = record(now=int)
PAST = record(used_at=int)


@c.inlined
def _in_stack(cache: c.Cache, node: Any) -> bool:
    past = rows(cache.by_node, PAST)
    return past[node].used_at > past[c.oldest(cache, LIR)].used_at


@c.inlined
def _lir_size(cache: c.Cache) -> int:
    return cache.head.capacity - max(1, cache.head.capacity // 100)


@c.inlined
def _queue_for(cache: c.Cache, node: Any, size: int) -> int:
    """Where a page goes that is not LIR now. Node 0 has never been used, so it is not in the stack."""
    return LIR if _in_stack(cache, node) or c.length(cache, LIR) + size <= _lir_size(cache) else HIR


@c.inlined
def _note_use(cache: c.Cache, node: Any) -> None:
    own = fields(cache.own, OWN)
    own.now += 1
    rows(cache.by_node, PAST)[node].used_at = own.now


@c.inlined
def _demote_surplus(cache: c.Cache) -> None:
    while c.length(cache, LIR) > _lir_size(cache):
        c.move(cache, c.oldest(cache, LIR), HIR)


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    if cache.nodes[node].queue == LIR:
        c.move(cache, node, LIR)
    else:
        c.move(cache, node, _queue_for(cache, node, access.size))
        _demote_surplus(cache)
    _note_use(cache, node)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    queue = _queue_for(cache, ghost, access.size)
    if ghost:
        c.forget(cache, ghost)
    while c.lacks_room(cache, access.size):
        victim = c.oldest(cache, HIR if c.length(cache, HIR) else LIR)
        if _in_stack(cache, victim):
            c.evict_to_ghost(cache, victim, c.GHOST, cache.head.capacity)
        else:
            c.evict(cache, victim)
    _note_use(cache, c.admit(cache, access, queue))
    _demote_surplus(cache)


POLICY = Policy("LIRS", hit, miss, shape=Shape(queues=2, ghosts=1.0, own=OWN, by_node=PAST), adapts=True)
