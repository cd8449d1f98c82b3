"""What the worker knows of the cluster, and its requests for metadata and records."""

import asyncio
import logging
import math
import re
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.conn import collect_hosts
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.structs import BrokerMetadata, TopicPartition

from hedgerow.errors import HedgerowError
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.kafka.clocks import Clock
from hedgerow.runtime.kafka.internals.connections import Address, Connections
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, LoginError, TokenUnavailableError, check, describe
from hedgerow.runtime.kafka.internals.metadata import MetadataRequest, TopicMetadata, read_metadata
from hedgerow.runtime.kafka.internals.records import Chunk, read_chunk

log = logging.getLogger(__name__)

T = TypeVar("T")

FETCH_BYTES = 4 << 20
_PATIENCE = (1.5, 10.0)  # Seconds for each broker, in two rounds, to answer what any broker can.
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\])(:(?P<port>[0-9]+))?")
_EARLIEST, _LATEST, _READ_COMMITTED = -2, -1, 1


def by_topic(entries: Iterable[tuple[str, T]]) -> list[tuple[str, list[T]]]:
    """The nesting that requests use."""
    topics = defaultdict(list)
    for topic, entry in entries:
        topics[topic].append(entry)
    return list(topics.items())


class Cluster:
    """A Kafka cluster, as far as it concerns the topics called `names`."""

    def __init__(self, bootstrap: str, security: Mapping[str, Any], names: list[str]) -> None:
        found = [_ADDRESS.fullmatch(address.strip()) for address in bootstrap.split(",")]
        if not all(match and int(match["port"] or 0) < 2**16 for match in found):
            raise HedgerowError(f"{bootstrap!r} is not a broker's address: give HOST:PORT, or several with commas")
        self.bootstrap, self.security, self._names = bootstrap, security, names
        self._bootstrap = [Address(host, port) for host, port, _ in collect_hosts(bootstrap)]
        self.clock = Clock()
        self.connections = Connections(security)
        self.brokers: dict[int, BrokerMetadata] = {}
        self.addresses: list[Address] = []
        self.topics: dict[str, TopicMetadata] = {}
        """As last seen, so a topic that has been deleted is still here. It is also in `missing`."""
        self.missing = set(names)
        self.refreshed = -math.inf
        """When the metadata was asked for, on the monotonic clock."""
        self.metadata_broker = self._bootstrap[0]
        """The broker that is asked first for metadata. Keeping to one means that the view never goes back in time."""
        self.on_new_brokers: list[Callable[[dict[int, BrokerMetadata]], None]] = []
        self._refreshing = asyncio.Lock()

    async def connect(self, patience: float) -> None:
        """Reach a broker, or say why not."""
        deadline = time.monotonic() + patience
        while True:
            try:
                if tokens := self.security.get("sasl_oauth_token_provider"):
                    await tokens.token()  # So that a slow token server is not taken for a silent broker.
                return await self.refresh()
            except LoginError as error:
                raise HedgerowError(f"cannot log in to Kafka at {self.bootstrap}: {describe(error)}") from None
            except RETRIABLE as error:
                if time.monotonic() >= deadline:
                    raise UnavailableError(self._unreachable(error)) from None
            await asyncio.sleep(0.5)

    def _unreachable(self, error: Exception) -> str:
        if isinstance(error, TokenUnavailableError):
            return f"cannot log in to Kafka at {self.bootstrap}: {describe(error)}"
        protocol = self.security["security_protocol"]
        certificate = ", and if it wants a client's certificate, that it trusts cert_file" if "SSL" in protocol else ""
        return (
            f"cannot reach a Kafka broker at {self.bootstrap}: {describe(error)}. Check the address, that the broker "
            f"is running, and that its listener speaks {protocol}{certificate}."
        )

    async def refresh(self, since: float = math.inf) -> None:
        """Ask for the metadata, unless that has been done after `since` on the monotonic clock."""
        if self.refreshed > since:
            return
        async with self._refreshing:
            if self.refreshed > since:
                return
            asked = time.monotonic()
            brokers, topics = read_metadata(await self._ask_any(MetadataRequest(self._names)))
            if not brokers:
                raise errors.KafkaConnectionError(f"{self.metadata_broker} knows of no live broker")
            self.topics |= topics
            self.missing, self.refreshed = set(self._names) - topics.keys(), asked
            before, self.brokers = self.brokers, brokers
            self.addresses = sorted(map(self.address, brokers))
            for node, broker in before.items():
                if brokers.get(node) != broker:
                    log.warning("broker %d at %s:%d has left the cluster", node, broker.host, broker.port)
                    self.connections.abandon(Address(broker.host, broker.port))
            for listener in self.on_new_brokers if brokers != before else ():
                listener(brokers)

    def change_metadata_broker(self) -> None:
        """A broker that is cut off from the controller goes on giving old metadata."""
        self.metadata_broker = next((it for it in self.addresses if it > self.metadata_broker), self.addresses[0])

    def address(self, node: int) -> Address:
        if node not in self.brokers:
            raise errors.BrokerNotAvailableError(f"broker {node} is not in the cluster")
        return Address(self.brokers[node].host, self.brokers[node].port)

    def leader(self, partition: TopicPartition) -> int:
        """The id of a partition's leader, or -1."""
        return self.topics[partition.topic].leaders.get(partition.partition, -1)

    def leader_address(self, partition: TopicPartition) -> Address:
        if (node := self.leader(partition)) < 0:
            raise errors.LeaderNotAvailableError(f"partition {partition.partition} of {partition.topic} has no leader")
        return self.address(node)

    async def coordinator(self, name: str, *, of_group: bool) -> Address:
        response = await self._ask_any(FindCoordinatorRequest(name, 0 if of_group else 1))
        acls = {"group": f"Read on the group {name}", "transactional_id": f"Write on the transactional id {name}"}
        check(response.error_code, f"the search for the coordinator of {name}", **acls)
        return self.address(response.coordinator_id)

    async def log_range(self, partition: TopicPartition) -> range:
        """The offsets that a partition holds, whether committed or not."""
        ends = []
        for which in (_EARLIEST, _LATEST):
            request = OffsetRequest(-1, 0, [(partition.topic, [(partition.partition, which)])])
            [(_, [(_, code, _, offset)])] = (
                await self.connections.send(self.leader_address(partition), request)
            ).topics
            check(code, f"a request for the offsets of {partition.topic}")
            ends.append(offset)
        return range(*ends)

    async def fetch(
        self, starts: Mapping[TopicPartition, int], wait: float, keyed: Container[str] = (), headers: Iterable[str] = ()
    ) -> dict[TopicPartition, Chunk | None]:
        """Read committed records of partitions that have one leader, waiting up to `wait` seconds for any.

        Keys are read for the topics in `keyed` only, and of the headers only Hedgerow's own and those named. None
        stands for an offset that is outside the log.
        """
        topics = by_topic((it.topic, (it.partition, start, FETCH_BYTES)) for it, start in starts.items())
        request = FetchRequest(int(wait * 1000), 1, 8 * FETCH_BYTES, _READ_COMMITTED, topics)
        while True:  # Over its quota, a client gets an answer with no partitions, and must wait and ask again.
            response = await self.connections.send(self.leader_address(next(iter(starts))), request)
            check(getattr(response, "error_code", 0), "a fetch")
            if response.topics:
                break
        chunks: dict[TopicPartition, Chunk | None] = {}
        for topic, partitions in response.topics:
            for number, code, log_end, stable_end, _, aborted, *_, data in partitions:
                partition = TopicPartition(topic, number)
                if code == errors.OffsetOutOfRangeError.errno:
                    chunks[partition] = None
                    continue
                if code:
                    check(code, f"a fetch from partition {number} of {topic}", topic=f"Read on the topic {topic}")
                chunk = read_chunk(data or b"", starts[partition], aborted or (), keys=topic in keyed, headers=headers)
                chunk.stable_end, chunk.log_end, chunks[partition] = stable_end, log_end, chunk
        return chunks

    async def _ask_any(self, request: Any) -> Any:
        """Try the metadata broker, the others, and the bootstrap addresses, behind which there may be new ones."""
        addresses = list(dict.fromkeys([self.metadata_broker, *self.addresses, *self._bootstrap]))
        failures = []
        for patience in _PATIENCE:
            for address in addresses:
                try:
                    response = await self.connections.send(address, request, patience)
                except RETRIABLE as error:
                    failures.append(error)
                else:
                    self.metadata_broker = address
                    return response
            if refusal := next((it for it in failures if isinstance(it, LoginError)), None):
                raise refusal
        raise failures[0]
