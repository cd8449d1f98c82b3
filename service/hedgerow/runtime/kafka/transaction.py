"""What one Kafka transaction of a shard holds."""

from collections.abc import Sequence

from aiokafka.structs import TopicPartition

from hedgerow.runtime.kafka.internals.records import Record
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.topics import Topics


class Transaction:
    """Records are gathered in memory. `commit` writes them, and readers see all of them or none."""

    def __init__(self, topics: Topics, producer: TransactionalProducer, shard: int) -> None:
        self._topics, self._producer, self._shard = topics, producer, shard
        self.records: dict[TopicPartition, list[Record]] = {}
        self.group_offsets: dict[TopicPartition, int] = {}
        """For tools that watch the lag. A worker goes by the position in the changelog."""
        self.needed = False
        """Whether there is anything to commit."""
        self.last_offsets: dict[TopicPartition, int] = {}
        """Once it is committed: where each partition's last record is."""

    def send(self, stream: str, records: Sequence[Record], shard: int | None = None) -> None:
        """Add records for this shard's partition of a topic, or for another shard's."""
        if records:
            partition = self._topics.partition(stream, self._shard if shard is None else shard)
            self.records.setdefault(partition, []).extend(records)
            self.needed = True

    async def commit(self) -> None:
        last = await self._producer.write(self.records)
        if self.group_offsets:
            await self._producer.add_offsets(self._topics.prefix, self.group_offsets, str(self._topics.shards))
        await self._producer.commit()
        self.last_offsets = last
