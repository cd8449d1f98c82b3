"""A cache that streams its accesses to Hedgerow over Kafka, and evicts as the feed tells it.

    make broker
    hedgerow serve --broker HOST:PORT
    python examples/kafka_follower.py HOST:PORT

Its work swings between browsing the newest items and a report that loops over more items than the cache holds.
"""

import argparse
import asyncio
import random
import uuid
from collections.abc import Iterator
from functools import lru_cache

from hedgerow import FollowerCache
from hedgerow.client import AsyncKafkaClient
from hedgerow.runtime.kafka.settings import KafkaSettings

SIZE = 1000
BATCH = 1000
PHASE = 60_000


def workload() -> Iterator[list[str]]:
    """Batches of keys."""
    draw = random.Random(0)
    for phase in range(4):
        for start in range(0, PHASE, BATCH):
            times = range(start, start + BATCH)
            if phase % 2:
                yield [f"order/{time % 1400}" for time in times]
            else:
                yield [f"item/{phase}/{int(time / 10 - draw.expovariate(1 / 300))}" for time in times]


def load(key: str) -> str:
    """Stands for the slow read that the cache is there to save."""
    return f"the value of {key}"


async def obey(client: AsyncKafkaClient, tenant: str, cache: FollowerCache[str], ready: asyncio.Event) -> None:
    async for record in client.policies():
        if record.tenant == tenant:
            ready.set()
            if record.policy != cache.policy:
                print(f"after {cache.hits + cache.misses:7,} accesses: {record.policy}")
                await asyncio.to_thread(cache.obey, record.policy)


async def main(broker: str, prefix: str) -> None:
    tenant, ready = f"follower-{uuid.uuid4().hex[:8]}", asyncio.Event()
    cache: FollowerCache[str] = FollowerCache(SIZE, "S3-FIFO")
    plain = lru_cache(SIZE)(load)  # For comparison.
    async with AsyncKafkaClient(broker, KafkaSettings(prefix=prefix)) as client, asyncio.TaskGroup() as tasks:
        await client.configure(tenant, task="paging", cache_size=SIZE)
        listener = tasks.create_task(obey(client, tenant, cache, ready))
        await ready.wait()
        for number, keys in enumerate(workload()):
            for key in keys:
                assert cache.fetch(key, load) == plain(key)
            await client.access(tenant, keys, id=number)  # With an id, a batch that is sent twice counts once.
            await asyncio.sleep(0.03)
        listener.cancel()
        await client.delete(tenant)
    theirs = plain.cache_info().misses
    print(f"{cache.misses:,} misses, where LRU had {theirs:,}: {1 - cache.misses / theirs:.0%} fewer")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("broker")
    parser.add_argument("--prefix", default="hedgerow", help="of the service's topics")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.broker, arguments.prefix))
