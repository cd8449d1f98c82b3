"""Creating topics and reading their configuration, through aiokafka's admin client."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import BrokerResponseError, CoordinatorNotAvailableError, TopicAlreadyExistsError
from aiokafka.structs import OffsetAndMetadata, TopicPartition

from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import check


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = asyncio.Lock()

    async def create_topic(self, topic: str, partitions: int, replicas: int, config: Mapping[str, object]) -> None:
        wanted = NewTopic(topic, partitions, replicas, topic_configs={name: str(it) for name, it in config.items()})
        async with self._client() as client:
            [(_, code, reason)] = (await client.create_topics([wanted])).topic_errors
        if code != TopicAlreadyExistsError.errno:
            check(code, f"to create {topic} ({reason})", topic=f"Create on the topic {topic}")

    async def topic_configs(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        """A setting that the broker leaves null is left out."""
        async with self._client() as client:
            [response] = await client.describe_configs([ConfigResource(ConfigResourceType.TOPIC, it) for it in topics])
        configs = {}
        for code, _, _, topic, entries in response.resources:
            check(code, f"a request for the configuration of {topic}", topic=f"DescribeConfigs on the topic {topic}")
            configs[topic] = {name: value for name, value, *_ in entries if value is not None}
        return configs

    async def group_offset(self, group: str, partition: TopicPartition) -> OffsetAndMetadata | None:
        """What a consumer group has committed for a partition."""
        try:
            async with self._client() as client:
                offsets = await client.list_consumer_group_offsets(group, partitions=[partition])
        except BrokerResponseError as error:
            acl = f"Describe on the group {group}, which comes with Read"
            check(error.errno, f"a request for the offsets of group {group}", group=acl)
            raise
        if partition not in offsets:  # aiokafka drops an error that concerns the whole group.
            raise CoordinatorNotAvailableError(f"the offsets of group {group} are not available yet")
        return offsets[partition] if offsets[partition].offset >= 0 else None

    @asynccontextmanager
    async def _client(self) -> AsyncIterator[AIOKafkaAdminClient]:
        """These calls are rare, and a new client has neither old metadata nor a SASL session that has ended."""
        async with self._lock:
            options = {"client_id": "hedgerow", "request_timeout_ms": 10_000, **self._cluster.security}
            client = AIOKafkaAdminClient(bootstrap_servers=str(self._cluster.metadata_broker), **options)
            try:
                await client.start()
                yield client
            finally:
                await client.close()
