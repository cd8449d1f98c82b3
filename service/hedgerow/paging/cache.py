"""What every policy is made of: a table of pages, each in one of a few queues, inside one flat array of words.

The array holds a header, the policy's own words, the nodes and the hash buckets, in that order. The first nodes are
not pages: node 0 stands for "absent", and node ``q`` closes the ring of queue ``q`` and keeps its length. Queues
below ``RESIDENT`` hold ghosts, which a policy remembers but has evicted.
"""

import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow.errors import InputError
from hedgerow.jit import Ints, Words, compiled, fields, record, rows, span, words

ABSENT, GHOST, SECOND_GHOST, RESIDENT = range(4)
LARGEST = 100_000_000  # Nodes are numbered in 32 bits.

HEAD = record(
    size=int,
    resident=int,
    misses=int,
    evictions=int,
    victim=int,  # The page evicted last.
    own_words=int,
    first_page=int,  # Nodes before this one close queues.
    used=int,  # Nodes from this one on have never held a page.
    free=int,  # A list of released nodes, linked by `newer`.
    nodes=int,
    bucket_bits=int,
    scramble=np.uint64,
)
NODE = record(page=int, older=np.uint32, newer=np.uint32, chain=np.uint32, queue=np.uint16, mark=np.uint16)
MISS = record(page=int, victim=int)  # While there is room, the victim is given as the page itself.
Log = NDArray[Any]  # Of MISS records.
HEAD_WORDS, NODE_WORDS = words(HEAD), words(NODE)
_LINK = np.dtype(np.uint32)
# No result depends on the buckets, so each process picks its own hash, and no client can aim pages at one chain.
_SCRAMBLE = secrets.randbits(64) | 1

# Without numba's reference counts, which would cost more than the policies do. Such kernels cannot allocate.
# An inlined one can be called only by other kernels.
lean = compiled(_nrt=False)
inlined = compiled(_nrt=False, forceinline=True, no_cpython_wrapper=True)


class Shape(NamedTuple):
    """The memory that a policy needs."""

    queues: int = 1
    ghosts: float = 0.0  # The most ghosts that it keeps, as a share of the cache size.
    own_words: Callable[[int], int] = lambda size: 0
    node_words: int = 0  # Further words of its own for each node. They follow the others.


class Policy(NamedTuple):
    """A replacement policy.

    ``run(state, pages, log)`` admits each page that it misses, and evicts one for it if the cache is full. Its misses
    go into ``log``, as far as there is room.
    """

    name: str
    run: Callable[[Words, Ints, Log], float]
    shape: Shape = Shape()
    trust: float = 1.0  # Its prior weight: the selector drifts to trusted policies while none does better.


class Cache(NamedTuple):
    """A cache's words, seen as their parts."""

    head: Any
    own: Words
    nodes: NDArray[Any]
    buckets: NDArray[np.uint32]
    log: Log
    misses_before: int


def checked(size: int) -> int:
    if not 1 <= size <= LARGEST:
        raise InputError(f"a cache that is simulated in full holds 1 to {LARGEST:,} pages, not {size:,}", "limit")
    return size


def _sizes(shape: Shape, size: int) -> tuple[int, int, int]:
    nodes = RESIDENT + shape.queues + size + int(shape.ghosts * size) + 2
    return shape.own_words(size) + nodes * shape.node_words, nodes, (3 * nodes).bit_length()


def state_words(shape: Shape, size: int) -> int:
    """The length of the array for a cache of ``size`` pages."""
    own_words, nodes, bucket_bits = _sizes(shape, size)
    return HEAD_WORDS + own_words + nodes * NODE_WORDS + (1 << bucket_bits) // 2


def start(shape: Shape, size: int, state: Words | None = None) -> Words:
    """An empty cache, in new words or in the zeroed ones given."""
    state = np.zeros(state_words(shape, size)) if state is None else state
    head = header(state)
    head["size"], head["scramble"] = size, _SCRAMBLE
    head["own_words"], head["nodes"], head["bucket_bits"] = _sizes(shape, size)
    head["used"] = head["first_page"] = RESIDENT + shape.queues
    rings = _used_nodes(state)
    rings["older"] = rings["newer"] = np.arange(len(rings))
    return state


def header(state: Words) -> Any:
    """In Python: a cache's header. Assigning to its members writes through."""
    return state[:HEAD_WORDS].view(HEAD)[0]


def _used_words(state: Words) -> int:
    head = header(state)
    return int(HEAD_WORDS + head["own_words"] + head["used"] * NODE_WORDS)


def _used_nodes(state: Words) -> NDArray[Any]:
    return state[HEAD_WORDS + header(state)["own_words"] : _used_words(state)].view(NODE)


def save(state: Words) -> Words:
    """A copy of all that decides a cache's future: equal histories give equal words, in any process."""
    saved = state[: _used_words(state)].copy()
    header(saved)["scramble"] = 0
    _used_nodes(saved)["chain"] = 0
    return saved


def load(state: Words, saved: Words) -> int:
    """Fill a cache fresh from ``start`` with the one that ``saved`` begins with. Returns the words read."""
    length = _used_words(saved)
    state[:length] = saved[:length]
    header(state)["scramble"] = _SCRAMBLE
    _index_all(state)
    return length


@compiled(inline="always")  # numba cannot return a record in a tuple.
def parts(state: Words, log: Log) -> Cache:
    head = fields(state, HEAD)
    nodes_at = HEAD_WORDS + head.own_words
    buckets_at = nodes_at + head.nodes * NODE_WORDS
    return Cache(
        head,
        span(state, HEAD_WORDS, head.own_words),
        rows(span(state, nodes_at, head.nodes * NODE_WORDS), NODE),
        rows(span(state, buckets_at, (1 << head.bucket_bits) // 2), _LINK),
        log,
        head.misses,
    )


@compiled(inline="always")
def unlogged(state: Words) -> Cache:
    return parts(state, rows(span(state, 0, 0), MISS))


@inlined
def _bucket(cache: Cache, page: int) -> Any:
    return (np.uint64(page) * cache.head.scramble) >> np.uint64(64 - cache.head.bucket_bits)


@inlined
def _index(cache: Cache, node: Any) -> None:
    bucket = _bucket(cache, cache.nodes[node].page)
    cache.nodes[node].chain = cache.buckets[bucket]
    cache.buckets[bucket] = node


@lean
def _index_all(state: Words) -> None:
    cache = unlogged(state)
    for node in range(cache.head.first_page, cache.head.used):
        if cache.nodes[node].queue != ABSENT:
            _index(cache, np.uint32(node))


@inlined
def find(cache: Cache, page: int) -> Any:
    """The page's node, or node 0, whose queue is ``ABSENT``."""
    node = cache.buckets[_bucket(cache, page)]
    while node and cache.nodes[node].page != page:
        node = cache.nodes[node].chain
    return node


@inlined
def is_resident(cache: Cache, node: Any) -> bool:
    return cache.nodes[node].queue >= RESIDENT


@inlined
def is_full(cache: Cache) -> bool:
    return cache.head.resident >= cache.head.size


@inlined
def length(cache: Cache, queue: int) -> int:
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
    nodes[nodes[node].queue].page -= 1


@inlined
def _append(cache: Cache, node: Any, queue: int) -> None:
    nodes = cache.nodes
    last = nodes[queue].older
    nodes[node].older, nodes[node].newer, nodes[node].queue = last, queue, queue
    nodes[last].newer = node
    nodes[queue].older = node
    nodes[queue].page += 1


@inlined
def move(cache: Cache, node: Any, queue: int) -> None:
    """Make a node the newest of ``queue``."""
    _unlink(cache, node)
    _append(cache, node, queue)


@inlined
def admit(cache: Cache, page: int, queue: int) -> Any:
    """Count a miss, and make an absent page the newest of ``queue``. Returns its node, unmarked."""
    head = cache.head
    node = np.uint32(head.free)
    if node:
        head.free = cache.nodes[node].newer
    else:
        node = np.uint32(head.used)
        head.used += 1
    cache.nodes[node].page, cache.nodes[node].mark = page, 0
    _index(cache, node)
    _append(cache, node, queue)
    if head.misses - cache.misses_before < len(cache.log):
        miss = cache.log[np.uint64(head.misses - cache.misses_before)]
        miss.page, miss.victim = page, head.victim if head.evictions else page
    head.resident += 1
    head.misses += 1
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


@inlined
def _count_eviction(cache: Cache, node: Any) -> None:
    cache.head.victim = cache.nodes[node].page
    cache.head.evictions += 1
    cache.head.resident -= 1


@inlined
def evict(cache: Cache, node: Any) -> None:
    """Evict a page and keep no trace of it."""
    _count_eviction(cache, node)
    forget(cache, node)


@inlined
def haunt(cache: Cache, node: Any, queue: int, limit: int) -> None:
    """Evict a page and keep it as the newest ghost of ``queue``, which holds at most ``limit``."""
    _count_eviction(cache, node)
    move(cache, node, queue)
    if length(cache, queue) > limit:
        forget(cache, oldest(cache, queue))
