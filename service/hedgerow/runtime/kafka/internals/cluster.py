"""Requests to the brokers, sent over aiokafka's connections without its per-record consumer and producer."""

import asyncio
import re
import ssl
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, CoordinationType
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from hedgerow.errors import HedgerowError
from hedgerow.runtime.kafka.internals.records import Chunk, read_chunk

T = TypeVar("T")

TROUBLE = (errors.KafkaError, TimeoutError)
"""What may pass by itself: a broker that restarts, a leader that moves, a transaction that is fenced."""

FETCH_BYTES = 4 << 20
_LASTING = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidTopicError,
    errors.InvalidReplicationFactorError,
    errors.InvalidConfigurationError,
    errors.PolicyViolationError,
)
_REFUSED_LOGIN = (ssl.SSLCertVerificationError, errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError)
_TOPIC_RESOURCE = 2
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>[0-9]+))?")


class Place(NamedTuple):
    topic: str
    partition: int


def check(code: int, what: object) -> None:
    """Raise the error of a response: as `TROUBLE`, or as a `HedgerowError` if only an operator can mend it."""
    if code:
        error = errors.for_code(code)
        if issubclass(error, _LASTING):
            raise HedgerowError(f"Kafka refused {what}: {error.message}. See docs/kafka.md for what a worker needs.")
        raise error(str(what))


def by_topic(entries: Iterable[tuple[str, T]]) -> list[tuple[str, list[T]]]:
    """The nesting that requests use."""
    topics = defaultdict(list)
    for topic, entry in entries:
        topics[topic].append(entry)
    return list(topics.items())


class Cluster:
    """A Kafka cluster. A broker serves one connection's requests in turn, so each `channel` has its own."""

    def __init__(self, brokers: str, connection: Mapping[str, Any]) -> None:
        self.brokers = brokers
        self._connection = connection
        self._client = AIOKafkaClient(
            bootstrap_servers=brokers, client_id="hedgerow", request_timeout_ms=30_000, **connection
        )
        self._clock_offset = time.time() - time.monotonic()
        self._clock_is_brokers = False

    async def connect(self, patience: float) -> None:
        """Reach a broker, or say why not. aiokafka's own bootstrap only logs the cause."""
        found = [_ADDRESS.fullmatch(address.strip()) for address in self.brokers.split(",")]
        if not all(match and int(match["port"] or 0) < 2**16 for match in found):
            raise HedgerowError(f"{self.brokers!r} is not a broker's address: give HOST:PORT, or several with commas")
        hosts = collect_hosts(self.brokers)
        deadline = time.monotonic() + patience
        while True:
            for host, port, _ in hosts:
                try:
                    (await create_conn(host, port, request_timeout_ms=5000, **self._connection)).close()
                    await self._client.bootstrap()
                    return
                except _REFUSED_LOGIN as error:
                    raise HedgerowError(f"cannot log in to Kafka at {host}:{port}: {error}") from None
                except (OSError, *TROUBLE) as error:
                    cause = str(error) or type(error).__name__
            if time.monotonic() >= deadline:
                raise HedgerowError(
                    f"cannot reach a Kafka broker at {self.brokers}: {cause}. Check the address, that the broker is "
                    f"running, and that its listener speaks {self._connection['security_protocol']}."
                )
            await asyncio.sleep(0.5)

    async def close(self) -> None:
        await self._client.close()

    def now(self) -> int:
        """The brokers' time in milliseconds, once one has told it, so that a worker's own clock does not matter."""
        return int((time.monotonic() + self._clock_offset) * 1000)

    def set_clock(self, stamp: int, sent: float) -> None:
        """Learn from the append time of a write that left at `sent` on the monotonic clock and has just returned."""
        least, most = stamp / 1000 - time.monotonic(), stamp / 1000 - sent
        self._clock_offset = min(max(self._clock_offset, least), most) if self._clock_is_brokers else least
        self._clock_is_brokers = True

    async def send(self, node: int | None, request: Any, channel: Hashable = "admin") -> Any:
        return await self._client.send(self._client.get_random_node() if node is None else node, request, group=channel)

    @property
    def broker_count(self) -> int:
        return len(self._client.cluster.brokers())

    async def partition_counts(self, topics: Iterable[str]) -> dict[str, int]:
        """The size of each topic that exists. This also refreshes what `leader` knows."""
        response = await self.send(None, MetadataRequest(list(topics), allow_auto_topic_creation=False))
        counts = {}
        for code, topic, _, partitions in response.topics:
            if code != errors.UnknownTopicOrPartitionError.errno:
                check(code, f"to describe {topic}")
                counts[topic] = len(partitions)
        response.topics = [entry for entry in response.topics if entry[1] in counts]
        self._client.cluster.update_metadata(response)
        return counts

    def leader(self, place: Place) -> int:
        node = self._client.cluster.leader_for_partition(place)
        if node is None or node < 0:
            raise errors.LeaderNotAvailableError(str(place))
        return node

    async def coordinator(self, name: str, *, of_group: bool) -> int:
        kind = CoordinationType.GROUP if of_group else CoordinationType.TRANSACTION
        try:
            return await self._client.coordinator_lookup(kind, name)
        except _LASTING as error:
            check(error.errno, f"the use of {name}")
            raise

    async def create_topic(self, topic: str, partitions: int, replicas: int, config: Mapping[str, object]) -> None:
        wanted: Any = (topic, partitions, replicas, [], [(name, str(value)) for name, value in config.items()])
        response = await self.send(self._client.cluster.controller.nodeId, CreateTopicsRequest([wanted], 20_000, False))
        [(_, code, reason)] = response.topic_errors
        if code != errors.TopicAlreadyExistsError.errno:
            check(code, f"to create {topic} ({reason})")

    async def topic_configs(self, topics: Iterable[str]) -> dict[str, dict[str, str]]:
        response = await self.send(None, DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, None) for topic in topics]))
        configs = {}
        for code, _, _, topic, entries in response.resources:
            check(code, f"to show the configuration of {topic}")
            configs[topic] = {entry[0]: entry[1] for entry in entries}
        return configs

    async def group_offset(self, group: str, place: Place) -> tuple[int, str] | None:
        """What a consumer group has committed for a partition, with its note."""
        request = OffsetFetchRequest(group, [(place.topic, [place.partition])])
        response = await self.send(await self.coordinator(group, of_group=True), request)
        check(response.error_code, f"the offsets of group {group}")
        [(_, [(_, offset, note, code)])] = response.topics
        check(code, f"the offsets of group {group}")
        return (offset, note) if offset >= 0 else None

    async def log_range(self, place: Place) -> range:
        """The offsets that a partition holds, whether committed or not."""
        ends = []
        for which in (-2, -1):
            request = OffsetRequest(-1, 0, [(place.topic, [(place.partition, which)])])
            [(_, [(_, code, _, offset)])] = (await self.send(self.leader(place), request)).topics
            check(code, f"the offsets of {place.topic}")
            ends.append(offset)
        return range(*ends)

    async def fetch(
        self, starts: Mapping[Place, int], wait: float, channel: Hashable, keyed: str
    ) -> dict[Place, Chunk | None]:
        """Read committed records of partitions that have one leader, waiting up to `wait` seconds for any.

        Keys are read for the topic `keyed` only. None stands for an offset that is outside the log.
        """
        topics = by_topic((place.topic, (place.partition, start, FETCH_BYTES)) for place, start in starts.items())
        request = FetchRequest(int(wait * 1000), 1, 8 * FETCH_BYTES, 1, topics)
        response = await self.send(self.leader(next(iter(starts))), request, channel)
        chunks: dict[Place, Chunk | None] = {}
        for topic, partitions in response.topics:
            for partition, code, log_end, stable_end, _, aborted, *_, data in partitions:
                place = Place(topic, partition)
                if code == errors.OffsetOutOfRangeError.errno:
                    chunks[place] = None
                    continue
                check(code, f"to read {topic}")
                chunk = chunks[place] = read_chunk(data or b"", starts[place], aborted or (), keys=topic == keyed)
                chunk.stable_end, chunk.log_end = stable_end, log_end
        return chunks
