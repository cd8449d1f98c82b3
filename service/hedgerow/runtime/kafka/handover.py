"""When a record may go to its tenant's shard in memory, rather than by the topic of forwarded records. No I/O.

Shards of one worker commit together, so one can hand a record to another inside a transaction. But that record must
not overtake one that is still in the topic. So the receiver must first have read its partition of the topic past the
last record that any of the worker's shards may have put there.
"""

import math
from collections.abc import Mapping

from hedgerow.runtime.kafka.merge import Merge

_DRAIN_FOR, _DRAIN_EVERY = 0.25, 2.0  # seconds
_MOST_DRAINED = 100_000  # More records than this are a backlog, and are taken in order of time.


class Handover:
    """Offsets are those of each shard's partition of the topic of forwarded records."""

    def __init__(self) -> None:
        self._awaited: dict[int, int] = {}  # by shard: the offset that it must pass
        self.unmarked: set[int] = set()
        """The shards for which that offset is not known. Any record that is now written to them will tell it."""
        self._drained_at = -math.inf

    def joined(self, shards: set[int]) -> None:
        """The worker has gained a shard, and now has these. The last owner may have forwarded to any of them."""
        self._awaited, self._drained_at = {}, -math.inf
        self.unmarked = set(shards) if len(shards) > 1 else set()

    def written(self, shard: int, offset: int) -> None:
        self._awaited[shard] = offset

    def receivers(self, merges: Mapping[int, Merge]) -> set[int]:
        """Those of some shards that may be handed records."""
        return {shard for shard, merge in merges.items() if shard not in self.unmarked and not self._left(shard, merge)}

    def should_drain(self, merges: Mapping[int, Merge], now: float) -> bool:
        """Whether to take only forwarded records for a moment. Steady traffic would otherwise never leave the topic."""
        if not any(it in self.unmarked or 0 < self._left(it, merge) <= _MOST_DRAINED for it, merge in merges.items()):
            return False
        if now > self._drained_at + _DRAIN_EVERY:
            self._drained_at = now
        return now < self._drained_at + _DRAIN_FOR

    def _left(self, shard: int, merge: Merge) -> int:
        return max(self._awaited.get(shard, -1) + 1 - merge.forwarded.position, 0)
