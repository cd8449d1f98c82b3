"""LHD, least hit density (Beckmann, Chen and Cidon, NSDI 2018), here with ghosts.

It learns how soon pages come back, given their age and their class, and evicts the page that promises the fewest hits
for the time that it would take up room. Where pages have sizes and misses are what counts, that is divided by the
page's size. Ghosts let it learn about ages that it does not keep. ``hit_density.py`` does the learning.

A page's class has two parts. Its *group* says how often it has been used. Its *variant* says how long the gap before
its last use was, or, for a page seen once, how many new pages had come just before it, which tells a scan.
"""

from typing import Any

import numpy as np

from hedgerow.jit import fields, record, rows, span
from hedgerow.paging import cache as c
from hedgerow.paging.policies.hit_density import BANDS, GROUPS, STATISTICS, band_of, rank
from hedgerow.paging.policy import Policy, Shape

CANDIDATES = 64  # Slots that the hand passes for each eviction. At most 256.
GHOSTS = 4
MEMORY = 50  # Statistics fade over this many cache sizes of accesses.
BURST = 16  # Uses less than this fraction of the cache size apart count as one.
SURVEY = 16  # After so many accesses, the ages of so many pages and ghosts are noted.

# By uses. Group 0 is a page seen once, and group 1 a page seen in a single burst.
_GROUP_OF = np.array([0, 1, 2, 3, 3] + [4] * 4 + [5] * 11 + [6] * 30 + [7])
_DENSITY = np.dtype(np.float32)

OWN = record(**STATISTICS, now=int, ranked_at=int, hand=int, new_in_a_row=int)
PAST = record(used_at=int, uses=np.uint32, slot=np.uint32)
# The resident pages, side by side for the hand. `used_at` wraps, and `per_byte` is 1 over the size.
SLOT = record(used_at=np.uint32, kind=np.uint32, node=np.uint32, per_byte=np.float32)


@c.inlined
def _survey(cache: c.Cache, own: Any) -> None:
    """Add to the exposure of a run of nodes, which stand for all. Each survey starts a golden section further on."""
    past, count = rows(cache.by_node, PAST), cache.head.used - cache.head.first_page
    section = (np.uint64(own.now // SURVEY) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)
    place, weight = np.int64((section * np.uint64(count)) >> np.uint64(32)), max(count, SURVEY)
    for _ in range(min(SURVEY, count)):
        place = place + 1 if place + 1 < count else np.int64(0)
        node = np.uint32(cache.head.first_page + place)
        if cache.nodes[node].queue != c.ABSENT:
            own.exposure[cache.nodes[node].mark, band_of(own.now - past[node].used_at)] += weight


@c.inlined
def _least_dense(cache: c.Cache, own: Any) -> int:
    """The slot to evict. Each candidate's density and place make one integer, so that the search is vectorised."""
    count = min(CANDIDATES, cache.head.resident)
    start = own.hand if own.hand < cache.head.resident else 0
    own.hand, start = start + count, min(start, cache.head.resident - count)
    slots, densities, now = span(rows(cache.by_slot, SLOT), start, count), rows(cache.own, _DENSITY), own.now
    least, by_size = np.int32(2**31 - 1), cache.sized and not cache.head.saves_bytes
    for place in range(count):
        slot = slots[place]
        density = densities[np.uint32(slot.kind * BANDS + band_of((now - slot.used_at) & 0x3FFFFFFF))]
        bits = np.float32(density * slot.per_byte if by_size else density).view(np.int32)
        least = min(least, np.int32(np.int32(bits & np.int32(-256)) | np.int32(place)))
    return start + int(least & 255)


@c.inlined
def _learn(cache: c.Cache, node: Any) -> tuple[int, int]:
    """Count an access to a resident page, a ghost or node 0. Returns the page's uses and its class from now on."""
    own, pages = fields(cache.own, OWN), c.pages_when_full(cache)
    own.now += 1
    if own.now % SURVEY == 0:
        _survey(cache, own)
        # Ranking is slow, and the longer it has learned, the less a few accesses change.
        if own.now - own.ranked_at > max(pages // 8, min(own.now // 8, 1024), min(own.now // 128, 4096)):
            rank(own, 1 / (1 + (own.now - own.ranked_at) / (MEMORY * max(pages, 1000))))
            own.ranked_at = own.now
    if not node:
        own.new_in_a_row += 1
        return 1, GROUPS * ((own.new_in_a_row > 2) + (own.new_in_a_row > 15) + (own.new_in_a_row > 127))
    own.new_in_a_row, past = 0, rows(cache.by_node, PAST)[node]
    age = own.now - past.used_at
    own.hits[cache.nodes[node].mark, band_of(age)] += 1
    uses = min(past.uses + (age * BURST > pages), len(_GROUP_OF) - 1)
    return uses, _GROUP_OF[uses] + GROUPS * ((64 * age > pages) + (4 * age > pages) + (age > 2 * pages))


@c.inlined
def _classify(cache: c.Cache, node: Any, uses: int, kind: int) -> None:
    past = rows(cache.by_node, PAST)[node]
    slot = rows(cache.by_slot, SLOT)[past.slot]
    slot.used_at = past.used_at = fields(cache.own, OWN).now
    slot.kind = cache.nodes[node].mark = kind
    past.uses = uses


@c.inlined
def _close_gap(cache: c.Cache, slot: int) -> None:
    """Move the last resident page into a slot that has just been freed."""
    slots = rows(cache.by_slot, SLOT)
    slots[slot] = slots[cache.head.resident]
    rows(cache.by_node, PAST)[slots[slot].node].slot = slot


@c.inlined
def hit(cache: c.Cache, node: Any, access: Any) -> None:
    uses, kind = _learn(cache, node)
    _classify(cache, node, uses, kind)


@c.inlined
def miss(cache: c.Cache, ghost: Any, access: Any) -> None:
    own, slots = fields(cache.own, OWN), rows(cache.by_slot, SLOT)
    uses, kind = _learn(cache, ghost)
    if ghost:
        c.forget(cache, ghost)
    slot = cache.head.resident
    while c.lacks_room(cache, access.size):
        slot = _least_dense(cache, own)
        c.evict_to_ghost(cache, slots[slot].node, c.GHOST, GHOSTS * cache.head.capacity)
        if c.lacks_room(cache, access.size):
            _close_gap(cache, slot)
    node = c.admit(cache, access, c.RESIDENT)
    rows(cache.by_node, PAST)[node].slot, slots[slot].node = slot, node
    if cache.sized:
        slots[slot].per_byte = 1 / access.size
    _classify(cache, node, uses, kind)


@c.inlined
def remove(cache: c.Cache, node: Any) -> None:
    slot = rows(cache.by_node, PAST)[node].slot
    c.remove(cache, node)
    _close_gap(cache, slot)


POLICY = Policy(
    "LHD", hit, miss, remove, Shape(ghosts=GHOSTS, own=OWN, by_node=PAST, by_slot=SLOT), trust=50, adapts=True
)
