"""One step of a worker, as the agent gets it: a batch of events, the engines to run them, and a transaction to fill."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.columns import Events
from hedgerow.events.config import Limits
from hedgerow.events.splitting import select
from hedgerow.runtime.kafka.internals.errors import StartOver
from hedgerow.runtime.kafka.merge import ORDER, Batch, concatenate
from hedgerow.runtime.kafka.offsets import GroupOffsets
from hedgerow.runtime.kafka.open_shard import OpenShard
from hedgerow.runtime.kafka.part import Part, inputs_of
from hedgerow.runtime.kafka.partitioner import shards_of
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction


@dataclass
class Step:
    """The agent works inside `async with step`, which takes any failure to the processor, where Faust would drop it."""

    topics: Topics
    limits: Limits
    shards: dict[int, OpenShard]
    batches: dict[int, Batch]
    """What each shard has read."""
    receivers: set[int]
    """The shards that may be handed what others have read."""
    publishing: set[int]
    """The shards whose time has come for regret records."""
    marked: set[int]
    transaction: Transaction
    offsets: GroupOffsets
    parts: list[Part] = field(default_factory=list)
    current: int | None = None
    """The shard that the agent is working on."""
    cpu_seconds: float = 0.0
    is_behind: bool = False
    """Whether an engine has left work for its next call, apart from regret records."""
    _outcome: asyncio.Future[None] = field(default_factory=asyncio.Future)
    _agent: asyncio.Task[Any] | None = None
    _abandoned: bool = False

    def __post_init__(self) -> None:
        self._batch = concatenate(list(self.batches.values()))
        self.size = len(self._batch.values)
        self.inputs = inputs_of(self._batch, self.topics)
        self._busy = self.transaction.shards | self.publishing
        self._busy |= {number for number, shard in self.shards.items() if number not in self._busy and shard.has_work}

    @property
    def is_needed(self) -> bool:
        return bool(self._busy)

    def split(self, events: Events) -> None:
        """Make a part for each shard that has events or other work."""
        takers = self._takers(events)
        order = np.lexsort((self._batch.rows[:, ORDER], takers))
        bounds = takers[order].searchsorted(np.arange(self.topics.shards + 1)).tolist()
        for number, shard in self.shards.items():
            positions = order[bounds[number] : bounds[number + 1]]
            if len(positions) or number in self._busy:
                batch = self._batch.select(positions)
                own = select(events, positions, inputs_of(batch, self.topics))
                self.parts.append(Part(shard, batch, own, number in self.publishing, self.topics, self.transaction))
                shard.note_position()

    def __iter__(self) -> Iterator[Part]:
        for part in self.parts:
            self.current = part.shard
            yield part
        self.current = None

    async def commit(self) -> None:
        self.cpu_seconds = time.thread_time() - self._cpu_at_start
        if not self._outcome.done():
            self._add_group_offsets()
            await self.transaction.commit()
        if self._outcome.done():
            raise StartOver("the step was abandoned")

    async def __aenter__(self) -> None:
        self._agent, self._cpu_at_start = asyncio.current_task(), time.thread_time()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> bool:
        agent, self._agent = self._agent, None
        if isinstance(error, asyncio.CancelledError):
            self._outcome.cancel()
            return self._abandoned and agent is not None and agent.uncancel() == 0
        if not self._outcome.done():
            self._outcome.set_exception(error) if error else self._outcome.set_result(None)
        return True

    async def finished(self) -> None:
        """For the processor: wait for the agent. If the wait is cancelled, so is the agent's work on this step."""
        try:
            await self._outcome
        except asyncio.CancelledError:
            if self._agent:
                self._abandoned = self._agent.cancel()
            raise

    def _takers(self, events: Events) -> NDArray[np.int16]:
        """For each event: its tenant's shard if that may be handed it, or else the shard that has read it."""
        readers = np.repeat(np.array(list(self.batches), np.int16), [len(it.values) for it in self.batches.values()])
        if len(self.shards) == 1 or not self.size:
            return readers
        names = [name or "" for name, _, _ in events.groups]
        receives = np.full(self.topics.shards, -1, np.int16)
        receives[list(self.receivers)] = list(self.receivers)
        homes = receives[shards_of(names, self.topics.shards)]
        if "" in names:
            homes[[not name for name in names]] = -1
        homes = homes[events.group]
        return np.where(homes < 0, readers, homes)

    def _add_group_offsets(self) -> None:
        now, offsets = time.monotonic(), self.offsets
        for part in self.parts:
            if len(part.events.kinds):
                offsets.hold(part.shard, part.next_round, now)
            if part.engine.is_behind:
                self.is_behind = True
                offsets.defer(part.shard, part.engine.rounds + 1)
            if part.ends_round:
                offsets.release(part.shard, part.engine.rounds, now)
        sources = (source for shard in self.shards.values() for source in shard.merge.sources.values())
        read = {source.partition: source.position for source in sources}
        self.transaction.group_offsets = offsets.advance(read, now, published=any(it.ends_round for it in self.parts))
