"""What history adds to the changelog's bytes and to a worker's time.

    python -m benchmarks.history

Two engines, one with history and one without, take turns at the same batches, and each writes to its own RocksDB.
History here includes the overview's index. The time is the CPU time to decode, process and write. It leaves out
Kafka's part, which mostly goes into events and outputs, so the share of a whole worker's time is smaller.
"""

import gc
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path

import click
import msgspec
import numpy as np

from benchmarks.kafka_load import Stream
from hedgerow.cli.output import print_table
from hedgerow.engine.core import Engine
from hedgerow.events.batches import Inputs
from hedgerow.events.codec import decode_batch
from hedgerow.events.config import EngineConfig
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.rocks import RocksStore

START = 1_700_000_000_000
KINDS = {topic: int(kind) for kind, topic in TOPICS.items()}
RECORD_BYTES = 10  # what Kafka adds to a record's key and value
HEAD_BYTES = 8  # of each stored head, for the count of its points


def accesses(tenants, batches, pages):
    random = np.random.default_rng(0)
    for id, tenant in enumerate(random.integers(tenants, size=batches).tolist()):
        event = {"tenant": f"cache-{tenant}", "id": id, "pages": (random.zipf(1.2, pages) % 50_000).tolist()}
        yield "accesses", event["tenant"], msgspec.json.encode(event)


# The events, how many make a batch, how many batches lie between rounds of publishing, and the tenants' settings.
LOADS = {
    "10 busy tenants, 3 experts": (lambda: Stream(10, 3).events(200_000), 5000, 20, {}),
    "1,000 new tenants, 3 experts": (lambda: Stream(1000, 3).events(200_000), 5000, 20, {}),
    "1,000 new tenants, 16 experts": (lambda: Stream(1000, 16).events(150_000), 5000, 10, {}),
    "10,000 tenants, 12 rounds each": (lambda: Stream(10_000, 3).events(120_000), 2000, 10, {}),
    "100,000 quiet tenants": (lambda: Stream(100_000, 3).events(200_000), 2000, 10, {}),
    "10 new caches, batches of 500": (lambda: accesses(10, 10_000, 500), 100, 10, {"task": "paging"}),
}


class Worker:
    def __init__(self, folder, config, history):
        self.store = RocksStore(folder, log=False)
        self.engine, self.seconds, self.bytes, self.heads = Engine(self.store, config, history=history), 0.0, 0, 0
        self.engine.warm_up()

    def step(self, inputs, now, publish):
        gc.disable()  # The two share a heap, so either would be charged for collecting the other's objects.
        began = time.thread_time()
        changes = self.engine.process(decode_batch(inputs, self.engine.config.limits), now, publish).changes
        self.store.write(changes)
        self.seconds += time.thread_time() - began
        gc.enable()
        self.bytes += sum(len(key) + len(value or b"") + RECORD_BYTES for key, value in changes.items())
        self.heads += sum(key[:1] == b"t" for key in changes)

    def close(self):
        self.store.close()


def measure(events, size, publish_every, settings):
    """The events, the bytes and microseconds of each without history, and the shares that history adds."""
    config, count = EngineConfig(defaults=settings), 0
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(Path(folder, str(on)), config, on))) for on in (False, True)]
        for number, batch in enumerate(iter(lambda: list(islice(events, size)), []), 1):
            now, count = START + 1000 * number // publish_every, count + len(batch)
            kinds, values = [KINDS[topic] for topic, _, _ in batch], [value for _, _, value in batch]
            for worker in workers[:: 1 if (number + number // publish_every) % 2 else -1]:
                inputs = Inputs(kinds, values, [now] * len(batch), lambda position: ("in", 0, position))
                worker.step(inputs, now, number % publish_every == 0)
    off, on = workers
    plain = off.bytes - HEAD_BYTES * off.heads
    shares = (f"{100 * (new / old - 1):+.1f}%" for new, old in ((on.bytes, plain), (on.seconds, off.seconds)))
    return count, round(plain / count), round(1e6 * off.seconds / count, 1), *shares


@click.command(help=__doc__)
@click.option("--only", default="", help="Only the loads whose names contain this.")
@click.option("--learner", default="auto", show_default=True)
def main(only, learner):
    gc.set_threshold(100_000, 50, 100)  # as in the service
    lines = [
        (name, *measure(events(), size, publish_every, settings or {"learner": learner}))
        for name, (events, size, publish_every, settings) in LOADS.items()
        if only in name
    ]
    print_table(("load", "events", "bytes each", "µs each", "added bytes", "added time"), lines)


if __name__ == "__main__":
    main()
