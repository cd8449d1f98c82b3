"""The topics: their names, how they are created, and what is required of those that exist."""

import asyncio
import logging
from dataclasses import dataclass
from functools import cached_property, lru_cache

from aiokafka.partitioner import murmur2

from hedgerow.errors import HedgerowError
from hedgerow.events.config import Limits
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.kafka.internals.cluster import TROUBLE, Cluster, Place
from hedgerow.runtime.kafka.internals.records import BATCH_BYTES
from hedgerow.runtime.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

DEFAULT_PARTITIONS = 4
_HOUR = 3_600_000
_COMPACTED = {
    "cleanup.policy": "compact",
    # Only closed segments are compacted. These bound the time to restore, and how long a deleted tenant lingers.
    "segment.bytes": 128 << 20,
    "segment.ms": _HOUR,
    "max.compaction.lag.ms": 24 * _HOUR,
}
_CONFIGS: dict[str, dict[str, object]] = {
    **{name: {"cleanup.policy": "delete"} for name in (*TOPICS.values(), "predictions", "rejected", "forwarded")},
    **dict.fromkeys(("regret", "policies", "changelog"), _COMPACTED),
    "calls": {"cleanup.policy": "delete", "retention.ms": _HOUR // 6, "segment.ms": _HOUR // 6},
}


@lru_cache(maxsize=2**16)
def shard_of(tenant: str, shards: int) -> int:
    """Where Kafka's Java client puts a record whose key is the tenant.

    >>> shard_of("acme", 12), shard_of("租户", 12)
    (0, 0)
    """
    return (murmur2(tenant.encode()) & 0x7FFFFFFF) % shards


@dataclass
class Topics:
    """One service's topics. Shard p owns partition p of the changelog, and input partitions p, p + shards, ..."""

    prefix: str
    shards: int
    counts: dict[str, int]
    tombstone_life: int = 24 * _HOUR
    """For how many milliseconds the changelog remembers a deletion."""
    checked_at: int = 0
    """The brokers' time at which `counts` was last true."""

    def name(self, stream: str) -> str:
        return f"{self.prefix}.{stream}"

    @cached_property
    def names(self) -> list[str]:
        return [self.name(stream) for stream in _CONFIGS]

    def place(self, stream: str, shard: int) -> Place:
        """The partition that is written for a shard."""
        topic = self.name(stream)
        return Place(topic, shard % self.counts[topic])

    def inputs(self, shard: int) -> dict[Place, int]:
        """The partitions that a shard reads, each with the kind of its events."""
        return {
            Place(self.name(stream), partition): kind
            for kind, stream in TOPICS.items()
            for partition in range(shard, self.counts[self.name(stream)], self.shards)
        }

    async def refresh(self, cluster: Cluster) -> None:
        """Notice new leaders and new partitions."""
        asked = cluster.now()
        counts = await cluster.partition_counts(self.names)
        self.counts |= counts
        if len(counts) == len(self.names):
            self.checked_at = asked


async def prepare(cluster: Cluster, settings: KafkaSettings, limits: Limits) -> Topics:
    """Create the topics that are missing and check them all."""
    for _ in range(120):  # A new topic, or a new cluster's coordinators, take a moment to appear.
        try:
            return await _prepare(cluster, settings, limits)
        except TROUBLE as error:
            trouble = error
        await asyncio.sleep(0.25)
    raise HedgerowError(
        f"Kafka at {cluster.brokers} answers, but its topics or coordinators are not ready: {trouble!r}. "
        "Check that the addresses which the brokers advertise can be reached from here."
    )


async def _prepare(cluster: Cluster, settings: KafkaSettings, limits: Limits) -> Topics:
    topics = Topics(settings.prefix, 0, {})
    await topics.refresh(cluster)
    changelog = topics.name("changelog")
    existing = topics.counts.get(changelog)
    shards = existing or settings.partitions or topics.counts.get(topics.name("questions"), DEFAULT_PARTITIONS)
    replicas = settings.replication or min(3, cluster.broker_count)
    # The changelog goes first: of workers that start together, the one that creates it decides for all.
    for stream in sorted(_CONFIGS, key=lambda stream: stream != "changelog"):
        if topics.name(stream) not in topics.counts:
            config = _CONFIGS[stream] | {
                "message.timestamp.type": "LogAppendTime",
                "min.insync.replicas": 2 if replicas > 2 else 1,
                "max.message.bytes": max(limits.control_bytes, limits.event_bytes) + BATCH_BYTES,
            }
            await cluster.create_topic(topics.name(stream), 1 if stream == "calls" else shards, replicas, config)
            log.info("created topic %s", topics.name(stream))
            if stream == "changelog":
                await cluster.topic_configs([changelog])
                shards = (await cluster.partition_counts([changelog]))[changelog]
    configs = await cluster.topic_configs(topics.names)
    await topics.refresh(cluster)
    # Partitions can be added to a topic, but tenants stay where they are: workers note the count with their offsets.
    noted = await cluster.group_offset(settings.prefix, Place(topics.name("forwarded"), 0))
    topics.shards = min(topics.counts[changelog], settings.partitions or topics.counts[changelog])
    if noted and noted[1].isdigit():
        topics.shards = int(noted[1])
    topics.tombstone_life = int(configs[changelog].get("delete.retention.ms", topics.tombstone_life))
    if settings.partitions not in (None, topics.shards):
        log.warning(
            "partitions = %d is ignored: the state has had %d from the start", settings.partitions, topics.shards
        )
    if faults := _faults(topics, configs, limits):
        raise HedgerowError("these topics would lose data. " + " ".join(faults))
    return topics


def _faults(topics: Topics, configs: dict[str, dict[str, str]], limits: Limits) -> list[str]:
    faults = []
    for stream in (*TOPICS.values(), "forwarded", "predictions", "rejected", "changelog"):
        topic, wanted = topics.name(stream), _CONFIGS[stream]["cleanup.policy"]
        if (policy := configs[topic].get("cleanup.policy", wanted)) != wanted:
            faults.append(f"{topic} has cleanup.policy={policy}: set it to {wanted}.")
    for stream in ("changelog", "forwarded"):
        if (count := topics.counts[topics.name(stream)]) < topics.shards:
            faults.append(f"{topics.name(stream)} has {count} partitions: raise that to {topics.shards}.")
    largest = {topic: int(config.get("max.message.bytes", BATCH_BYTES)) for topic, config in configs.items()}
    needs = dict.fromkeys(("predictions", "regret", "policies", "rejected", "changelog", "calls"), BATCH_BYTES)
    largest_input = max(largest[topics.name(stream)] for stream in TOPICS.values())
    needs["forwarded"] = max(BATCH_BYTES, min(largest_input, max(limits.control_bytes, limits.event_bytes)))
    for stream, need in needs.items():
        if largest[topics.name(stream)] < need:
            faults.append(f"{topics.name(stream)} needs max.message.bytes of at least {need}.")
    return faults
