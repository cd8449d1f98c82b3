"""A follower that is told only a policy's name, and runs only that policy."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from hedgerow.jit import Ints, address_of, call, fields, lean, record, rows, span, words, words_at
from hedgerow.paging import cache as c
from hedgerow.paging.follower import FOLLOWER, change_guide, follow
from hedgerow.paging.pages import accesses_of, in_sample
from hedgerow.paging.policies import named
from hedgerow.paging.policy import address
from hedgerow.paging.state import NO_LOG, CacheState, checked

BATCH = 1024  # The most accesses that ``serve_linked`` takes at once.
# Where the kernel finds its arrays, each as an address and a length in words. Passing them all would take longer than
# serving a miss does.
PLACE = (int, 2)
LINKS = record(served=int, kernel=int, follower=PLACE, guide=PLACE, log=PLACE, pages=PLACE, sizes=PLACE)
_INT = np.dtype(np.int64)
_NO_LOCK = nullcontext()


@lean
def serve_linked(links: Ints, accesses: c.Accesses, log: c.Log) -> None:
    """Run the guide, follow it, and add the accesses to the ring of the latest ones."""
    at = fields(links, LINKS)
    guide, guide_log = words_at(at.guide[0], at.guide[1]), rows(words_at(at.log[0], at.log[1]), c.CHANGE)
    fields(guide, c.HEAD).logged = 0
    call(at.kernel, (guide, accesses, 0, len(accesses), guide_log))
    changes = span(guide_log, 0, fields(guide, c.HEAD).logged)
    follow(words_at(at.follower[0], at.follower[1]), accesses, 0, len(accesses), changes, log)
    pages, sizes = rows(words_at(at.pages[0], at.pages[1]), _INT), rows(words_at(at.sizes[0], at.sizes[1]), _INT)
    place = at.served % len(pages)
    for access in accesses:
        if access.size:
            pages[place] = access.page
            if len(sizes):
                sizes[place] = access.size
            place = place + 1 if place + 1 < len(pages) else 0
            at.served += 1


def history_length(pages: int) -> int:
    """The accesses that a ``NamedFollower`` remembers: 32 for each page, falling to 8 where memory counts."""
    return max(8192, min(32 * pages, 2**23), 8 * pages)


class NamedFollower:
    """A cache of ``capacity`` pages, or bytes if it is ``sized``. A new policy is first shown the latest accesses.

    >>> follower = NamedFollower(2, "FIFO")
    >>> follower.run(np.array([1, 2, 1]))
    >>> follower.obey("LRU")
    >>> follower.run(np.array([3, 1]))
    >>> follower.misses
    3.0
    """

    def __init__(self, capacity: int, policy: str, sized: bool = False, saves_bytes: bool = False) -> None:
        self.policy, self.accesses, self.misses, self.missed_bytes = "", 0, 0.0, 0.0
        self._sized, self._saves_bytes, self._rate = sized, saves_bytes, 1.0
        self.follower = CacheState(FOLLOWER, capacity if sized else checked(capacity), sized)
        self.links = np.zeros(words(LINKS), np.int64)
        self._links: Any = self.links.view(LINKS)[0]
        self._pages = np.zeros(history_length(0 if sized else capacity), np.int64)
        self._sizes = np.zeros(len(self._pages) if sized else 0, np.int64)
        self._first = 0  # The ring holds nothing from before this access.
        self.obey(policy)

    def obey(self, policy: str, lock: AbstractContextManager[Any] = _NO_LOCK) -> None:
        """Evict as the named policy would, from now on. Other threads may go on serving, under ``lock``, meanwhile."""
        chosen = named(policy)
        if chosen.name == self.policy:
            return
        with lock:
            past, caught_up = self._since(0), int(self._links["served"])
        guide = CacheState(chosen, int(self.follower.head["capacity"]), self._sized, self._saves_bytes)
        kernel = address(chosen, self._sized)
        guide.run(in_sample(past, self._rate))
        with lock:
            guide.run(self._since(caught_up))
            change_guide(self.follower.words, guide.words, past, NO_LOG)
            self.policy, self._guide, self._links["kernel"] = chosen.name, guide, kernel
            self._link()

    def _since(self, start: int) -> c.Accesses:
        """A copy of the accesses from that one on, as far as they are remembered."""
        served, length = int(self._links["served"]), len(self._pages)
        places = np.arange(max(start, self._first, served - length), served) % length
        accesses = np.zeros(len(places), c.ACCESS)
        accesses["page"], accesses["size"] = self._pages[places], self._sizes[places] if self._sized else 1
        return accesses

    def prepare(self) -> None:
        """Make room for two more batches. Only a cache with sizes needs it."""
        wanted = history_length(int(self.follower.head["resident"]))
        if wanted > 2 * len(self._pages):
            past, served = self._since(0), int(self._links["served"])
            self._first, self._pages, self._sizes = served - len(past), *np.zeros((2, wanted), np.int64)
            places = np.arange(self._first, served) % wanted
            self._pages[places], self._sizes[places] = past["page"], past["size"]
        self._link()

    def _link(self) -> None:
        links = self._links
        for state in (self.follower, self._guide):
            state.reserve(2 * BATCH)
        self._log = np.empty(words(c.CHANGE) * (2 * BATCH + int(self._guide.head["nodes"]) * self._sized))
        links["follower"], links["guide"] = self.follower.place, self._guide.place
        for name, array in {"log": self._log, "pages": self._pages, "sizes": self._sizes}.items():
            links[name] = address_of(array), len(array)

    def halve(self) -> None:
        """Follow shadows whose sample has just been halved."""
        self._rate, self.misses, self.missed_bytes = self._rate / 2, self.misses / 2, self.missed_bytes / 2
        for state in (self.follower, self._guide):
            state.halve(self._rate)
        self._link()

    def run(self, ids: Ints, sizes: Ints | None = None) -> None:
        """Serve accesses, given as ``page_ids``."""
        self.serve(accesses_of(ids, sizes))

    def serve(self, accesses: c.Accesses) -> None:
        while len(accesses):
            if self._sized and self.accesses % BATCH == 0:
                self.prepare()
            batch = accesses[: BATCH - self.accesses % BATCH]
            serve_linked(self.links, batch, NO_LOG)
            self.misses += float(self.follower.head["misses"])
            self.missed_bytes += float(self.follower.head["missed_bytes"])
            self.accesses, accesses = self.accesses + len(batch), accesses[len(batch) :]
