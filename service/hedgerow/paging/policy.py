"""What a replacement policy is, and the one loop that runs them all."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from hedgerow.jit import Words, entry_point, lean, record, words
from hedgerow.paging import cache as c

NOTHING = record()


class Shape(NamedTuple):
    """The memory that a policy needs. Its records are stored field by field, and a new field starts at 0."""

    queues: int = 1
    ghosts: float = 0.0  # The most ghosts that it keeps, as a share of the capacity.
    own: np.dtype[Any] = NOTHING  # One record.
    by_node: np.dtype[Any] = NOTHING  # A record for each node.
    by_slot: np.dtype[Any] = NOTHING  # As many records as there can be resident pages, and two more.


class Policy(NamedTuple):
    """A replacement policy, as three inlined kernels.

    ``hit(cache, node, access)`` notes a use of a resident page. ``miss(cache, ghost, access)`` evicts until the page
    fits, and admits it; ``ghost`` is its node, or 0. ``remove(cache, node)`` takes out a page that was deleted.
    """

    name: str
    hit: Callable[..., None]
    miss: Callable[..., None]
    remove: Callable[..., None] = c.remove
    shape: Shape = Shape()
    trust: float = 1.0  # Its prior weight: the selector drifts to trusted policies while none does better.
    adapts: bool = False  # Whether it recovers quickly when the workload turns. Others need a longer record to lead.


@c.inlined
def ignore(cache: c.Cache, node: Any, access: Any) -> None:
    """The ``hit`` of a policy that takes no note of hits."""


@cache
def runner(policy: Policy, sized: bool) -> Callable[[Words, c.Accesses, int, int, c.Log], None]:
    """The kernel that serves ``accesses[start:stop]``, and adds its changes to ``log`` unless that is empty.

    A page that comes with another size is a miss, as the cached copy is stale. One larger than the cache is a miss, and
    is not admitted.
    """
    hit, miss, remove = policy.hit, policy.miss, policy.remove
    words_by_node = words(policy.shape.by_node)

    def run(state: Words, accesses: c.Accesses, start: int, stop: int, log: c.Log) -> None:
        cache, misses, missed_bytes = c.parts(state, log, sized), 0, 0.0
        until = c.looks_ahead_until(cache, accesses)
        for at in range(start, stop):
            if at < until:
                c.look_ahead(cache, accesses, at, words_by_node)
            access = accesses[np.uint64(at)]
            node = c.find(cache, access.page)
            if c.is_resident(cache, node) and c.size_of(cache, node) == access.size:
                hit(cache, node, access)
                continue
            cache.head.at = at
            if c.is_resident(cache, node):
                remove(cache, node)
                node = np.uint32(c.ABSENT)
            if access.size:
                misses += 1
                if sized:
                    missed_bytes += access.size
                if access.size <= cache.head.capacity:
                    miss(cache, node, access)
            elif node:
                c.forget(cache, node)
        cache.head.misses, cache.head.missed_bytes = misses, missed_bytes if sized else misses

    run.__qualname__ += "_sized" if sized else ""
    return lean(run)


@cache
def address(policy: Policy, sized: bool) -> int:
    """Where kernels can ``call`` the policy's runner. It is compiled now."""
    accesses, log = from_dtype(c.ACCESS)[::1], from_dtype(c.CHANGE)[::1]
    return entry_point(runner(policy, sized), types.float64[::1], accesses, types.int64, types.int64, log)
