"""The kernel that takes all the shadows, the selector and the follower through a stretch of accesses.

Each shadow runs the whole stretch in turn, as all of them together would not fit in the processor's cache. The selector
and the follower then go through the stretch round by round, reading the logs of the shadows' changes.
"""

import threading
from typing import Any

import numpy as np

from hedgerow.jit import Ints, Words, call, fields, kernel, rows, span, words_at
from hedgerow.jit.prefetch import prefetch
from hedgerow.paging import cache as c
from hedgerow.paging import curve, follower, selector

LONG, LONGEST = 2**14, 2**16  # In accesses.
LINE_WORDS = 8  # In a line of the processor's cache.
_thread = threading.local()


def log_space() -> c.Log:
    """This thread's memory for the logs of a long stretch. It is kept, as the system is slow to map it afresh.

    Only the part that has been written takes up memory: about 16 bytes for each miss of each shadow in one stretch.
    """
    if not hasattr(_thread, "space"):
        _thread.space = np.empty(64 * LONGEST, c.CHANGE)
    return _thread.space


@kernel
def _state(caches: Ints, number: int) -> Words:
    return words_at(caches[number, 0], caches[number, 1])


@kernel
def least_spare(caches: Ints) -> int:
    """How many more accesses all of these caches can certainly serve, if they have sizes."""
    least = LONGEST
    for number in range(len(caches)):
        if caches[number, 0]:
            least = min(least, c.spare(_state(caches, number)))
    return least


@kernel
def _load(state: Words, accesses: int) -> None:
    """Bring a cache into the processor's, if so many accesses will use much of it. Reading in order is far quicker."""
    head = fields(state, c.HEAD)
    if (8 if head.used > c.LARGE else 3) * accesses > head.nodes:
        buckets_at, used = head.nodes_at + head.nodes * c.NODE_WORDS, head.used / head.nodes
        for start, stop, share in (
            (buckets_at, len(state), 1.0),
            (head.by_node_at, head.by_slot_at, used),
            (head.by_slot_at, head.sizes_at, head.resident / head.nodes if head.sized else 1.0),
            (head.sizes_at, head.nodes_at, used),
            (head.nodes_at, buckets_at, used),
        ):
            for at in range(start, start + int(share * (stop - start)), LINE_WORDS):
                prefetch(state, at)


@kernel
def _round_ends(choice: Any, length: int) -> Ints:
    """0, and where each round ends in the stretch. The first and the last round may be partial."""
    ends = np.zeros((max(0, length - choice.round_left) + choice.round_length - 1) // choice.round_length + 2, np.int64)
    for number in range(1, len(ends)):
        ends[number] = min(choice.round_left + (number - 1) * choice.round_length, length)
    return ends


@kernel
def _count_requests(choice: Any, stack_hits: Any, accesses: c.Accesses, with_curve: bool) -> None:
    requests, size = 0, 0.0
    for access in accesses:
        requests += access.size > 0
        size += access.size
    choice.led[choice.leader] += requests
    selector.count(choice, selector.REQUESTS, requests, size)
    if with_curve:
        selector.count(choice, selector.CURVE_REQUESTS, requests, size)
        misses = float(requests)
        for point in range(curve.POINTS):
            misses, size = misses - stack_hits[point, 0], size - stack_hits[point, 1]
            selector.count(choice, selector.CURVE + point, misses, size)


@kernel
def advance(
    state: Words, caches: Ints, accesses: c.Accesses, follower_log: c.Log, space: c.Log
) -> list[tuple[int, int]]:
    """Returns the switches, each as the accesses served so far and the new leader.

    ``state`` is a ``SELECTOR``. A row of ``caches`` is a cache's address, its length and its kernel's address: first
    the shadows, then the follower, and last the curve's stack, or zeros. The shadows' logs go in ``space`` if they fit.
    """
    choice, shadows = fields(state, selector.SELECTOR), len(caches) - 2
    ends, no_log = _round_ends(choice, len(accesses)), rows(span(state, 0, 0), c.CHANGE)
    rounds, most = len(ends) - 1, 2 * len(accesses)
    for number in range(choice.candidates):
        head = fields(_state(caches, number), c.HEAD)
        most += 2 * len(accesses) + head.sized * head.resident
    logs, filled = space if most <= len(space) else np.empty(most, c.CHANGE), 0
    logged = np.zeros((shadows, rounds + 1), np.int64)  # Before each round.
    missed = np.empty((shadows + curve.POINTS, rounds, 2))  # After the shadows' misses, the stack's hits.
    for number in range(shadows):
        shadow, log = _state(caches, number), span(logs, filled, most - filled if number < choice.candidates else 0)
        head = fields(shadow, c.HEAD)
        head.logged, logged[number, 0] = 0, filled
        _load(shadow, len(accesses))
        for at in range(rounds):
            call(caches[number, 2], (shadow, accesses, ends[at], ends[at + 1], log))
            missed[number, at, 0], missed[number, at, 1] = head.misses, head.missed_bytes
            logged[number, at + 1] = filled + head.logged
        filled += head.logged
    with_curve = caches[-1, 0] != 0
    if with_curve:
        _load(_state(caches, shadows + 1), len(accesses))
    for at in range(rounds if with_curve else 0):
        stack = _state(caches, shadows + 1)
        call(caches[-1, 2], (stack, accesses, ends[at], ends[at + 1], no_log))
        hits = fields(span(stack, c.HEAD_WORDS, 0), curve.OWN).hits
        for point in range(curve.POINTS):
            missed[shadows + point, at, 0], missed[shadows + point, at, 1] = hits[point, 0], hits[point, 1]
            hits[point, 0] = hits[point, 1] = 0

    real, switches = _state(caches, shadows), []
    _load(real, len(accesses))
    for at in range(rounds):
        start, stop, leader = ends[at], ends[at + 1], choice.leader
        for number in range(shadows):
            selector.count(choice, number, missed[number, at, 0], missed[number, at, 1])
        log = span(logs, logged[leader, at], logged[leader, at + 1] - logged[leader, at])
        follower.follow(real, accesses, start, stop, log, follower_log)
        selector.count(choice, selector.FOLLOWER, fields(real, c.HEAD).misses, fields(real, c.HEAD).missed_bytes)
        _count_requests(choice, missed[shadows:, at], span(accesses, start, stop - start), with_curve)
        choice.served += stop - start
        choice.round_left -= stop - start
        if not choice.round_left and selector.end_round(choice):
            leader = choice.leader
            ahead = span(logs, logged[leader, at + 1], logged[leader, rounds] - logged[leader, at + 1])
            follower.change_guide(real, _state(caches, leader), accesses, ahead)
            switches.append((choice.served, leader))
    return switches
