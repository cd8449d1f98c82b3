"""The loop that serves all of a worker's open shards together: one fetch, one step of the agent, one transaction.

Its transactional id is new after each failure. A shard names that id in its changelog as its *writer* before it joins,
so that the shard's next owner knows whom to fence; see `table.py`.
"""

import asyncio
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from hedgerow.events.batches import Reply
from hedgerow.events.config import EngineConfig
from hedgerow.runtime.backend import PUBLISH_EVERY, Observer, Stats
from hedgerow.runtime.kafka.batching import FULL_BATCHES, MOST_INPUT_BYTES, BatchLimit
from hedgerow.runtime.kafka.fetcher import LONG_WAIT, Fetcher
from hedgerow.runtime.kafka.handover import Handover
from hedgerow.runtime.kafka.internals.errors import RETRIABLE, StartOver
from hedgerow.runtime.kafka.internals.transactions import TransactionalProducer
from hedgerow.runtime.kafka.merge import Source, report, take_together
from hedgerow.runtime.kafka.offsets import GroupOffsets
from hedgerow.runtime.kafka.open_shard import OpenShard
from hedgerow.runtime.kafka.step import Step
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction

IDLE_PAUSE = 0.005  # Between calls to an engine that has work left and cannot do it yet.
_publish_at = attrgetter("publish_at")
MARKERS = "waits for its coordinator to end the last transaction, which a silent broker can delay"


@dataclass
class Shared:
    """What a worker's shards have in common."""

    topics: Topics
    config: EngineConfig
    linger: float
    stats: Stats
    observers: list[Observer]
    hand_to_agent: Callable[[Step], Awaitable[None]]
    reply: Callable[[dict[bytes, Reply]], None]


class Processor:
    def __init__(self, shared: Shared) -> None:
        self.shared, self._topics = shared, shared.topics
        self._producer = TransactionalProducer(shared.topics.cluster, "")
        self._limit = BatchLimit()
        self._shards: dict[int, OpenShard] = {}
        self._outcomes: dict[int, asyncio.Future[None]] = {}  # by shard: what `serve` waits for
        self._loop: asyncio.Task[None] | None = None
        self._starting, self._wake = asyncio.Lock(), asyncio.Event()
        self.committing = asyncio.Lock()
        """While it is held, the engines are ahead of the log."""

    async def start(self) -> str:
        """Start the loop, unless it runs. Returns its transactional id."""
        async with self._starting:
            if self._loop is None:
                self._producer = self._producer.successor(f"{self._topics.prefix}.worker-{secrets.token_hex(8)}")
                await self._producer.fence()
                self._fetcher = Fetcher(self._topics, self._sources, self._wake)
                self._handover, self._offsets = Handover(), GroupOffsets()
                self._loop = asyncio.create_task(self._run(), name="the processor")
        return self._producer.id

    async def serve(self, shard: OpenShard) -> None:
        """Returns after the shard's last commit. Raises what makes it start over."""
        if self._loop is None or shard.position.writer != self._producer.id:
            raise StartOver("the worker's transaction failed meanwhile")
        self._shards[shard.number] = shard
        outcome = self._outcomes[shard.number] = asyncio.get_running_loop().create_future()
        self._handover.joined(set(self._shards))
        self._offsets.join(shard.number, time.monotonic())
        self._measure(shard)
        self.wake()
        try:
            await outcome
        except asyncio.CancelledError:
            if self.serves(shard):  # Its store is about to close, and a step may be using it.
                self.stop(StartOver(f"shard {shard.number} left in the middle of a transaction"))
            raise

    def serves(self, shard: OpenShard) -> bool:
        return self._shards.get(shard.number) is shard

    def release(self, shard: OpenShard, within: float) -> None:
        """Have a shard make its last commit, after up to so many seconds for the regret records that it owes."""
        shard.leave_at = time.monotonic() + within
        self.wake()

    def stop(self, error: Exception, culprit: int | None = None) -> None:
        """End the loop. Its shards start over, and an error that is not Kafka's goes to only one of them."""
        if self._loop:
            self._loop.cancel()
            self._fetcher.close()
            self._limit.reset()
        self._loop, culprit = None, culprit if culprit in self._shards else min(self._shards, default=None)
        for number in list(self._shards):
            is_theirs = number == culprit or isinstance(error, RETRIABLE)
            self._dismiss(number, error if is_theirs else StartOver(f"shard {culprit} has failed"))

    def wake(self) -> None:
        self._wake.set()

    def longest_wait(self, shard: OpenShard) -> tuple[float, str]:
        """Since when a shard has been held up, and why."""
        waits = [(since, cause) for cause, since in shard.waits.items()]
        since, cause = min([*waits, self._fetcher.longest_wait(shard.merge.sources.values())])
        return since, MARKERS if self._producer.awaits_markers else cause

    def _sources(self) -> Iterator[Source]:
        return (source for shard in self._shards.values() for source in shard.merge.sources.values())

    def _dismiss(self, number: int, error: Exception | None = None) -> None:
        del self._shards[number]
        self._offsets.leave(number)
        if not (outcome := self._outcomes.pop(number)).done():
            outcome.set_exception(error) if error else outcome.set_result(None)

    async def _run(self) -> None:
        try:
            while True:
                await self._turn()
        except Exception as error:
            self.stop(error)

    async def _turn(self) -> None:
        """A fetch starts when the last commit is done, so batches grow with the load and are small without one."""
        fetcher = self._fetcher
        fetcher.request(min((shard.until_next_answer() for shard in self._shards.values()), default=LONG_WAIT))
        await self._wake.wait()
        await fetcher.catch_up()
        self._wake.clear()
        async with self.committing:
            began = time.monotonic()
            step = self._next_step(began)
            is_cut = any(batch.was_cut for batch in step.batches.values())
            is_backlog = is_cut or any(shard.merge.unfetched for shard in step.shards.values())
            if is_backlog:
                fetcher.request()
            if step.is_needed:
                await self._take(step)
        if is_cut or step.is_behind or self._draining:
            self.wake()
            await asyncio.sleep(0 if step.transaction.shards else IDLE_PAUSE)
        elif step.size and not is_backlog:
            await asyncio.sleep(began + self.shared.linger - time.monotonic())
        if step.is_needed and (self._leaving or any(part.engine.is_publishing for part in step.parts)):
            self.wake()

    @property
    def _leaving(self) -> list[OpenShard]:
        return [shard for shard in self._shards.values() if shard.leave_at < math.inf]

    def _next_step(self, now: float) -> Step:
        if self._topics.faults:
            raise StartOver(" ".join(self._topics.faults))
        for shard in list(self._shards.values()):
            if fault := shard.fault():
                self._dismiss(shard.number, fault)
        shards, transaction = dict(self._shards), Transaction(self._topics, self._producer)
        takers = {number: shard.merge for number, shard in shards.items() if shard.takes_events}
        receivers, self._draining = self._handover.receivers(takers), self._handover.should_drain(takers, now)
        share = min(1, FULL_BATCHES / max(sum(merge.held for merge in takers.values()), 1))
        most, most_bytes = math.ceil(self._limit.events * share), math.ceil(MOST_INPUT_BYTES * share)
        batches = dict(zip(takers, take_together(list(takers.values()), most, most_bytes, self._draining), strict=True))
        for number, shard in shards.items():
            took = number in batches and bool(batches[number].values)
            shard.note_wait("takes no events until its learners have caught up", shard.engine.full)
            shard.note_wait("holds events back for others that are stamped earlier", shard.merge.held and not took)
            if took:
                transaction.shards.add(number)
            shard.keep_in_touch(transaction, now)
        if all(now >= shard.leave_at or not self._offsets.is_held_by(shard.number) for shard in self._leaving):
            for shard in self._leaving:
                shard.position.writer = ""
                transaction.shards.add(shard.number)
        publishing = self._publishing(now, is_live=any(it.values and not it.was_cut for it in batches.values()))
        marked = self._mark(shards, transaction)
        limits = self.shared.config.limits
        return Step(self._topics, limits, shards, batches, receivers, publishing, marked, transaction, self._offsets)

    def _publishing(self, now: float, *, is_live: bool) -> set[int]:
        """The shards that may begin a round of regret records. Live events wait for that, so the shards take turns."""
        shards = self._shards.values()
        due = [shard for shard in shards if now >= shard.publish_at and not shard.engine.is_publishing]
        if due and is_live:
            first = [] if any(shard.engine.is_publishing for shard in shards) else [min(due, key=_publish_at)]
            due = first + [shard for shard in due if now > shard.publish_at + PUBLISH_EVERY]
        return {shard.number for shard in due}

    def _mark(self, shards: Iterable[int], transaction: Transaction) -> set[int]:
        """Write a report of no progress to the shards for which `Handover` needs an offset."""
        marked = self._handover.unmarked.intersection(shards)
        for shard in marked:
            transaction.send(shard, "forwarded", [report((shard + 1) % self._topics.shards, 0)])
        return marked

    async def _take(self, step: Step) -> None:
        """Have the agent process and commit a step."""
        began, written, unmarked = time.monotonic(), self._producer.bytes_written, self._handover.unmarked
        for shard in step.shards.values():
            shard.note_wait("waits for Kafka to take a transaction", True)
        try:
            await self.shared.hand_to_agent(step)
            await step.finished()
        except Exception as error:
            self.stop(error, step.current)  # Before any query can see an engine that is ahead.
            raise asyncio.CancelledError from None
        for shard in step.shards.values():
            shard.note_wait("waits for Kafka to take a transaction", False)
        unmarked -= step.marked  # If a shard has joined meanwhile, this is no longer the set in use.
        for number in step.marked.union(*(part.forwarded_to for part in step.parts)):
            self._handover.written(number, step.transaction.last_offsets[self._topics.partition("forwarded", number)])
        self._account(step, time.monotonic() - began, self._producer.bytes_written - written)
        for number, shard in step.shards.items():
            if not shard.position.writer:
                self._dismiss(number)

    def _account(self, step: Step, seconds: float, written: int) -> None:
        shared, times, now = self.shared, step.inputs.times, self._topics.cluster.clock.now()
        for part in step.parts:
            if part.shard in step.transaction.shards:
                shared.stats.count(part.result)
                for observer in shared.observers:
                    observer.committed(part.result, times, now)
                times = ()  # Those of the whole step go with its first part.
            if part.result.replies:
                shared.reply(part.result.replies)
            if part.publish or part.ends_round:
                step.shards[part.shard].publish_at = time.monotonic() + PUBLISH_EVERY
        for shard in step.shards.values():
            self._measure(shard)
        if count := min(sum(bool(batch.values) for batch in step.batches.values()), FULL_BATCHES):
            # Deferred events take time too, and a smaller batch would not spare it.
            cpu_seconds = 0 if step.is_behind else step.cpu_seconds / count
            self._limit.learn(step.size // count, cpu_seconds=cpu_seconds, seconds=seconds, written=written // count)

    def _measure(self, shard: OpenShard) -> None:
        stats, number = self.shared.stats, shard.number
        stats.tenants[number], stats.pending[number] = shard.engine.tenant_count, shard.engine.pending_count
        stats.lag[number] = shard.merge.lag
