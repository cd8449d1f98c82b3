"""How any worker answers for any tenant. Workers reach each other through Kafka alone.

An event that comes over HTTP is written to its input topic with a reply token, and the owner of its shard says what
became of it once that is committed. A query is put to the owners in the same way. What passes between two workers goes
over the `calls` topic, which all of them follow. What a worker asks of itself stays in the process.
"""

import asyncio
import itertools
import logging
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from hedgerow.errors import InputError
from hedgerow.events.batches import Reply
from hedgerow.events.inputs import TOPICS
from hedgerow.runtime.backend import UnavailableError
from hedgerow.runtime.kafka.internals.cluster import Cluster
from hedgerow.runtime.kafka.internals.errors import RETRIABLE
from hedgerow.runtime.kafka.internals.records import KIND_HEADER, TOKEN_HEADER
from hedgerow.runtime.kafka.partitioner import shard_of
from hedgerow.runtime.kafka.topics import Topics
from hedgerow.runtime.queries import Query

log = logging.getLogger(__name__)

PATIENCE = 25.0  # Seconds to wait for an owner. It covers a failover with the default session timeout.
ASK_AGAIN = 1.0
_PART_BYTES = 900_000
_ID = 8  # The length of a worker's id. A token is that id and a serial number.
_EVERYONE = bytes(_ID)


class _Asked(msgspec.Struct, tag="ask/1"):
    query: Query
    tokens: dict[int, bytes] = msgspec.field(name="tickets")  # by shard


class _Answered(msgspec.Struct, tag="answer/1"):
    token: bytes = msgspec.field(name="ticket")
    value: bytes = b"null"  # JSON
    refusal: tuple[str, str] | None = None
    data: bytes | None = None  # in place of the value, for an answer that is bytes


class _Replied(msgspec.Struct, tag="reply/1"):
    replies: dict[bytes, Reply]


_Message = _Asked | _Answered | _Replied
_decode = msgspec.msgpack.Decoder(_Message).decode


class Calls:
    def __init__(
        self,
        cluster: Cluster,
        topics: Topics,
        producer: AIOKafkaProducer,
        answer: Callable[[int, Query], Awaitable[list[Any]]],
    ) -> None:
        """`answer` gives a shard's answer in a list, which is empty unless this worker can give it."""
        self._cluster, self._topics, self._producer, self._answer = cluster, topics, producer, answer
        self._partition = topics.partition("calls", 0)
        self._id = os.urandom(_ID)
        self._serials = itertools.count()
        self._waiting: dict[bytes, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self.following = self._closed = False

    async def submit(self, kind: int | Sequence[int], events: Sequence[tuple[str, bytes]]) -> list[Reply]:
        """Events of several kinds all go on one topic, which keeps their order."""
        stream, kinds = (TOPICS[kind], [kind] * len(events)) if isinstance(kind, int) else ("questions", kind)
        with self._tokens(len(events)) as waiting:
            async with asyncio.timeout(PATIENCE):
                for each, (tenant, value), (token, future) in zip(kinds, events, waiting.items(), strict=True):
                    topic, partition = self._topics.partition(stream, shard_of(tenant, self._topics.shards))
                    headers = [(TOKEN_HEADER, token)]
                    if TOPICS[each] != stream:
                        headers.append((KIND_HEADER, TOPICS[each].encode()))
                    sent = await self._producer.send(topic, value, tenant.encode(), partition, None, headers)
                    sent.add_done_callback(partial(_pass_failure, future))
                return [await future for future in waiting.values()]

    async def query(self, query: Query) -> list[Any]:
        count = self._topics.shards
        shards = range(count) if query.tenant is None else [shard_of(query.tenant, count)]
        shards = shards if query.shard is None else [query.shard]
        with self._tokens(len(shards)) as waiting:
            async with asyncio.timeout(PATIENCE):
                unanswered = dict(zip(shards, waiting, strict=True))
                while unanswered:  # A shard has no owner while it moves or is restored.
                    for shard, token in unanswered.items():
                        for value in await self._answer(shard, query):
                            self._settle(token, value)
                    if remote := {shard: it for shard, it in unanswered.items() if not waiting[it].done()}:
                        await self._send(_EVERYONE, _Asked(query, remote))
                        await asyncio.wait(waiting.values(), timeout=ASK_AGAIN)
                    unanswered = {shard: it for shard, it in remote.items() if not waiting[it].done()}
                return [future.result() for future in waiting.values()]

    def reply(self, replies: dict[bytes, Reply]) -> None:
        """Tell those who hold these tokens what became of their events."""
        others: dict[bytes, dict[bytes, Reply]] = defaultdict(dict)
        for token, reply in replies.items():
            if token.startswith(self._id):
                self._settle(token, reply)
            else:
                others[token[:_ID]][token] = reply
        for worker, theirs in others.items():
            self._spawn(self._send(worker, _Replied(theirs)))

    async def follow(self) -> None:
        """Read the topic from its end, until `close`."""
        partition, offset = self._partition, None
        parts: dict[bytes, tuple[float, bytearray]] = {}  # by message: when its first part came, and all so far
        while not self._closed:
            try:
                if offset is None:
                    offset, self.following = (await self._cluster.log_range(partition)).stop, True
                chunk = (await self._cluster.fetch({partition: offset}, 5.0, [partition.topic]))[partition]
            except RETRIABLE:
                await asyncio.sleep(0.25)
                continue
            offset, now = chunk.end if chunk else None, time.monotonic()
            parts = {
                message: it for message, it in parts.items() if now < it[0] + PATIENCE
            }  # Its sender may have died.
            for key, value in zip(chunk.keys, chunk.values, strict=True) if chunk else ():
                if len(key) > _ID and key[:_ID] in (self._id, _EVERYONE):
                    message, is_last = key[:-1], key[-1]
                    parts.setdefault(message, (now, bytearray()))[1].extend(value or b"")
                    if is_last:
                        self._receive(parts.pop(message)[1])

    def close(self) -> None:
        self._closed = True
        for task in self._tasks:
            task.cancel()
        for token in self._waiting:
            self._settle(token, error=UnavailableError("this worker is stopping"))

    def _receive(self, encoded: bytearray) -> None:
        try:
            message = _decode(encoded)
        except msgspec.DecodeError:
            log.warning("a message from another worker cannot be read: is that worker of another release?")
            return
        match message:
            case _Replied(replies):
                for token, reply in replies.items():
                    self._settle(token, reply)
            case _Answered(token, value, refusal, data):
                answer = msgspec.json.decode(value) if data is None else data
                self._settle(token, answer, InputError(*refusal) if refusal else None)
            case _Asked(query, tokens):
                for shard, token in tokens.items():
                    if not token.startswith(self._id):
                        self._spawn(self._answer_other(shard, query, token))

    async def _answer_other(self, shard: int, query: Query, token: bytes) -> None:
        try:
            answers = [
                _Answered(token, data=value)
                if isinstance(value, bytes)
                else _Answered(token, msgspec.json.encode(value))
                for value in await self._answer(shard, query)
            ]
        except InputError as error:
            answers = [_Answered(token, refusal=(str(error), error.reason))]
        for answer in answers:
            await self._send(token[:_ID], answer)

    async def _send(self, worker: bytes, message: _Message) -> None:
        """If it is lost, the asker tries again or times out. A key is the addressee, an id, and whether it ends."""
        data, key = msgspec.msgpack.encode(message), worker + self._new_token()
        with suppress(KafkaError):
            for start in range(0, len(data), _PART_BYTES):
                part, is_last = data[start : start + _PART_BYTES], start + _PART_BYTES >= len(data)
                await self._producer.send_and_wait(self._partition.topic, part, key + bytes([is_last]), 0)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _new_token(self) -> bytes:
        return self._id + next(self._serials).to_bytes(8)

    def _settle(self, token: bytes, value: Any = None, error: Exception | None = None) -> None:
        if (future := self._waiting.get(token)) and not future.done():
            future.set_exception(error) if error else future.set_result(value)

    @contextmanager
    def _tokens(self, count: int) -> Iterator[dict[bytes, asyncio.Future[Any]]]:
        loop = asyncio.get_running_loop()
        waiting = {self._new_token(): loop.create_future() for _ in range(count)}
        self._waiting |= waiting
        try:
            yield waiting
        except MessageSizeTooLargeError:
            raise InputError("an event is larger than max.message.bytes of its Kafka topic", "limit") from None
        except TimeoutError:
            raise UnavailableError(f"no worker answered within {PATIENCE:.0f} s") from None
        except KafkaError as error:
            raise UnavailableError(f"Kafka did not take the events ({error!r})") from None
        finally:
            for token, future in waiting.items():
                del self._waiting[token]
                if not future.cancel() and not future.cancelled():
                    future.exception()  # Only the first failure is raised, and asyncio would log the others.


def _pass_failure(waiter: asyncio.Future[Any], sent: asyncio.Future[Any]) -> None:
    if not sent.cancelled() and (error := sent.exception()) and not waiter.done():
        waiter.set_exception(error)
