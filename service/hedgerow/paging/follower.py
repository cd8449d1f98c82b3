"""The follower: a real cache that obeys a guide, which is a policy's shadow cache, and pays for each change of guide.

It cannot take over the guide's contents, as it loads a page only when that page is asked for. So it keeps its pages in
two queues, those that the guide holds and those that the guide has dropped, and evicts the dropped ones. The guide's
latest victims go first, so that the old guide's pages last as long as they can, should it lead again. Once no dropped
page is left, the follower is the guide's equal.
"""

from typing import Any

import numpy as np

from hedgerow.jit import Words, fields, lean
from hedgerow.paging import cache as c
from hedgerow.paging.policies import fifo
from hedgerow.paging.policy import Policy, Shape, ignore

HELD, DROPPED = c.RESIDENT, c.RESIDENT + 1
# It is run by ``follow``. As a policy, it only deletes pages.
FOLLOWER = Policy("follower", ignore, fifo.miss, shape=Shape(queues=2))


@c.inlined
def _next_victim(follower: c.Cache) -> Any:
    return c.oldest(follower, DROPPED if c.length(follower, DROPPED) else HELD)


@lean
def follow(state: Words, accesses: c.Accesses, start: int, stop: int, guide_log: c.Log, log: c.Log) -> None:
    """Serve ``accesses[start:stop]``, on which the guide made the changes in ``guide_log``.

    A follower with a ``log`` of its own holds a user's values, so it admits even a page that the guide turned away.
    Its log leaves out the pages that were deleted or replaced.
    """
    follower, told, misses, missed_bytes = c.parts(state, log, fields(state, c.HEAD).sized != 0), 0, 0, 0.0
    until = c.looks_ahead_until(follower, accesses)
    for at in range(start, stop):
        if at < until:
            c.look_ahead(follower, accesses, at, 0)
        access = accesses[np.uint64(at)]
        guide_holds = fits = 0 < access.size <= follower.head.capacity
        while told < len(guide_log) and guide_log[told].at == at:
            change = guide_log[told]
            if change.evicts:
                dropped = c.find(follower, change.victim)
                if dropped:
                    c.move_to_oldest(follower, dropped, DROPPED)
            guide_holds = change.admits != 0 or (guide_holds and change.victim != access.page)
            told += 1
        node, queue = c.find(follower, access.page), HELD if guide_holds else DROPPED
        if node and c.size_of(follower, node) == access.size:
            c.move(follower, node, queue)
            continue
        follower.head.at = at
        if node:
            c.remove(c.unlogged(state), node)
        misses += access.size > 0
        missed_bytes += access.size
        if guide_holds or (fits and len(log)):
            while c.lacks_room(follower, access.size):
                c.evict(follower, _next_victim(follower))
            c.admit(follower, access, queue)
    follower.head.misses, follower.head.missed_bytes = misses, missed_bytes


@lean
def change_guide(state: Words, guide_state: Words, accesses: c.Accesses, ahead: c.Log) -> None:
    """Sort the follower's pages by whether a new guide holds them. It has run ahead, and made the changes given."""
    follower, guide = c.unlogged(state), c.unlogged(guide_state)
    nodes = follower.nodes
    for node in range(follower.head.first_page, follower.head.used):
        nodes[node].mark = HELD if c.is_resident(guide, c.find(guide, nodes[node].page)) else DROPPED
    for undone in range(len(ahead) - 1, -1, -1):
        if ahead[undone].admits:
            nodes[c.find(follower, accesses[ahead[undone].at].page)].mark = DROPPED
        if ahead[undone].evicts:
            nodes[c.find(follower, ahead[undone].victim)].mark = HELD
    nodes[c.ABSENT].mark = 0
    dropped = c.length(follower, DROPPED)  # What is left of that queue as it was.
    for _ in range(follower.head.resident):
        node = c.oldest(follower, DROPPED if dropped > 0 else HELD)
        dropped -= c.size_of(follower, node)
        c.move(follower, node, nodes[node].mark)
    for node in range(follower.head.first_page, follower.head.used):
        nodes[node].mark = 0


@lean
def next_victim(state: Words) -> int:
    """A page that the guide has dropped, or else the least recently used."""
    follower = c.unlogged(state)
    return follower.nodes[_next_victim(follower)].page
