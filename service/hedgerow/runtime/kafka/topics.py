"""The topics: their names, how they are created, and what is required of those that exist."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator

from aiokafka.errors import UnknownTopicOrPartitionError
from aiokafka.structs import TopicPartition
from xxhash import xxh3_64_intdigest

from hedgerow.errors import HedgerowError
from hedgerow.events.config import Limits
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.kafka.admin import Admin
from hedgerow.runtime.kafka.foreign.reader import TopicReader
from hedgerow.runtime.kafka.formats.predictions import PredictionWriter
from hedgerow.runtime.kafka.formats.registry import Registry
from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, RefusedError, describe
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES
from hedgerow.runtime.kafka.settings import OUTPUTS, STREAMS, KafkaSettings

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 4
RECREATE_AFTER = 3.0  # Seconds. Whoever deleted a topic may be about to create it again, with settings of their own.
_HOUR = 3_600_000
_MANAGED_BYTES = (8 << 20, 2 << 20)  # What managed services commonly allow for max.message.bytes.
_ENVELOPE = 2048  # Room beside a record's value, for its key, its headers and the batch's own header.
_COMPACTED = ("regret", "policies", "changelog")
# Only closed segments are compacted or deleted. These bound the time to restore, and how long a deleted tenant lingers.
_TUNING: dict[str, dict[str, int]] = {
    **{
        name: {"segment.bytes": 128 << 20, "segment.ms": _HOUR, "max.compaction.lag.ms": 24 * _HOUR}
        for name in _COMPACTED
    },
    "calls": {"retention.ms": _HOUR // 6, "segment.ms": _HOUR // 6},
}


def number_of(topic: str) -> int:
    """What stands for a foreign topic's name in a record's origin. It is the same on every worker, and is no kind."""
    return xxh3_64_intdigest(topic.encode()) >> 2 | 1 << 62


def _cleanup_policy(stream: str) -> str:
    return "compact" if stream in _COMPACTED else "delete"


class Topics:
    """One service's topics. Shard p owns partition p of the changelog, and input partitions p, p + shards, ...

    A *stream* is one of its own topics. A *foreign* topic is only read: it is never created, checked or changed.
    """

    def __init__(self, bootstrap: str, settings: KafkaSettings, limits: Limits) -> None:
        self.prefix, self._settings = settings.prefix, settings
        self._largest_event = max(limits.control_bytes, limits.event_bytes)
        registry = Registry(settings.registry) if settings.registry else None
        self.foreign = {topic: TopicReader(inputs, registry) for topic, inputs in settings.inputs_by_topic().items()}
        self.predictions = PredictionWriter(settings.outputs.predictions_format, self.name("predictions"), registry)
        self.passed_headers = settings.headers
        self.has_foreign_questions = any(it.kind == "questions" for it in settings.inputs)
        self._names = {kind: self.name(it) for kind, it in TOPICS.items()} | {number_of(it): it for it in self.foreign}
        self.cluster = Cluster(bootstrap, settings.connection(), [*map(self.name, STREAMS), *self.foreign])
        self.admin = Admin(self.cluster)
        self.shards = 0
        self.tombstone_life: float = 24 * _HOUR
        """For how many milliseconds the changelog remembers a deletion."""
        self.faults: list[str] = []
        """What in the topics' configuration would lose data, each with its fix."""
        self.absence: str | None = None
        """Which topics are missing, and why they are not created again."""
        self._message_bytes: dict[str, int] = {}
        self._inspected: list[bytes | None] | None = None  # the ids of the topics whose configuration was last read
        self._complete_at = time.monotonic()

    def name(self, stream: str) -> str:
        return self._settings.topic(stream)

    def named(self, number: int) -> str:
        """The input topic for which a number stands: a kind of event, or `number_of` a foreign topic."""
        return self._names.get(number, "an input that this worker's settings lack")

    @property
    def missing_inputs(self) -> set[str]:
        """The foreign topics that do not exist. They are taken to be empty."""
        return self.cluster.missing & self.foreign.keys()

    def count(self, stream: str) -> int:
        """A topic's number of partitions, or 0 if it has never been seen."""
        topic = self.cluster.topics.get(self.name(stream))
        return len(topic.leaders) if topic else 0

    def partition(self, stream: str, shard: int) -> TopicPartition:
        """The partition that is written for a shard."""
        return TopicPartition(self.name(stream), shard % self.count(stream))

    def inputs(self, shard: int) -> dict[TopicPartition, int]:
        """The partitions that a shard reads, each with the kind of its events."""
        kinds = {self.name(stream): kind for kind, stream in TOPICS.items()}
        kinds |= {name: it.settings.event_kind for name, it in self.foreign.items() if name not in self.cluster.missing}
        return {
            TopicPartition(name, partition): kind
            for name, kind in kinds.items()
            for partition in range(shard, len(self.cluster.topics[name].leaders), self.shards)
        }

    def ids(self) -> dict[str, bytes]:
        """The id of each topic in which a shard has a position, as far as the brokers give ids."""
        names = [*map(self.name, (*TOPICS.values(), "forwarded", "changelog"))]
        names += self.foreign.keys() & self.cluster.topics.keys()
        return {name: id for name in names if (id := self.cluster.topics[name].id)}

    def value_bytes(self, *streams: str) -> int:
        """The largest value that all these topics take."""
        return min(self._message_bytes[stream] for stream in streams) - _ENVELOPE

    async def prepare(self) -> None:
        """Reach the cluster, create the topics that are missing, and check them all."""
        await self.cluster.connect(self._settings.connect_timeout)
        deadline = time.monotonic() + 30  # A new topic, or a new cluster's coordinators, take a moment to appear.
        while True:
            try:
                return await self._prepare()
            except RETRIABLE as error:
                if time.monotonic() > deadline:
                    raise HedgerowError(
                        f"Kafka at {self.cluster.bootstrap} answers, but its topics or coordinators are not ready: "
                        f"{describe(error)}. Check that the addresses which the brokers advertise can be reached."
                    ) from None
            await asyncio.sleep(0.25)

    async def maintain(self) -> None:
        """Create again the topics that were deleted, and read the configuration of those that may have changed."""
        missing = self.cluster.missing - self.missing_inputs
        if not missing:
            self._complete_at, self.absence = time.monotonic(), None
            if self.faults or self._inspected != [topic.id for topic in self.cluster.topics.values()]:
                await self._inspect()
        elif self.name("changelog") in missing:
            self.absence = f"{self.name('changelog')}, which holds the state, does not exist"
        else:
            self.absence = self.absence or f"{', '.join(sorted(missing))} does not exist"
            if time.monotonic() > self._complete_at + RECREATE_AFTER:
                self._complete_at, self._inspected = time.monotonic(), None
                try:
                    await self._create_missing()
                except RefusedError as error:
                    self.absence = str(error)

    def doubt(self) -> None:
        """Have `maintain` read the configuration again."""
        self._inspected = None

    async def _prepare(self) -> None:
        settings, cluster = self._settings, self.cluster
        await cluster.refresh()
        if self.name("changelog") in cluster.missing:
            # One partition is what a broker gives a topic that it creates by itself, so that is nobody's choice.
            chosen = self.count("questions") if self.count("questions") > 1 else DEFAULT_PARTITIONS
            # Of workers that start together, the one that creates the changelog decides for all.
            await self._create("changelog", settings.partitions or chosen)
            await self._require("changelog")
        self.shards = min(self.count("changelog"), settings.partitions or self.count("changelog"))
        await self._create_missing()
        await self._require(*STREAMS)
        # Partitions can be added to a topic, but tenants stay where they are: workers note the count with offsets.
        noted = await self.admin.group_offset(self.prefix, TopicPartition(self.name("forwarded"), 0))
        if noted and noted.metadata.isdigit():
            self.shards = int(noted.metadata)
        if settings.partitions not in (None, self.shards):
            log.warning(
                "partitions = %d is ignored: the state has had %d from the start", settings.partitions, self.shards
            )
        await self._inspect()
        if self.faults:
            raise HedgerowError("these topics would lose data. " + " ".join(self.faults))

    async def _require(self, *streams: str) -> None:
        """A broker may learn of a topic some time after the controller has created it."""
        await self.cluster.refresh()
        if unseen := self.cluster.missing.intersection(map(self.name, streams)):
            raise UnknownTopicOrPartitionError(f"{', '.join(sorted(unseen))} has not appeared")

    async def _create_missing(self) -> None:
        for stream in STREAMS:
            if self.name(stream) in self.cluster.missing:
                await self._create(stream, 1 if stream == "calls" else self.count(stream) or self.shards)

    async def _create(self, stream: str, partitions: int) -> None:
        replicas = self._settings.replication or min(3, len(self.cluster.brokers))
        configs = list(self._configs(stream, replicas))
        for config in configs:
            try:
                await self.admin.create_topic(self.name(stream), partitions, replicas, config)
            except RefusedError as error:
                if error.name not in ("POLICY_VIOLATION", "INVALID_CONFIG") or config is configs[-1]:
                    raise
            else:
                note = "" if config is configs[0] else f", with only the settings that the cluster allows: {config}"
                log.info("created topic %s%s", self.name(stream), note)
                return

    def _configs(self, stream: str, replicas: int) -> Iterator[dict[str, object]]:
        """A new topic's configuration, from the best to the least that will do. Managed services refuse parts."""
        least: dict[str, object] = {"cleanup.policy": _cleanup_policy(stream)}
        usual = least | {"message.timestamp.type": "LogAppendTime", "min.insync.replicas": 2 if replicas > 2 else 1}
        wanted = self._largest_event + BATCH_BYTES
        for size in ({"max.message.bytes": it} for it in (wanted, *_MANAGED_BYTES) if it <= wanted):
            yield usual | size | _TUNING.get(stream, {})
            if stream in _TUNING:
                yield usual | size
        yield usual
        yield least

    async def _inspect(self) -> None:
        ids = [topic.id for topic in self.cluster.topics.values()]
        by_name = await self.admin.topic_configs(map(self.name, STREAMS))
        configs = {stream: by_name[self.name(stream)] for stream in STREAMS}
        self._message_bytes = {name: int(it.get("max.message.bytes", BATCH_BYTES)) for name, it in configs.items()}
        life = int(configs["changelog"].get("delete.retention.ms", 24 * _HOUR))
        self.tombstone_life = math.inf if life < 0 else life  # Redpanda's way of saying that it keeps them.
        self.faults, self._inspected = list(self._faults(configs)), ids

    def _faults(self, configs: dict[str, dict[str, str]]) -> Iterator[str]:
        for stream in (*TOPICS.values(), "forwarded", "predictions", "rejected", "changelog"):
            wanted = _cleanup_policy(stream)
            if (policy := configs[stream].get("cleanup.policy", wanted)) != wanted:
                yield f"{self.name(stream)} has cleanup.policy={policy}: set it to {wanted}."
        for stream in ("changelog", "forwarded"):
            if self.count(stream) < self.shards:
                yield f"{self.name(stream)} has {self.count(stream)} partitions: raise that to {self.shards}."
        needs = dict.fromkeys((*OUTPUTS, "changelog", "calls"), BATCH_BYTES)
        largest_input = max(self._message_bytes[stream] for stream in TOPICS.values())
        needs["forwarded"] = max(BATCH_BYTES, min(largest_input, self._largest_event))
        for stream, need in needs.items():
            if self._message_bytes[stream] < need:
                yield f"{self.name(stream)} needs max.message.bytes of at least {need}."
