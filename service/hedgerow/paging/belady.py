"""Belady's rule (1966): evict the page whose next use is furthest away. No cache that loads on demand misses less."""

from heapq import heapify, heappop, heappush

import numpy as np

from hedgerow.jit import Ints, kernel


def next_uses(pages: Ints) -> Ints:
    """For each access, the time of the next one to the same page, or ``len(pages)`` if there is none."""
    order = np.argsort(pages, kind="stable")
    ordered = pages[order]
    following = np.full(len(pages), len(pages))
    following[order[:-1]] = np.where(ordered[1:] == ordered[:-1], order[1:], len(pages))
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
