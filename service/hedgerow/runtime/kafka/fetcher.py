"""Keeps one shard's sources filled, with one fetch in flight to each broker that leads any of them."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from aiokafka.structs import TopicPartition

from hedgerow.runtime.kafka.formats.registry import RegistryAway
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver, describe
from hedgerow.runtime.kafka.internals.records import Chunk
from hedgerow.runtime.kafka.merge import Merge, Source
from hedgerow.runtime.kafka.topics import Topics

log = logging.getLogger(__name__)

LONG_WAIT, SHORT_WAIT = 0.5, 0.02  # For new records. It is short while another source may soon need the next fetch.
_RETRY_AFTER = 0.2
_ASK_REGISTRY_AFTER = 1.0
_METADATA_AGE = 3.0  # Seconds within which a topic cannot be deleted, created and filled again without a failed fetch.


class Fetcher:
    """`topic_ids` are those of the topics to which the sources' offsets belong. `arrived` is set after each fetch."""

    def __init__(self, topics: Topics, topic_ids: dict[str, bytes], merge: Merge, arrived: asyncio.Event) -> None:
        self._cluster, self._topics, self._topic_ids = topics.cluster, topics, topic_ids
        self._merge, self._arrived = merge, arrived
        self._fetches: dict[int, asyncio.Task[None]] = {}  # by broker
        self._awaited: dict[TopicPartition, float] = {}  # since when each has been asked for without an answer
        self._translations: dict[TopicPartition, asyncio.Task[None]] = {}  # of chunks from foreign topics
        self._registry_errors: dict[TopicPartition, str] = {}
        self._keyed = {topics.name("forwarded"), *(name for name, it in topics.foreign.items() if it.places.needs_keys)}
        self._headers = {*topics.passed_headers}.union(*(it.places.headers for it in topics.foreign.values()))
        self._failed_at, self._last_error = 0.0, ""
        self._fatal: Exception | None = None

    def request(self, within: float = LONG_WAIT) -> None:
        """Start the fetches that are wanted and not under way, to be answered `within` so many seconds.

        Raises what an earlier fetch could not get past.
        """
        if self._fatal:
            raise self._fatal
        by_leader: dict[int, list[Source]] = defaultdict(list)
        for source in self._merge.sources.values():
            by_leader[self._cluster.leader(source.partition)].append(source)
        for node, sources in by_leader.items():
            starts = {it.partition: it.end for it in sources if it.has_room and it.partition not in self._translations}
            if starts and node not in self._fetches:
                wait = min(max(within, SHORT_WAIT), LONG_WAIT) if len(starts) == len(sources) else SHORT_WAIT
                self._awaited = dict.fromkeys(starts, time.monotonic()) | self._awaited
                self._fetches[node] = asyncio.create_task(self._fetch_or_note(node, starts, wait))

    def longest_wait(self) -> tuple[float, str] | None:
        """Since when the slowest partition has not answered, and what is known of the cause."""
        if not self._awaited:
            return None
        partition, since = min(self._awaited.items(), key=lambda item: item[1])
        cause = self._last_error if self._failed_at > since else f"broker {self._cluster.leader(partition)} is silent"
        cause = self._registry_errors.get(partition, cause)
        return since, f"cannot read partition {partition.partition} of {partition.topic}: {cause}"

    def close(self) -> None:
        for task in (*self._fetches.values(), *self._translations.values()):
            task.cancel()

    async def _fetch_or_note(self, node: int, starts: dict[TopicPartition, int], wait: float) -> None:
        try:
            await self._fetch(node, starts, wait)
        except Exception as error:
            if isinstance(error, RETRIABLE) and not isinstance(error, StartOver):
                self._failed_at, self._last_error = time.monotonic(), describe(error)
                await asyncio.sleep(_RETRY_AFTER)
            else:
                self._fatal = error
        del self._fetches[node]
        self._arrived.set()

    async def _fetch(self, node: int, starts: dict[TopicPartition, int], wait: float) -> None:
        cluster, sources, asked = self._cluster, self._merge.sources, time.monotonic()
        await cluster.refresh(since=self._failed_at)
        self._check_topics()
        chunks = await cluster.fetch(starts, wait, self._keyed, self._headers)
        answered = time.monotonic()
        await cluster.refresh(since=answered if None in chunks.values() else answered - _METADATA_AGE)
        self._check_topics()
        for partition, chunk in chunks.items():
            source, clock = sources[partition], cluster.clock
            if chunk is None:
                await self._find_start(source)
            else:
                add = partial(source.add, chunk, clock.at(asked), clock.at(answered), clock.skew(node))
                if chunk.values and partition.topic in self._topics.foreign:
                    self._translations[partition] = asyncio.create_task(self._translate(source, chunk, add))
                else:
                    add()
            self._awaited.pop(partition, None)

    async def _translate(self, source: Source, chunk: Chunk, add: Callable[[], None]) -> None:
        """Turn a foreign topic's records into events, waiting as long as it takes for their schemas."""
        partition, began = source.partition, time.monotonic()
        try:
            while True:
                try:
                    await self._topics.foreign[partition.topic].translate(chunk)
                    break
                except RegistryAway as error:
                    self._registry_errors[partition], self._awaited[partition] = str(error), began
                source.stand_aside()
                self._arrived.set()
                await asyncio.sleep(_ASK_REGISTRY_AFTER)
            add()
        except Exception as error:
            self._fatal = error
        for by_partition in (self._translations, self._registry_errors, self._awaited):
            by_partition.pop(partition, None)
        self._arrived.set()

    def _check_topics(self) -> None:
        topics = self._cluster.topics
        for topic, number in self._merge.sources:
            if topics[topic].id != self._topic_ids.get(topic) or number not in topics[topic].leaders:
                again = topic in self._topic_ids
                raise StartOver(f"{topic} was deleted and created again" if again else f"{topic} has appeared")

    async def _find_start(self, source: Source) -> None:
        """The next offset is outside the log."""
        offsets = await self._cluster.log_range(source.partition)
        if not offsets.start <= source.end <= offsets.stop:
            if source.end:
                cause = "were deleted unread" if source.end < offsets.start else "are gone, as in a recreated topic"
                message = "records of %s, partition %d, %s: reading goes on from offset %d instead of %d"
                log.error(message, *source.partition, cause, offsets.start, source.end)
            source.skip_to(offsets.start)
