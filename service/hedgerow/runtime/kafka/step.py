"""One step of a shard, as the agent gets it: a batch of events, the engine to run them, and a transaction to fill."""

import asyncio
import base64
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from hedgerow.engine.core import Engine
from hedgerow.events.batches import HEADER_BYTES, Inputs, Origin, Reply, Result
from hedgerow.events.decoding import address_of
from hedgerow.events.outputs import Rejection
from hedgerow.events.parsed import JsonValues
from hedgerow.runtime.kafka.internals.records import Record
from hedgerow.runtime.kafka.merge import KIND, OFFSET, PARTITION, TIME, TOPIC, Batch
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction

_ORIGINAL_BYTES = 65_536  # of an event that is too large to forward, in its rejection


@dataclass
class Step:
    """The agent works inside `async with step`, which takes any failure to the shard, where Faust would drop it."""

    shard: int
    engine: Engine
    watermark: int
    """Every event from before this time is in this batch or an earlier one, so deadlines up to it may be applied."""
    present: int
    """The time by which questions stop waiting for more advice. It may be later, as that puts no label at risk."""
    publish: bool
    """Whether it is time for regret records."""
    transaction: Transaction
    batch: Batch
    topics: Topics
    may_hold_offsets: bool
    result: Result = field(default_factory=Result)
    cpu_seconds: float = 0.0
    _outcome: asyncio.Future[None] = field(default_factory=asyncio.Future)
    _agent: asyncio.Task[Any] | None = None
    _abandoned: bool = False

    def __post_init__(self) -> None:
        rows = self.batch.rows
        origin = partial(_origin, self.topics, self.batch)  # A method would make a cycle, and keep large results alive.
        kinds, times = rows[:, KIND].tolist(), rows[:, TIME].tolist()
        values: Any = JsonValues(self.batch.values) if self.topics.foreign else self.batch.values
        self.inputs = Inputs(kinds, values, times, origin, self.batch.tokens, self.batch.headers)

    def forward(self, result: Result) -> None:
        """Send the events of other shards' tenants on to them. One that is too large joins the rejections."""
        by_shard, values, limit = defaultdict(list), self.inputs.values, self.topics.value_bytes("forwarded")
        if self.topics.foreign:
            self.batch.write_out(index for index, _, _ in result.forwards)
        headers = self.batch.headers
        for index, _, shard in result.forwards:
            if len(values[index] or b"") <= (limit - HEADER_BYTES if index in headers else limit):
                by_shard[shard].append(index)
            else:
                self._reject_unforwarded(index, limit, result)
        for shard, indices in by_shard.items():
            self.transaction.send("forwarded", self.batch.forward(indices), shard)

    def predictions(self, result: Result) -> Sequence[Record]:
        """The predictions in their topic's format, each with the headers of its question."""
        records, headers = self.topics.predictions.write(result.predictions), result.headers
        if not headers:
            return records
        return [(key, value, *headers.get(place, ())) for place, (key, value) in enumerate(records)]

    async def commit(self) -> None:
        self.cpu_seconds = time.thread_time() - self._cpu_at_start
        if self.engine.overdue and self.may_hold_offsets:  # Some events that were read are not done with yet.
            self.transaction.group_offsets = {}
        if self.transaction.needed and not self._outcome.done():
            await self.transaction.commit()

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
        """For the shard: wait for the agent. If the wait is cancelled, so is the agent's work on this step."""
        try:
            await self._outcome
        except asyncio.CancelledError:
            if self._agent:
                self._abandoned = self._agent.cancel()
            raise

    def _reject_unforwarded(self, index: int, limit: int, result: Result) -> None:
        value = self.inputs.values[index] or b""
        (tenant, id), (topic, partition, offset) = address_of(value), self.inputs.origin(index)
        rejection = Rejection(
            reason="limit",
            detail=f"the event has {len(value)} bytes and is not on its tenant's partition, and "
            f"{self.topics.name('forwarded')} takes {limit}: raise its max.message.bytes, or key events by tenant",
            tenant=tenant,
            id=id,
            topic=topic,
            partition=partition,
            offset=offset,
            time=self.inputs.times[index],
            original=base64.b64encode(value[:_ORIGINAL_BYTES]).decode(),
            truncated=True,
        ).model_dump()
        result.rejected.append((tenant.encode() if tenant else None, msgspec.json.encode(rejection)))
        result.reasons["limit"] += 1
        if token := self.batch.tokens.get(index):
            del rejection["original"], rejection["truncated"]
            result.replies[token] = Reply("rejected", msgspec.json.encode(rejection))


def _origin(topics: Topics, batch: Batch, index: int) -> Origin:
    row = batch.rows[index].tolist()
    return topics.named(row[TOPIC]), row[PARTITION], row[OFFSET]
