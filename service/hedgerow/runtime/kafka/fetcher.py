"""Keeps one shard's sources filled, with one fetch in flight to each broker that leads any of them."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from hedgerow.runtime.kafka.internals.cluster import TROUBLE, Cluster, Place
from hedgerow.runtime.kafka.internals.records import Chunk
from hedgerow.runtime.kafka.merge import Merge, Source
from hedgerow.runtime.kafka.topics import Topics

log = logging.getLogger(__name__)

LONG_WAIT, SHORT_WAIT = 0.5, 0.02  # For new records. It is short while another source may soon need the connection.
_LOST = 1.0  # Seconds after which a delivery that has not reached the agent is fetched again.


class Delivery(NamedTuple):
    """The Faust event: all that one fetch brought for one shard, and the brokers' times before and after."""

    fetcher: "Fetcher"
    node: int
    chunks: dict[Place, Chunk]
    asked: int
    answered: int


class Fetcher:
    def __init__(
        self,
        cluster: Cluster,
        topics: Topics,
        shard: int,
        merge: Merge,
        hand_over: Callable[[int, Delivery], Awaitable[None]],
        arrived: asyncio.Event,
    ) -> None:
        self._cluster, self._topics, self._shard, self._merge = cluster, topics, shard, merge
        self._hand_over, self._arrived = hand_over, arrived
        self._busy_until: dict[int, float] = defaultdict(float)
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: Exception | None = None

    def request(self) -> None:
        """Start the fetches that are wanted and not under way. Raises what an earlier one could not get past."""
        if self._failure:
            raise self._failure
        by_leader: dict[int, list[Source]] = defaultdict(list)
        for source in self._merge.sources.values():
            by_leader[self._cluster.leader(source.place)].append(source)
        now = time.monotonic()
        for node, sources in by_leader.items():
            starts = {source.place: source.end for source in sources if source.has_room}
            if starts and now >= self._busy_until[node]:
                self._busy_until[node] = math.inf
                wait = LONG_WAIT if len(starts) == len(sources) else SHORT_WAIT
                task = asyncio.create_task(self._fetch(node, starts, wait))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    def receive(self, delivery: Delivery) -> None:
        """Called by the agent."""
        try:
            for place, chunk in delivery.chunks.items():
                self._merge.sources[place].add(chunk, delivery.asked, delivery.answered)
        except Exception as error:  # Faust would log it and restart the agent.
            self._failure = error
        self._busy_until[delivery.node] = 0
        self._arrived.set()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _fetch(self, node: int, starts: dict[Place, int], wait: float) -> None:
        try:
            asked = self._cluster.now()
            found = await self._cluster.fetch(starts, wait, ("input", self._shard), self._topics.name("forwarded"))
            chunks = {place: chunk for place, chunk in found.items() if chunk}
            for place in found.keys() - chunks.keys():
                await self._find_start(self._merge.sources[place])
            await self._hand_over(self._shard, Delivery(self, node, chunks, asked, self._cluster.now()))
        except TROUBLE as error:
            log.warning("shard %d cannot fetch, and will try again: %r", self._shard, error)
        except Exception as error:
            self._failure = error
            self._arrived.set()
        if self._busy_until[node] == math.inf:
            self._busy_until[node] = time.monotonic() + _LOST

    async def _find_start(self, source: Source) -> None:
        """The next offset is outside the log."""
        offsets = await self._cluster.log_range(source.place)
        if not offsets.start <= source.end <= offsets.stop:
            if source.end:
                cause = "were deleted unread" if source.end < offsets.start else "are gone, as in a recreated topic"
                message = "records of %s, partition %d, %s: reading goes on from offset %d instead of %d"
                log.error(message, *source.place, cause, offsets.start, source.end)
            source.skip_to(offsets.start)
