"""The CPU cost of reading and writing a record with the worker's own requests, and with aiokafka's public classes.

    python -m benchmarks.kafka_clients

Both sides do the same job: committed records into parallel lists, and lists of records into transactions.
"""

import asyncio
import tempfile
import time

import click
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from hedgerow.cli.output import print_table
from hedgerow.events.config import Limits
from hedgerow.runtime.kafka.internals.batch_writer import load_kernel
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.settings import KafkaSettings
from hedgerow.runtime.kafka.topics import Topics
from tests.support.broker import any_broker
from tests.support.deployment import Deployment


async def write_own(topics, partition, batches):
    producer = TransactionalProducer(topics.cluster, topics.prefix)
    await producer.fence()
    for records in batches:
        await producer.write({partition: records})
        await producer.commit()


async def write_public(topics, partition, batches):
    options = {"transactional_id": topics.prefix, "max_batch_size": 1_000_000, "retry_backoff_ms": 2}
    async with AIOKafkaProducer(bootstrap_servers=topics.cluster.bootstrap, **options) as producer:
        for records in batches:
            async with producer.transaction():
                batch = producer.create_batch()
                for key, value in records:
                    while batch.append(timestamp=None, key=key, value=value) is None:
                        await producer.send_batch(batch, partition.topic, partition=partition.partition)
                        batch = producer.create_batch()
                await producer.send_batch(batch, partition.topic, partition=partition.partition)


async def read_own(topics, partition, batches):
    offset, left = 0, sum(map(len, batches))
    while left > 0:
        chunk = (await topics.cluster.fetch({partition: offset}, 0.5))[partition]
        offset, left = chunk.end, left - len(chunk.values)


async def read_public(topics, partition, batches):
    options = {"isolation_level": "read_committed", "max_partition_fetch_bytes": 4 << 20}
    async with AIOKafkaConsumer(bootstrap_servers=topics.cluster.bootstrap, **options) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, 0)
        left = sum(map(len, batches))
        while left > 0:
            records = (await consumer.getmany(timeout_ms=500)).get(partition, [])
            columns = [it.value for it in records], [it.offset for it in records], [it.timestamp for it in records]
            left -= len(columns[0])


async def measure(site, records, size):
    topics = Topics(site.broker, KafkaSettings(prefix=site.prefix), Limits())
    await topics.prepare()
    batches = [[(b"tenant-123", b"x" * 200)] * size] * (records // size)
    line = [size]
    for shard, work in enumerate([write_own, write_public, read_own, read_public]):
        began = time.process_time()
        await work(topics, topics.partition("predictions", shard % 2), batches)
        line.append(round(1e6 * (time.process_time() - began) / records, 2))
    topics.cluster.connections.close()
    return line


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--transactions", default=100)
def main(transactions):
    load_kernel()
    lines = []
    with any_broker() as broker:
        for size in (50, 5000):
            with tempfile.TemporaryDirectory() as folder, Deployment(broker, folder) as site:
                site.worker().start().ready().stop()  # A new broker sets up its transaction log.
                lines.append(asyncio.run(measure(site, transactions * size, size)))
    print_table(["records in a transaction", "write, µs", "with aiokafka", "read, µs", "with aiokafka"], lines)


if __name__ == "__main__":
    main()
