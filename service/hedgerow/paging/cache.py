"""What every policy is made of: a table of pages, each in one of a few queues, inside one flat array of words.

A *page* is any cached object. It has a size, which is 1 unless the cache has a budget in bytes. Each page that a cache
knows of has a *node*. The first nodes are not pages: node 0 stands for "absent", and node ``q`` closes the ring of
queue ``q`` and keeps the total size of its pages. Queues below ``RESIDENT`` hold *ghosts*: pages that the policy has
evicted, and remembers.

These are the kernels that work on the array. ``state.py`` allocates it, and stores it by name.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.jit import Ints, Words, compiled, fields, lean, record, rows, span, words
from hedgerow.jit.prefetch import prefetch

ABSENT, GHOST, SECOND_GHOST, RESIDENT = range(4)
LARGE, AHEAD = 10_000, 8  # For `look_ahead`: in nodes, and in accesses.

# A size of 0 deletes the page. The time is in milliseconds, or 0 if it is not known.
ACCESS = record(page=int, size=int, time=int)
# At access number ``at``, the cache evicted ``victim``, or admitted the page asked for, or did both.
CHANGE = record(victim=int, at=np.uint32, evicts=np.uint16, admits=np.uint16)
NODE = record(page=int, older=np.uint32, newer=np.uint32, chain=np.uint32, queue=np.uint16, mark=np.uint16)
HEAD = record(
    capacity=int,
    held=int,  # The total size of the resident pages.
    resident=int,
    known=int,  # With sizes: the resident pages and the ghosts.
    evictions=int,
    used=int,  # Nodes from this one on have never held a page.
    free=int,  # A list of released nodes, linked by `newer`.
    # The fields from here on are not stored.
    sized=int,  # Whether pages have sizes other than 1.
    saves_bytes=int,  # Whether the objective is missed bytes, and not misses.
    misses=int,  # In the latest run.
    missed_bytes=float,
    at=int,
    logged=int,  # How much of the log is filled.
    first_page=int,  # Nodes before this one close queues.
    nodes=int,
    by_node_at=int,  # Where each part of the array starts. The policy's own record follows this header.
    by_slot_at=int,
    sizes_at=int,
    nodes_at=int,
    bucket_bits=int,
    scramble=np.uint64,
)
HEAD_WORDS, NODE_WORDS = words(HEAD), words(NODE)
Accesses = NDArray[Any]  # Of ACCESS records.
Log = NDArray[Any]  # Of CHANGE records.
_LINK, _SIZE = np.dtype(np.uint32), np.dtype(np.int64)

# Without numba's reference counts, which would cost more than the policies do. Only kernels may call these.
inlined = compiled(_nrt=False, forceinline=True, no_cpython_wrapper=True)


class Cache(NamedTuple):
    """A cache's words, seen as their parts. The policy's three parts are laid out by its ``Shape``."""

    head: Any
    own: Words
    by_node: Words
    by_slot: Words
    sized: bool
    sizes: Ints
    nodes: NDArray[Any]
    buckets: NDArray[np.uint32]
    log: Log


@compiled(inline="always")  # numba cannot return a record in a tuple.
def parts(state: Words, log: Log, sized: bool) -> Cache:
    head = fields(state, HEAD)
    buckets_at = head.nodes_at + head.nodes * NODE_WORDS
    return Cache(
        head,
        span(state, HEAD_WORDS, head.by_node_at - HEAD_WORDS),
        span(state, head.by_node_at, head.by_slot_at - head.by_node_at),
        span(state, head.by_slot_at, head.sizes_at - head.by_slot_at),
        sized,
        rows(span(state, head.sizes_at, head.nodes_at - head.sizes_at), _SIZE),
        rows(span(state, head.nodes_at, head.nodes * NODE_WORDS), NODE),
        rows(span(state, buckets_at, (1 << head.bucket_bits) // 2), _LINK),
        log,
    )


@compiled(inline="always")
def unlogged(state: Words) -> Cache:
    return parts(state, rows(span(state, 0, 0), CHANGE), fields(state, HEAD).sized != 0)


@inlined
def _bucket(cache: Cache, page: int) -> Any:
    return (np.uint64(page) * cache.head.scramble) >> np.uint64(64 - cache.head.bucket_bits)


@inlined
def _index(cache: Cache, node: Any) -> None:
    bucket = _bucket(cache, cache.nodes[node].page)
    cache.nodes[node].chain = cache.buckets[bucket]
    cache.buckets[bucket] = node


@lean
def index_all(state: Words) -> None:
    """Fill the empty hash buckets of a cache that has just been loaded."""
    cache = unlogged(state)
    for node in range(cache.head.first_page, cache.head.used):
        if cache.nodes[node].queue != ABSENT:
            _index(cache, np.uint32(node))


@lean
def spare(state: Words) -> int:
    """The free nodes of a cache with sizes. Any access may need one."""
    head = fields(state, HEAD)
    return head.nodes - head.first_page - head.known


@inlined
def find(cache: Cache, page: int) -> Any:
    """The page's node, or node 0, whose queue is ``ABSENT``."""
    node = cache.buckets[_bucket(cache, page)]
    while node and cache.nodes[node].page != page:
        node = cache.nodes[node].chain
    return node


@inlined
def looks_ahead_until(cache: Cache, accesses: Accesses) -> int:
    """Before which access ``look_ahead`` may be called. It pays only in a cache too large for the processor's."""
    return len(accesses) - 2 * AHEAD if cache.head.used > LARGE else 0


@inlined
def look_ahead(cache: Cache, accesses: Accesses, at: int, words_by_node: int) -> None:
    """Fetch the bucket of a later access, and the node of a nearer one."""
    prefetch(cache.buckets, _bucket(cache, accesses[np.uint64(at + 2 * AHEAD)].page))
    node = cache.buckets[_bucket(cache, accesses[np.uint64(at + AHEAD)].page)]
    prefetch(cache.nodes, node)
    if cache.sized:
        prefetch(cache.sizes, node)
    if words_by_node:
        prefetch(cache.by_node, node * words_by_node)


@inlined
def is_resident(cache: Cache, node: Any) -> bool:
    return cache.nodes[node].queue >= RESIDENT


@inlined
def size_of(cache: Cache, node: Any) -> int:
    return cache.sizes[node] if cache.sized else 1


@inlined
def lacks_room(cache: Cache, size: int) -> bool:
    return cache.head.held + size > cache.head.capacity


@inlined
def pages_when_full(cache: Cache) -> int:
    """The capacity in pages. With sizes it is an estimate, from the mean size of those now resident."""
    head = cache.head
    return (
        int(min(head.capacity / max(head.held, 1) * max(head.resident, 1), 2.0**40)) if cache.sized else head.capacity
    )


@inlined
def length(cache: Cache, queue: int) -> int:
    """The total size of a queue's pages."""
    return cache.nodes[queue].page


@inlined
def oldest(cache: Cache, queue: int) -> Any:
    return cache.nodes[queue].newer


@inlined
def newest(cache: Cache, queue: int) -> Any:
    return cache.nodes[queue].older


@inlined
def _unlink(cache: Cache, node: Any) -> None:
    nodes = cache.nodes
    older, newer = nodes[node].older, nodes[node].newer
    nodes[older].newer = newer
    nodes[newer].older = older
    nodes[nodes[node].queue].page -= size_of(cache, node)


@inlined
def _link(cache: Cache, node: Any, queue: int, older: Any, newer: Any) -> None:
    nodes = cache.nodes
    nodes[node].older, nodes[node].newer, nodes[node].queue = older, newer, queue
    nodes[older].newer = node
    nodes[newer].older = node
    nodes[np.uint32(queue)].page += size_of(cache, node)


@inlined
def _append(cache: Cache, node: Any, queue: int) -> None:
    ring = np.uint32(queue)
    _link(cache, node, queue, cache.nodes[ring].older, ring)


@inlined
def move(cache: Cache, node: Any, queue: int) -> None:
    """Make a node the newest of ``queue``."""
    _unlink(cache, node)
    _append(cache, node, queue)


@inlined
def move_to_oldest(cache: Cache, node: Any, queue: int) -> None:
    """Make a node the oldest of ``queue``."""
    _unlink(cache, node)
    _link(cache, node, queue, np.uint32(queue), oldest(cache, queue))


@inlined
def _log(cache: Cache, victim: int, evicts: bool) -> None:
    head = cache.head
    change = cache.log[np.uint64(head.logged)]
    change.victim, change.at, change.evicts, change.admits = victim, head.at, evicts, not evicts
    head.logged += 1


@inlined
def admit(cache: Cache, access: Any, queue: int) -> Any:
    """Make an absent page the newest of ``queue``. Returns its node, unmarked."""
    head = cache.head
    node = np.uint32(head.free)
    if node:
        head.free = cache.nodes[node].newer
    else:
        node = np.uint32(head.used)
        head.used += 1
    cache.nodes[node].page, cache.nodes[node].mark = access.page, 0
    if cache.sized:
        cache.sizes[node] = access.size
    _index(cache, node)
    _append(cache, node, queue)
    head.held += size_of(cache, node)
    head.resident += 1
    if cache.sized:
        head.known += 1
    if len(cache.log):
        if head.logged and cache.log[np.uint64(head.logged - 1)].at == head.at:
            cache.log[np.uint64(head.logged - 1)].admits = True
        else:
            _log(cache, 0, False)
    return node


@inlined
def forget(cache: Cache, node: Any) -> None:
    """Remove a ghost."""
    nodes = cache.nodes
    _unlink(cache, node)
    bucket = _bucket(cache, nodes[node].page)
    before = cache.buckets[bucket]
    if before == node:
        cache.buckets[bucket] = nodes[node].chain
    else:
        while nodes[before].chain != node:
            before = nodes[before].chain
        nodes[before].chain = nodes[node].chain
    nodes[node].queue, nodes[node].newer = ABSENT, cache.head.free
    cache.head.free = node
    if cache.sized:
        cache.head.known -= 1


@inlined
def _release(cache: Cache, node: Any) -> None:
    cache.head.held -= size_of(cache, node)
    cache.head.resident -= 1
    if len(cache.log):
        _log(cache, cache.nodes[node].page, True)


@inlined
def remove(cache: Cache, node: Any) -> None:
    """Take out a resident page, and keep no trace of it."""
    _release(cache, node)
    forget(cache, node)


@inlined
def _expect_to_forget(cache: Cache, node: Any) -> None:
    """Fetch what removing a node will touch. The next to go are the least likely to be in the processor's cache."""
    if cache.head.used > LARGE:
        prefetch(cache.buckets, _bucket(cache, cache.nodes[node].page))
        prefetch(cache.nodes, cache.nodes[node].newer)
        if cache.sized:
            prefetch(cache.sizes, cache.nodes[node].newer)


@inlined
def evict(cache: Cache, node: Any) -> None:
    """Remove a page to make room."""
    cache.head.evictions += 1
    _expect_to_forget(cache, cache.nodes[node].newer)
    remove(cache, node)


@inlined
def evict_to_ghost(cache: Cache, node: Any, queue: int, limit: int) -> None:
    """Evict a page and keep it as the newest ghost of ``queue``, whose total size is at most ``limit``."""
    cache.head.evictions += 1
    _release(cache, node)
    move(cache, node, queue)
    while length(cache, queue) > limit:
        forget(cache, oldest(cache, queue))
        _expect_to_forget(cache, oldest(cache, queue))
