"""What one Kafka transaction holds."""

from collections.abc import Mapping, Sequence

from aiokafka.structs import TopicPartition

from hedgerow.runtime.kafka.internals.records import Record
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.topics import Topics


class Transaction:
    """Records are gathered in memory. `commit` writes them, and readers see all of them or none."""

    def __init__(self, topics: Topics, producer: TransactionalProducer) -> None:
        self._topics, self._producer = topics, producer
        self.records: dict[TopicPartition, list[Record]] = {}
        self.group_offsets: Mapping[TopicPartition, int] = {}
        """For tools that watch the lag. A worker goes by the position in the changelog."""
        self.shards: set[int] = set()
        """Those that have anything to commit."""
        self.last_offsets: dict[TopicPartition, int] = {}
        """Once it is committed: where each partition's last record is."""

    def send(self, shard: int, stream: str, records: Sequence[Record], to: int | None = None) -> None:
        """Add a shard's records for its own partition of a topic, or for another shard's."""
        if records:
            partition = self._topics.partition(stream, shard if to is None else to)
            self.records.setdefault(partition, []).extend(records)
            self.shards.add(shard)

    async def commit(self) -> None:
        last = await self._producer.write(self.records) if self.records else {}
        if self.group_offsets:
            await self._producer.add_offsets(self._topics.prefix, self.group_offsets, str(self._topics.shards))
        if self.records or self.group_offsets:
            await self._producer.commit()
        self.last_offsets = last
