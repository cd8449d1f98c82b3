"""One shard's part of a step."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from hedgerow.events.batches import HEADER_BYTES, Inputs, Origin, Reply, Result
from hedgerow.events.columns import Events
from hedgerow.events.decoding import address_of
from hedgerow.events.outputs import Rejection
from hedgerow.events.parsed import JsonValues
from hedgerow.runtime.kafka.internals.records import Record
from hedgerow.runtime.kafka.merge import KIND, OFFSET, PARTITION, TIME, TOPIC, Batch
from hedgerow.runtime.kafka.open_shard import OpenShard
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.kafka.transaction import Transaction

_ORIGINAL_BYTES = 65_536  # of an event that is too large to forward, in its rejection


class Part:
    """`events` are those of `batch`. `publish` says whether it is time for regret records."""

    result: Result

    def __init__(
        self, shard: OpenShard, batch: Batch, events: Events, publish: bool, topics: Topics, transaction: Transaction
    ) -> None:
        self.shard, self.engine, self.events, self.publish = shard.number, shard.engine, events, publish
        self._batch, self._topics, self._transaction = batch, topics, transaction
        # The engine applies deadlines between events, so a later event must not end a wait for one that is behind it.
        until = batch.ordered_until
        self.watermark = min(shard.watermark, until)
        """Every event from before this time is in this batch or an earlier one. Deadlines up to it may be applied."""
        self.present = min(shard.present, until)
        """The time by which questions stop waiting for more advice. It may be later, as that puts no label at risk."""
        self.forwarded_to: set[int] = set()
        self.next_round = self.engine.rounds + 1
        """The first round of regret records that can cover these events."""
        self._was_publishing = self.engine.is_publishing

    @property
    def ends_round(self) -> bool:
        """Once the engine has run: whether it has ended a round of regret records."""
        return (self._was_publishing or self.engine.rounds == self.next_round) and not self.engine.is_publishing

    def send(self, stream: str, records: Sequence[Record]) -> None:
        self._transaction.send(self.shard, stream, records)

    def forward(self, result: Result) -> None:
        """Send the events of other shards' tenants on to them. One that is too large joins the rejections."""
        if not result.forwards:
            return
        indices = np.array([index for index, _, _ in result.forwards])
        by_shard, limit = defaultdict(list), self._topics.value_bytes("forwarded")
        for (index, _, shard), record in zip(result.forwards, self._batch.select(indices).forward(), strict=True):
            if len(record[1] or b"") <= (limit - HEADER_BYTES if index in self._batch.headers else limit):
                by_shard[shard].append(record)
            else:
                self._reject_unforwarded(index, limit, result)
        for shard, records in by_shard.items():
            self._transaction.send(self.shard, "forwarded", records, to=shard)
        self.forwarded_to = set(by_shard)

    def predictions(self, result: Result) -> Sequence[Record]:
        """The predictions in their topic's format, each with the headers of its question."""
        records, headers = self._topics.predictions.write(result.predictions), result.headers
        if not headers:
            return records
        return [(key, value, *headers.get(place, ())) for place, (key, value) in enumerate(records)]

    def _reject_unforwarded(self, index: int, limit: int, result: Result) -> None:
        value = self.events.inputs.values[index] or b""
        (tenant, id), (topic, partition, offset) = address_of(value), self.events.inputs.origin(index)
        rejection = Rejection(
            reason="limit",
            detail=f"the event has {len(value)} bytes and is not on its tenant's partition, and "
            f"{self._topics.name('forwarded')} takes {limit}: raise its max.message.bytes, or key events by tenant",
            tenant=tenant,
            id=id,
            topic=topic,
            partition=partition,
            offset=offset,
            time=int(self.events.times[index]),
            original=base64.b64encode(value[:_ORIGINAL_BYTES]).decode(),
            truncated=True,
        ).model_dump()
        result.rejected.append((tenant.encode() if tenant else None, msgspec.json.encode(rejection)))
        result.reasons["limit"] += 1
        if token := self._batch.tokens.get(index):
            del rejection["original"], rejection["truncated"]
            result.replies[token] = Reply("rejected", msgspec.json.encode(rejection))


def inputs_of(batch: Batch, topics: Topics) -> Inputs:
    values: Any = JsonValues(batch.values) if topics.foreign else batch.values
    columns: Any = batch.rows.T[[KIND, TIME]]
    kinds, times = columns
    return Inputs(kinds, values, times, partial(_origin, topics, batch), batch.tokens, batch.headers)


def _origin(topics: Topics, batch: Batch, index: int) -> Origin:
    row = batch.rows[index].tolist()
    return topics.named(row[TOPIC]), row[PARTITION], row[OFFSET]
