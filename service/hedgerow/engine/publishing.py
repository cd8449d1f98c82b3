"""Publishes the regret record of each tenant that has changed, when the driver asks. A crash loses none.

A record costs as much as several events. So a service spreads a *round* of them over its batches, and gives it a small
share of each: under a backlog, the records of many tenants come later, and the predictions hardly do.
"""

import math

import numpy as np

from hedgerow.engine.join import turns
from hedgerow.engine.partition import Partition
from hedgerow.engine.regret import encode_within
from hedgerow.errors import CompilingError
from hedgerow.events.batches import Result

LEAST_TIME, SHARE = 2_000_000, 1 / 16  # A batch publishes for so many nanoseconds, or for this share of its own time.
MOST_BYTES = 32_000_000  # in one batch
REST, LONGEST_REST = 1000, 5 * 10**9  # nanoseconds from one round's start to the next, for each byte and at most
UNRESTED_BYTES = 1_000_000  # After a smaller round, the driver's own pause is enough.


class Publisher:
    """Until a tenant's record is out, a stored note names it."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        notes = dict(partition.store.scan(b"u"))
        self._notes, self._round_notes = list(notes), list[bytes]()
        self._number = max((int.from_bytes(key[1:]) for key in notes), default=0)
        self._unpublished = {code for note in notes.values() for code in np.frombuffer(note, np.int64).tolist()}
        self.round: list[int] = []  # the tenants that are still to be published in the present round, the next last
        self.rounds = self._round_began = self._round_bytes = 0

    def unpublished(self, most: int) -> set[int]:
        """The tenants whose last change is yet to be published, or none if there are more than ``most``."""
        return self._unpublished.union(self.round) if len(self._unpublished) + len(self.round) <= most else set()

    def step(self, changed: set[int], publish: bool, result: Result, began: int) -> None:
        """End a batch. With ``publish`` a round begins, unless one is under way or a large one is recent."""
        news, now = changed - self._unpublished, turns.nanoseconds()
        self._unpublished |= news
        stop = now + max(LEAST_TIME, SHARE * (now - began)) if self._partition.take_turns else math.inf
        if publish and not self.round and self._is_rested(now):
            self.rounds, self._round_began, self._round_bytes = self.rounds + 1, now, 0
            # Those in memory go first, before they are evicted, and in the order in which they lie there.
            self.round = sorted(self._unpublished, key=self._partition.tenants.address_of)
            self._round_notes, self._unpublished, self._notes = self._notes, set(), []
            news = self._go_on(news, result, stop)
            if news:
                self._round_notes.append(self.note(news))
        else:
            if self.round:
                self._go_on(set(), result, stop)
            if news:
                self._notes.append(self.note(news))
        if not self.round:
            for key in self._round_notes:
                self._partition.store.delete(key)
            self._round_notes = []

    def _is_rested(self, now: int) -> bool:
        is_large = self._partition.take_turns and self._round_bytes > UNRESTED_BYTES
        return not is_large or now > self._round_began + min(REST * self._round_bytes, LONGEST_REST)

    def _go_on(self, unnoted: set[int], result: Result, stop: float) -> set[int]:
        """Publish some of the round. Returns those of ``unnoted`` that are left in it."""
        partition, size = self._partition, 0
        while self.round and size < MOST_BYTES and not (size and turns.nanoseconds() > stop):
            code = self.round.pop()
            try:
                tenant = partition.tenants.by_code(code)
            except CompilingError:
                self._unpublished.add(code)
                self._notes.append(self.note({code}))
                continue
            self._unpublished.discard(code)  # This record has what changed since the round began.
            if tenant:
                tenant["noted"] = 0
                record = partition.record_of(tenant)
                partition.overview.enter(tenant, record)
                result.regret.append((tenant.key, text := encode_within(record, partition.record_bytes)))
                size += len(text)
                partition.tenants.trim()
        self._round_bytes += size
        return unnoted and unnoted.intersection(self.round)

    def note(self, codes: set[int]) -> bytes:
        """Store that these tenants are owed a record, for the next start to see."""
        self._number += 1
        self._partition.store.put(key := b"u" + self._number.to_bytes(8), np.fromiter(codes, np.int64).data)
        return key
