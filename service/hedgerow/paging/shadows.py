"""A shadow cache for each policy, the selector over them, and a follower that obeys it at once."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from hedgerow.jit import Ints, Words, call, fields, kernel, record, span, words
from hedgerow.paging import cache as c
from hedgerow.paging import follower, selector
from hedgerow.paging.pages import sample
from hedgerow.paging.policies import NAMES, POLICIES, entry_points
from hedgerow.paging.selector import COUNT, SELECTOR

FOLLOWER = COUNT  # Its cache comes after the policies'.
_SHAPES = (*(policy.shape for policy in POLICIES), follower.SHAPE)
PROGRESS = record(accesses=int, sampled=int)
_PROGRESS_WORDS, _SELECTOR_WORDS = words(PROGRESS), words(SELECTOR)


@kernel
def _cache(state: Words, starts: Ints, number: int) -> Words:
    return span(state, starts[number], starts[number + 1] - starts[number])


@kernel
def _advance(state: Words, starts: Ints, kernels: Ints, pages: Ints, accesses: int) -> list[tuple[int, int]]:
    """Serve a stretch of pages. Returns the switches, each as the pages served so far and the new leader.

    Each policy runs the whole stretch in turn, as all of them together would not fit in the processor's cache. The
    selector and the follower then go through the logs of their misses.
    """
    progress = fields(state, PROGRESS)
    choice = fields(span(state, _PROGRESS_WORDS, _SELECTOR_WORDS), SELECTOR)
    length, begun = choice.round_length, progress.sampled % choice.round_length
    rounds = (begun + len(pages) + length - 1) // length  # The first and the last may be partial.
    logs = np.empty((COUNT, len(pages)), c.MISS)
    logged = np.zeros((COUNT, rounds + 1), np.int64)  # Before each round.
    for policy in range(COUNT):
        shadow, log = _cache(state, starts, policy), logs[policy]
        before = fields(shadow, c.HEAD).misses
        for number in range(rounds):
            part = _round(pages, number * length - begun, length)
            call(kernels[policy], (shadow, part, span(log, logged[policy, number], len(part))))
            logged[policy, number + 1] = fields(shadow, c.HEAD).misses - before

    real, switches = _cache(state, starts, FOLLOWER), []
    for number in range(rounds):
        part, leader = _round(pages, number * length - begun, length), choice.leader
        for policy in range(COUNT):
            choice.losses[policy] += logged[policy, number + 1] - logged[policy, number]
        log = logs[leader, logged[leader, number] : logged[leader, number + 1]]
        choice.losses[FOLLOWER] += follower.follow(real, part, log)
        progress.sampled += len(part)
        if progress.sampled % length == 0 and selector.end_round(choice):
            leader = choice.leader
            ahead = logs[leader, logged[leader, number + 1] : logged[leader, rounds]]
            follower.change_guide(real, _cache(state, starts, leader), ahead)
            switches.append((progress.sampled, leader))
    progress.accesses += accesses
    return switches


@kernel
def _round(pages: Ints, start: int, length: int) -> Ints:
    """As much of a round as lies in the stretch."""
    return span(pages, max(start, 0), min(start + length, len(pages)) - max(start, 0))


def _layout(size: int) -> list[int]:
    """Where each cache starts, and where the last one ends."""
    lengths = (c.state_words(shape, size) for shape in _SHAPES)
    return list(accumulate(lengths, initial=_PROGRESS_WORDS + _SELECTOR_WORDS))


def bytes_for(shadow_size: int) -> int:
    """The most memory that shadows of this size will ever use."""
    return 8 * _layout(shadow_size)[-1]


class Tally(NamedTuple):
    """Misses over some accesses."""

    accesses: int
    misses: int  # The follower's, the cost of switching included.
    policies: dict[str, int]

    @property
    def best(self) -> str:
        return min(self.policies, key=self.policies.__getitem__)

    @property
    def gain_over_lru(self) -> float:
        return 1 - self.misses / self.policies["LRU"] if self.policies["LRU"] else 0.0


class Switch(NamedTuple):
    """``policy`` leads once ``accesses`` accesses have been served."""

    accesses: int
    policy: str


class Shadows:
    """All the policies at once, for a cache of ``size`` pages. Results do not depend on how accesses are batched.

    A cache of more than ``shadow_size`` pages is scaled down to that size, with a like share of the pages, and its
    misses are estimates.

    >>> shadows = Shadows(100)
    >>> _ = shadows.run(np.arange(10_000) % 120)  # A loop that does not fit.
    >>> shadows.total().policies["LRU"], shadows.total().misses < 2500
    (10000, True)
    """

    def __init__(self, size: int, shadow_size: int | None = None) -> None:
        self.size = size
        self.shadow_size = c.checked(size if shadow_size is None else min(size, shadow_size))
        self.rate = self.shadow_size / size
        self._starts = np.array(_layout(self.shadow_size))
        self._state = np.zeros(self._starts[-1])
        self._progress: Any = self._state[:_PROGRESS_WORDS].view(PROGRESS)[0]
        self._selector: Any = self._state[_PROGRESS_WORDS : self._starts[0]].view(SELECTOR)[0]
        self._caches = [self._state[start:end] for start, end in pairwise(self._starts)]
        self._kernels = entry_points()
        self._stretch = min(max(32 * self.shadow_size, 4096), follower.STRETCH)
        self.follower = self._caches[FOLLOWER]
        selector.start(self._selector, self.shadow_size)
        for shape, state in zip(_SHAPES, self._caches, strict=True):
            c.start(shape, self.shadow_size, state)
        self._heads = [c.header(state) for state in self._caches]

    @property
    def nbytes(self) -> int:
        return self._state.nbytes

    def run(self, ids: Ints) -> list[Switch]:
        """Serve accesses, given as ``page_ids``. With sampling, switches are dated to the end of the batch."""
        pages = sample(ids, self.rate)
        switches = self.serve(pages, len(ids))
        return switches if self.rate == 1 else [Switch(self.accesses, policy) for _, policy in switches[-1:]]

    def serve(self, pages: Ints, accesses: int | None = None) -> list[Switch]:
        """Serve pages that have been through ``spread``: the sample of so many ``accesses``."""
        accesses = len(pages) if accesses is None else accesses
        switches = []
        while accesses or len(pages):
            switches += _advance(self._state, self._starts, self._kernels, pages[: self._stretch], accesses)
            pages, accesses = pages[self._stretch :], 0
        return [Switch(sampled, NAMES[leader]) for sampled, leader in switches]

    @property
    def accesses(self) -> int:
        return int(self._progress["accesses"])

    @property
    def sampled(self) -> int:
        """The accesses that fell in the sample."""
        return int(self._progress["sampled"])

    @property
    def policy(self) -> str:
        """The policy to use now."""
        return NAMES[self._selector["leader"]]

    @property
    def switches(self) -> int:
        return int(self._selector["switches"])

    @property
    def weights(self) -> dict[str, float]:
        return dict(zip(NAMES, self._selector["weights"].tolist(), strict=True))

    def total(self) -> Tally:
        return self._tally(self.accesses, [head["misses"] for head in self._heads])

    def recent(self) -> Tally:
        """Over the epochs that the selector remembers."""
        choice = self._selector
        forgotten = max(0, choice["rounds"] // choice["epoch_rounds"] + 1 - selector.EPOCHS)
        sampled = self.sampled - int(forgotten * choice["epoch_rounds"] * choice["round_length"])
        misses = choice["epochs"].sum(axis=0) + choice["losses"]
        return self._tally(self.accesses * sampled // max(self.sampled, 1), misses.tolist())

    def estimate(self, sampled_misses: int, accesses: int) -> int:
        """Scale up by the sampling rate, not by the accesses sampled, which a few hot pages would throw off."""
        return min(accesses, round(sampled_misses / self.rate))

    def _tally(self, accesses: int, sampled_misses: list[Any]) -> Tally:
        *policies, misses = (self.estimate(int(count), accesses) for count in sampled_misses)
        return Tally(accesses, misses, dict(zip(NAMES, policies, strict=True)))

    def save(self) -> bytes:
        """The whole state. Equal histories give equal bytes."""
        return b"".join([self._state[: self._starts[0]], *map(c.save, self._caches)])  # type: ignore[list-item]

    def load(self, saved: bytes | memoryview) -> None:
        """Take on what ``save`` gave for the same sizes. The bytes are trusted, and no access may have been served."""
        stored, read = np.frombuffer(saved), int(self._starts[0])
        self._state[:read] = stored[:read]
        for state in self._caches:
            read += c.load(state, stored[read:])
