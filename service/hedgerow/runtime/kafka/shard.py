"""The life of one shard on this worker: restore, join the processor, and start over after a failure."""

import asyncio
import gc
import logging
import time
from typing import Any

from hedgerow.engine.core import Engine
from hedgerow.errors import CompilingError, DamagedStateError
from hedgerow.runtime.kafka.formats.registry import RegistryAway
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver, describe
from hedgerow.runtime.kafka.open_shard import OpenShard
from hedgerow.runtime.kafka.partitioner import shard_of
from hedgerow.runtime.kafka.processor import MARKERS, Processor
from hedgerow.runtime.kafka.settings import OUTPUTS
from hedgerow.runtime.kafka.table import TablePartition
from hedgerow.runtime.queries import Query, Reader

log = logging.getLogger(__name__)

RETRY_AFTER = 0.2
FENCED_PAUSE = 1.0  # A worker that was fenced must hear of the rebalance before it fences the new owner in turn.
_LAST_COMMIT = 2.0
_FENCED = ("INVALID_PRODUCER_EPOCH", "PRODUCER_FENCED", "INVALID_TXN_STATE", "INVALID_PRODUCER_ID_MAPPING")


class Shard:
    def __init__(self, processor: Processor, number: int, state: TablePartition) -> None:
        self._processor, self._shared, self._topics = processor, processor.shared, processor.shared.topics
        self.number, self._state = number, state
        self._open: OpenShard | None = None
        self._stopping = False
        self._restorable = True  # False once a restore has been tried on a damaged tenant, which is then quarantined.
        self._last_failure = ""
        self.task = asyncio.create_task(self._run(), name=f"shard {number}")

    @property
    def _serving(self) -> OpenShard | None:
        return self._open if self._open and self._processor.serves(self._open) and not self._open.damage else None

    def trouble(self, patience: float) -> str | None:
        """Why the shard is not serving, or has been held up for more than `patience` seconds."""
        if shard := self._serving:
            since, cause = self._processor.longest_wait(shard)
            return cause if time.monotonic() - since > patience else None
        if self._state.awaits_markers:
            return MARKERS
        if left := self._shared.stats.restoring.get(self.number):
            return f"is restoring its state, with {left} records to go"
        return f"is starting over: {self._last_failure}" if self._last_failure else "is starting"

    async def answer(self, query: Query) -> list[Any]:
        """The answer from committed state, in a list that is empty if the shard cannot answer now."""
        async with self._processor.committing:
            if not (shard := self._serving):
                return []
            try:
                if query.what == "transfer":  # It may leave the engine with work.
                    self._processor.wake()
                return [self._reader.answer(query)]
            except CompilingError:
                return []
            except DamagedStateError as error:
                shard.damage = error
                self._processor.wake()
                return []

    async def stop(self, publishing: float) -> None:
        """Give a running shard so many seconds for its regret records, and a few more for its last commit."""
        self._stopping = True
        if shard := self._serving:
            self._processor.release(shard, publishing)
            await asyncio.wait([self.task], timeout=publishing + _LAST_COMMIT)
        while not self.task.done():  # Before Python 3.12, a wait can swallow a cancellation.
            self.task.cancel()
            await asyncio.wait([self.task], timeout=0.1)

    async def _run(self) -> None:
        rebuilt, quiet_until = False, time.monotonic() + 3  # A new cluster takes a moment to set up its coordinators.
        while not self._stopping:
            damaged, pause = False, 0.0
            try:
                await self._serve()
            except (*RETRIABLE, RegistryAway) as error:
                self._last_failure, code = describe(error), getattr(error, "name", None)
                if self._open or time.monotonic() > quiet_until:  # An outage is not news each time.
                    log.warning("shard %d starts over from its last commit: %s", self.number, self._last_failure)
                    quiet_until = time.monotonic() + 30
                if code == "MESSAGE_SIZE_TOO_LARGE":
                    self._topics.doubt()
                pause = FENCED_PAUSE if code in _FENCED else RETRY_AFTER
            except DamagedStateError as error:
                was_serving = self._open is not None
                if self._state.from_scratch and (not self._restorable if was_serving else rebuilt):
                    raise
                log.warning("shard %d discards its RocksDB and restores from the changelog: %s", self.number, error)
                damaged, rebuilt, self._restorable = True, True, not was_serving
            finally:
                self._forget()
                self._state.close(damaged=damaged)
            await asyncio.sleep(0 if self._stopping else pause)

    def _forget(self) -> None:
        stats = self._shared.stats
        for gauge in (stats.tenants, stats.pending, stats.lag, stats.restoring):
            gauge.pop(self.number, None)
        if self._open:
            self._open = None
            del self._reader
            # An engine's caches are large and few objects, which the collector would leave for a long time.
            asyncio.get_running_loop().call_later(0.1, gc.collect)

    async def _serve(self) -> None:
        shared, topics, began = self._shared, self._topics, time.monotonic()
        await topics.cluster.refresh(since=began - RETRY_AFTER)
        if topics.faults:
            raise StartOver(" ".join(topics.faults))
        await topics.predictions.register()
        writer = await self._processor.start()
        await self._state.open(writer, lambda left: shared.stats.restoring.update({self.number: left}))
        shared.stats.restoring.pop(self.number, None)
        engine = Engine(
            self._state.store,
            shared.config,
            self._route,
            take_turns=True,
            restorable=self._restorable,
            record_bytes=topics.value_bytes(*OUTPUTS),
        )
        self._open = OpenShard(topics, self.number, engine, self._state.position)
        self._reader, self._last_failure = Reader(engine), ""
        log.info("shard %d is ready, %.2f s after its assignment or failure", self.number, time.monotonic() - began)
        await self._processor.serve(self._open)

    def _route(self, tenant: str) -> int | None:
        shard = shard_of(tenant, self._topics.shards)
        return None if shard == self.number else shard
