"""The consumer group's offsets, which are for tools that watch the lag. No I/O."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from aiokafka.structs import TopicPartition

Offsets = Mapping[TopicPartition, int]

_EVERY = 1.0  # Seconds between commits of offsets, while some shard is not done with its events.
_MOST_HELD = 60  # The most seconds for which they wait for events that an engine has deferred.


class _Hold(NamedTuple):
    since: float
    offsets: Offsets


class GroupOffsets:
    """An offset is committed once the regret records that cover it are published, so no lag means that all is done.

    A record may be handed to any of the worker's shards. So a shard that takes events holds all the worker's offsets
    where they were, until it has ended a round of regret records that began afterwards.
    """

    def __init__(self) -> None:
        self._holds: dict[tuple[int, int], _Hold] = {}  # by shard and round, the oldest first
        self._deferred_to: dict[int, int] = {}  # by shard: the first round that can cover its deferred events
        self._read: Offsets = {}
        self._committed: Offsets = {}
        self._committed_at = -math.inf

    def join(self, shard: int, now: float) -> None:
        """The shard's last owner may have left regret records unpublished."""
        self._holds = {(shard, 1): _Hold(now, {})} | self._holds

    def leave(self, shard: int) -> None:
        self._holds = {key: hold for key, hold in self._holds.items() if key[0] != shard}
        self._deferred_to.pop(shard, None)

    def is_held_by(self, shard: int) -> bool:
        return any(holder == shard for holder, _ in self._holds)

    def hold(self, shard: int, round: int, now: float) -> None:
        self._holds.setdefault((shard, round), _Hold(now, self._read))

    def defer(self, shard: int, round: int) -> None:
        self._deferred_to[shard] = round

    def release(self, shard: int, round: int, now: float) -> None:
        """The shard has ended this round."""
        is_done = round >= self._deferred_to.get(shard, 0)
        for (holder, wanted), hold in list(self._holds.items()):
            if holder == shard and wanted <= round and (is_done or now > hold.since + _MOST_HELD):
                del self._holds[holder, wanted]

    def advance(self, read: Offsets, now: float, *, published: bool) -> Offsets:
        """Take how far the worker has read with this transaction, and give the offsets for it to commit."""
        self._read = read
        if not published or (self._holds and now < self._committed_at + _EVERY):
            return {}
        done = next(iter(self._holds.values())).offsets if self._holds else read
        done = {partition: offset for partition, offset in done.items() if partition in read}
        if not done or done == self._committed:
            return {}
        self._committed, self._committed_at = done, now
        return done
