"""Belady's rule (1966): evict the page whose next use is furthest away. No cache that loads on demand misses less."""

from heapq import heapify, heappop, heappush

import numpy as np

from hedgerow.jit import Ints, kernel


@kernel
def next_uses(pages: Ints) -> Ints:
    """For each access, the time of the next one to the same page, or ``len(pages)`` if there is none.

    The pages should have been through ``spread``, as their low bits index a table.
    """
    never, mask = len(pages), 1
    while mask < 3 * len(pages) // 2:
        mask = 2 * mask + 1
    following = np.empty(len(pages), np.int64)
    soonest = np.zeros(mask + 1, np.uint32)  # Open addressing, with 0 for empty: no next use is at time 0.
    for now in range(len(pages) - 1, -1, -1):
        place = pages[now] & mask
        while soonest[place] and pages[soonest[place]] != pages[now]:
            place = (place + 1) & mask
        following[now] = soonest[place] or never
        soonest[place] = now
    return following


@kernel
def optimal_misses(following: Ints, size: int) -> int:
    """The fewest misses of a cache of ``size`` pages, given ``next_uses``.

    >>> optimal_misses(next_uses(np.array([1, 2, 3, 4, 1, 2, 5, 1, 2, 3, 4, 5])), 3)
    7
    """
    # A resident page is known by the time of its next use. Times that have passed sink to the bottom of the heap.
    will_hit = np.zeros(len(following) + 1, np.bool_)
    furthest = [0]
    misses = 0
    for now in range(len(following)):
        if not will_hit[now]:
            misses += 1
            if misses > size:
                will_hit[-heappop(furthest)] = False
        will_hit[following[now]] = True
        heappush(furthest, -following[now])
        if len(furthest) > 2 * size:
            furthest = [time for time in furthest if -time > now]
            heapify(furthest)
    return misses
