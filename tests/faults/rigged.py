"""Workers with traps around the steps of a commit. The product has no hooks: its methods are wrapped here.

A file `<data folder>.trap` that holds "STEP SIGNAL" makes the worker send itself that signal at that step of its next
commit of real events, or of its next takeover of a shard, and remove the file. A file `<data folder>.broken` that names
a topic, such as "predictions", breaks the transaction: that topic's records are committed ahead of the rest.
"""

import asyncio
import functools
import multiprocessing
import os
import signal

from hedgerow.cli import main
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.table import TablePartition
from tests.support.deployment import WorkerProcess

STEPS = ("computed", "enlisted", "written", "offsets", "committing", "committed", "stored")
TAKEOVER_STEPS = ("restoring", "claiming", "claimed")

# Hundreds of restarts would mostly be spent importing, so workers are forked from a process that has done that.
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.faults.warm"])


class Fork(forks.Process):
    """With the methods of `subprocess.Popen` that the tests use."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout):
        self.join(timeout)
        assert self.exitcode is not None, "the worker did not exit"
        return self.exitcode

    def send_signal(self, how):
        if self.exitcode is None:
            os.kill(self.pid, how)


class RiggedWorker(WorkerProcess):
    def start(self):
        self.process = Fork(target=serve, args=(self.arguments, self.folder, self.log), daemon=True)
        self.process.start()
        return self


def serve(arguments, folder, log):
    with log.open("ab") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    broken = folder.with_suffix(".broken")
    rig(folder.with_suffix(".trap"), broken.read_text() if broken.exists() else None)
    main(arguments)


def rig(trap, broken):
    busy = set()  # The producers whose open transaction holds predictions.

    def spring(step, producer=None):
        if (producer is None or producer in busy) and trap.exists():
            wanted, name = trap.read_text().split()
            if wanted == step:
                trap.unlink()
                os.kill(os.getpid(), signal.Signals[name])

    def wrap(owner, name):
        return lambda wrapper: setattr(owner, name, functools.partialmethod(wrapper, getattr(owner, name)))

    @wrap(TransactionalProducer, "write")
    async def write(self, original, records):
        (busy.add if any(place.topic.endswith(".predictions") for place in records) else busy.discard)(self)
        spring("computed", self)
        last = {}
        if broken and self in busy:
            last = await original(self, {place: records[place] for place in records if place.topic.endswith(broken)})
            await plain_commit(self)
        last |= await original(self, {place: records[place] for place in records if place not in last})
        spring("written", self)
        return last

    @wrap(TransactionalProducer, "_produce")
    async def produce(self, original, *arguments):
        spring("enlisted", self)
        await original(self, *arguments)

    @wrap(TransactionalProducer, "add_offsets")
    async def add_offsets(self, original, *arguments):
        await original(self, *arguments)
        spring("offsets", self)

    plain_commit = TransactionalProducer.commit

    @wrap(TransactionalProducer, "commit")
    async def commit(self, original):
        ending = asyncio.ensure_future(original(self))
        await asyncio.sleep(0)  # The request has left, and its answer is not yet read.
        spring("committing", self)
        await ending
        spring("committed", self)

    @wrap(TablePartition, "_take_over")
    async def take_over(self, original, *arguments):
        spring("restoring")
        return await original(self, *arguments)

    @wrap(TablePartition, "_first_commit")
    async def claim(self, original):
        spring("claiming")
        transaction = await original(self)
        spring("claimed")
        return transaction

    @wrap(TablePartition, "apply")
    def apply(self, original, transaction):
        original(self, transaction)
        spring("stored", transaction._producer)  # The transaction's other shards are not stored yet.
