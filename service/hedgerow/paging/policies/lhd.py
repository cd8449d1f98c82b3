"""LHD, least hit density (Beckmann, Chen and Cidon, NSDI 2018), here with ghosts.

It learns how soon pages come back, given their age and how often they have been used, and evicts the page that
promises the fewest hits for the time it would take up room. Ghosts let it learn about ages that it does not keep.

For each class of page and each band of ages, hits over exposure give a rate of return. A page's density is the best
ratio of expected hits to expected time over all the ages at which one could give up on it (its Gittins index).
"""

from typing import Any

import numpy as np

from hedgerow.jit import Ints, Words, fields, record, rows, span, words
from hedgerow.paging import cache as c

CLASSES = 8
BANDS = 64  # Two for each doubling of age.
CANDIDATES = 32  # Seats that the hand passes for each eviction.
GHOSTS = 2
MEMORY = 50  # Statistics fade over this many cache sizes of accesses.
BURST = 16  # Uses less than this fraction of the cache size apart count as one.

_BAND_STARTS = np.array([2.0 ** (band // 2) * (1 + band % 2 / 2) for band in range(BANDS + 1)])
_BAND_WIDTHS = np.diff(_BAND_STARTS)
# By uses. Class 0 is a page seen once, and class 1 a page seen in a single burst.
_CLASS_OF = np.array([0, 1, 2, 3, 3] + [4] * 4 + [5] * 11 + [6] * 30 + [7])

_TABLE = (float, (CLASSES, BANDS))
_ROW = (float, BANDS)
OWN = record(
    now=int, surveyed=int, hand=int, hits=_TABLE, exposure=_TABLE, density=_TABLE, pooled=_ROW, stays=_ROW, time=_ROW
)
PAST = record(used_at=int, uses=np.uint32, seat=np.uint32)  # By node.
SEAT = record(used_at=int, kind=np.uint32, node=np.uint32)  # The resident pages, side by side for the hand.
_OWN_WORDS, _PAST_WORDS, _SEAT_WORDS = words(OWN), words(PAST), words(SEAT)


@c.inlined
def _band(age: int) -> Any:
    exponent_and_half: Any = np.float32(age + 1).view(np.uint32) >> 22
    return np.uint32(min(exponent_and_half - 2 * 127, BANDS - 1))


@c.lean
def _survey(cache: c.Cache, own: Any, past: Any) -> None:
    """Add the time since the last survey to the exposure of every page and ghost, and let old evidence fade."""
    elapsed = own.now - own.surveyed
    own.surveyed = own.now
    for node in range(cache.head.first_page, cache.head.used):
        if cache.nodes[node].queue != c.ABSENT:
            own.exposure[cache.nodes[node].mark, _band(own.now - past[node].used_at)] += elapsed
    kept = 1 / (1 + elapsed / (MEMORY * max(cache.head.size, 200)))
    for band in range(BANDS):
        hits, exposure = 0.25, 5 * _BAND_WIDTHS[band]  # A weak prior: the older a page, the less likely a hit.
        for kind in range(CLASSES):
            own.hits[kind, band] *= kept
            own.exposure[kind, band] *= kept
            hits += own.hits[kind, band]
            exposure += own.exposure[kind, band]
        own.pooled[band] = hits / exposure


@c.lean
def _rank(own: Any) -> None:
    """Work out the densities. A class with little evidence at some age borrows the rate of all classes together."""
    bands = min(BANDS, _band(own.now) + 3)
    for kind in range(CLASSES):
        for band in range(bands):
            borrowed = 10 * _BAND_WIDTHS[band]
            rate = (own.hits[kind, band] + borrowed * own.pooled[band]) / (own.exposure[kind, band] + borrowed)
            own.stays[band] = np.exp(-rate * _BAND_WIDTHS[band])
            own.time[band] = (1 - own.stays[band]) / rate
        for band in range(bands):
            waiting, time, best = 1.0, 0.0, 0.0
            for last in range(band, bands):
                time += waiting * own.time[last]
                waiting *= own.stays[last]
                if 1 - waiting > best * time:
                    best = (1 - waiting) / time
            own.density[kind, band] = best


@c.inlined
def _least_dense(own: Any, seats: Any) -> int:
    hand, least, choice = own.hand, np.inf, 0
    for _ in range(min(CANDIDATES, len(seats))):
        hand = hand + 1 if hand + 1 < len(seats) else 0
        seat = seats[np.uint32(hand)]
        density = own.density[seat.kind, _band(own.now - seat.used_at)]
        if density < least:
            least, choice = density, hand
    own.hand = hand
    return choice


@c.lean
def run(state: Words, pages: Ints, log: c.Log) -> float:
    cache = c.parts(state, log)
    own, size = fields(cache.own, OWN), cache.head.size
    seats = rows(span(cache.own, _OWN_WORDS, size * _SEAT_WORDS), SEAT)
    past = rows(span(cache.own, _OWN_WORDS + size * _SEAT_WORDS, cache.head.nodes * _PAST_WORDS), PAST)
    for page in pages:
        own.now += 1
        if own.now - own.surveyed > max(size // 2, min(1024, own.now // 8)):
            _survey(cache, own, past)
            _rank(own)
        node = c.find(cache, page)
        uses, kind = 1, 0
        if node:
            age = own.now - past[node].used_at
            own.hits[cache.nodes[node].mark, _band(age)] += 1
            uses = min(past[node].uses + (age * BURST > size), len(_CLASS_OF) - 1)
            kind = _CLASS_OF[uses]
        if not c.is_resident(cache, node):
            if node:
                c.forget(cache, node)
            seat = cache.head.resident
            if c.is_full(cache):
                seat = _least_dense(own, seats)
                c.haunt(cache, seats[seat].node, c.GHOST, GHOSTS * size)
            node = c.admit(cache, page, c.RESIDENT)
            past[node].seat, seats[seat].node = seat, node
        taken = seats[past[node].seat]
        taken.used_at = past[node].used_at = own.now
        taken.kind = cache.nodes[node].mark = kind
        past[node].uses = uses
    return 0.0


POLICY = c.Policy(
    "LHD",
    run,
    c.Shape(ghosts=GHOSTS, own_words=lambda size: _OWN_WORDS + size * _SEAT_WORDS, node_words=_PAST_WORDS),
    trust=30,
)
