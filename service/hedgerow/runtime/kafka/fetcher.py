"""Keeps a worker's sources filled, with one fetch in flight to each broker that leads any of them."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

from aiokafka.structs import TopicPartition

from hedgerow.runtime.kafka.formats.registry import RegistryAway
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver, describe
from hedgerow.runtime.kafka.internals.records import Chunk
from hedgerow.runtime.kafka.merge import Source
from hedgerow.runtime.kafka.topics import Topics

log = logging.getLogger(__name__)

LONG_WAIT, SHORT_WAIT = 0.5, 0.02  # For new records. It is short while another source may soon need the next fetch.
_RETRY_AFTER = 0.2
_LIVE_TIME, _BACKLOG_TIME = 0.005, 0.1  # What a fetch should take at most, if there are records.
_ASK_REGISTRY_AFTER = 1.0
_METADATA_AGE = 3.0  # Seconds within which a topic cannot be deleted, created and filled again without a failed fetch.


class Fetcher:
    """`sources` gives those of the shards that are open now. `arrived` is set after each fetch."""

    def __init__(self, topics: Topics, sources: Callable[[], Iterable[Source]], arrived: asyncio.Event) -> None:
        self._cluster, self._topics, self._sources, self._arrived = topics.cluster, topics, sources, arrived
        self._fetches: dict[int, asyncio.Task[None]] = {}  # by broker
        self._busy: set[int] = set()  # the brokers whose last answer had records
        self._expected: dict[asyncio.Task[None], float] = {}  # the fetches that should soon end, and how soon
        self._translations: dict[Source, asyncio.Task[None]] = {}  # of chunks from foreign topics
        self._registry_errors: dict[Source, str] = {}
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
        for source in self._sources():
            by_leader[self._cluster.leader(source.partition)].append(source)
        for node, sources in by_leader.items():
            wanted = [it for it in sources if it.has_room and it not in self._translations]
            if wanted and node not in self._fetches:
                wait = min(max(within, SHORT_WAIT), LONG_WAIT) if len(wanted) == len(sources) else SHORT_WAIT
                self._fetches[node] = fetch = asyncio.create_task(self._fetch_or_note(node, wanted, wait))
                if any(it.end < it.stable_end for it in wanted):
                    wanted.sort(key=attrgetter("horizon"))  # A broker fills its answer from the first partition on.
                    self._expected[fetch] = _BACKLOG_TIME
                elif node in self._busy:
                    self._expected[fetch] = _LIVE_TIME

    async def catch_up(self) -> None:
        """Wait a moment for records that are likely on their way. They would otherwise wait for a whole transaction."""
        expected, self._expected = {fetch: it for fetch, it in self._expected.items() if not fetch.done()}, {}
        if expected:
            await asyncio.wait(expected, timeout=max(expected.values()))

    def longest_wait(self, sources: Iterable[Source]) -> tuple[float, str]:
        """Since when the slowest of some sources has not answered, and what is known of the cause."""
        source = min(sources, key=attrgetter("awaited"))
        partition, since = source.partition, source.awaited
        cause = self._last_error if self._failed_at > since else f"broker {self._cluster.leader(partition)} is silent"
        cause = self._registry_errors.get(source, cause)
        return since, f"cannot read partition {partition.partition} of {partition.topic}: {cause}"

    def close(self) -> None:
        for task in (*self._fetches.values(), *self._translations.values()):
            task.cancel()

    async def _fetch_or_note(self, node: int, sources: list[Source], wait: float) -> None:
        try:
            await self._fetch(node, {source.partition: source for source in sources}, wait)
        except Exception as error:
            if isinstance(error, RETRIABLE) and not isinstance(error, StartOver):
                self._failed_at, self._last_error = time.monotonic(), describe(error)
                await asyncio.sleep(_RETRY_AFTER)
            else:
                self._fatal = error
        del self._fetches[node]
        self._arrived.set()

    async def _fetch(self, node: int, sources: dict[TopicPartition, Source], wait: float) -> None:
        cluster, clock, asked = self._cluster, self._cluster.clock, time.monotonic()
        for source in sources.values():
            source.awaited = min(source.awaited, asked)
        await cluster.refresh(since=self._failed_at)
        self._check_topics()
        starts = {partition: source.end for partition, source in sources.items()}
        chunks = await cluster.fetch(starts, wait, self._keyed, self._headers)
        answered = time.monotonic()
        await cluster.refresh(since=answered if None in chunks.values() else answered - _METADATA_AGE)
        self._check_topics()
        (self._busy.add if any(chunk and chunk.values for chunk in chunks.values()) else self._busy.discard)(node)
        times = clock.at(asked), clock.at(answered), clock.skew(node)
        for partition, chunk in chunks.items():
            source = sources[partition]
            if chunk is None:
                await self._find_start(source)
            elif chunk.values and partition.topic in self._topics.foreign:
                self._translations[source] = asyncio.create_task(self._translate(source, chunk, times))
            else:
                source.add(chunk, *times)
            source.awaited = math.inf

    async def _translate(self, source: Source, chunk: Chunk, times: tuple[int, int, int]) -> None:
        """Turn a foreign topic's records into events, waiting as long as it takes for their schemas."""
        partition, began = source.partition, time.monotonic()
        try:
            while True:
                try:
                    await self._topics.foreign[partition.topic].translate(chunk)
                    break
                except RegistryAway as error:
                    self._registry_errors[source], source.awaited = str(error), began
                source.stand_aside()
                self._arrived.set()
                await asyncio.sleep(_ASK_REGISTRY_AFTER)
            source.add(chunk, *times)
        except Exception as error:
            self._fatal = error
        del self._translations[source]
        self._registry_errors.pop(source, None)
        source.awaited = math.inf
        self._arrived.set()

    def _check_topics(self) -> None:
        topics = self._cluster.topics
        for source in self._sources():
            topic, number = source.partition
            if topics[topic].id != source.topic_id or number not in topics[topic].leaders:
                again = source.topic_id is not None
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
